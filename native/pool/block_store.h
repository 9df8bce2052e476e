/* Recycles block records, so that a warm pool never calls malloc. It grows to the peak number of blocks. */
#pragma once
#include <stddef.h>

#include "pool/block.h"

/* The most records that a policy may take in one attempt at a request. */
#define NB_RECORDS_PER_REQUEST 4

/* All zeros is an empty store. */
typedef struct {
    nb_block *spare;
    size_t spare_count;
    struct nb_block_slab *slabs;
    uint64_t random;
} nb_block_store;

bool nb_block_store_grow(nb_block_store *store);

/* Frees every record, taken or not. */
void nb_block_store_clear(nb_block_store *store);

/* Called before a request, so that nothing can fail half-way through a cut. False without host memory. */
static inline bool nb_block_store_stock(nb_block_store *store) {
    return store->spare_count >= NB_RECORDS_PER_REQUEST || nb_block_store_grow(store);
}

/* Only `priority` is set in the result. */
static inline nb_block *nb_block_store_take(nb_block_store *store) {
    nb_block *block = store->spare;
    store->spare = block->next_spare;
    store->spare_count--;
    return block;
}

static inline void nb_block_store_put(nb_block_store *store, nb_block *block) {
    block->next_spare = store->spare;
    store->spare = block;
    store->spare_count++;
}
