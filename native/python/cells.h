/* Memory for objects of one size that come by the million. Python's own allocator takes a page fault for
 * every hundred of them, which was a quarter of a large Offline run. The GIL guards it. */
#pragma once
#include <stddef.h>

typedef struct nb_cell {
    struct nb_cell *next;
} nb_cell;

typedef struct {
    size_t cell_size;
    size_t in_use;
    nb_cell *returned;
    char *unused; /* the rest of the newest block */
    char *end;
    nb_cell *blocks; /* newest first; each gives its first cell to this list */
} nb_cells;

/* NULL when memory is out. */
void *nb_cells_take_from_new_block(nb_cells *cells);
void nb_cells_free_blocks(nb_cells *cells);

static inline void *nb_cells_take(nb_cells *cells) {
    void *cell = cells->returned;
    if (cell) {
        cells->returned = cells->returned->next;
    } else if (cells->unused != cells->end) {
        cell = cells->unused;
        cells->unused += cells->cell_size;
    } else {
        return nb_cells_take_from_new_block(cells);
    }
    cells->in_use++;
    return cell;
}

static inline void nb_cells_give_back(nb_cells *cells, void *cell) {
    ((nb_cell *)cell)->next = cells->returned;
    cells->returned = cell;
    if (--cells->in_use == 0 && cells->blocks->next) nb_cells_free_blocks(cells);
}
