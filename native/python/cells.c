#include "python/cells.h"

#include <stdlib.h>

#include "base/platform.h"

/* The first block stays for good, and is too small for huge pages. */
enum { FIRST_BLOCK_CELLS = 1 << 14, BLOCK_CELLS = 1 << 20 };

void *nb_cells_take_from_new_block(nb_cells *cells) {
    size_t bytes = cells->cell_size * (cells->blocks ? BLOCK_CELLS : FIRST_BLOCK_CELLS);
    nb_cell *block = nb_allocate_dense(bytes);
    if (!block) return NULL;
    block->next = cells->blocks;
    cells->blocks = block;
    cells->unused = (char *)block + 2 * cells->cell_size;
    cells->end = (char *)block + bytes;
    cells->in_use++;
    return cells->unused - cells->cell_size;
}

void nb_cells_free_blocks(nb_cells *cells) {
    while (cells->blocks->next) {
        nb_cell *block = cells->blocks;
        cells->blocks = block->next;
        free(block);
    }
    cells->returned = NULL;
    cells->unused = (char *)cells->blocks + cells->cell_size;
    cells->end = (char *)cells->blocks + cells->cell_size * FIRST_BLOCK_CELLS;
}
