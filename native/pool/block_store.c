#include "pool/block_store.h"

#include <stdlib.h>

#define SLAB_BLOCKS 255

struct nb_block_slab {
    _Alignas(64) nb_block blocks[SLAB_BLOCKS]; /* a cache line each */
    struct nb_block_slab *next;
};

/* The high half of a linear congruential generator, with the constants of Knuth's MMIX. */
static uint32_t next_priority(nb_block_store *store) {
    store->random = store->random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)(store->random >> 32);
}

bool nb_block_store_grow(nb_block_store *store) {
    struct nb_block_slab *slab = aligned_alloc(_Alignof(struct nb_block_slab), sizeof *slab);
    if (!slab) return false;
    slab->next = store->slabs;
    store->slabs = slab;
    for (size_t i = 0; i < SLAB_BLOCKS; i++) {
        slab->blocks[i].priority = next_priority(store);
        nb_block_store_put(store, &slab->blocks[i]);
    }
    return true;
}

void nb_block_store_clear(nb_block_store *store) {
    while (store->slabs) {
        struct nb_block_slab *slab = store->slabs;
        store->slabs = slab->next;
        free(slab);
    }
    *store = (nb_block_store){0};
}
