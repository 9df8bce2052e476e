/* Finds a live block by its address: a hash table chained through the blocks, so adding one cannot fail. */
#pragma once
#include <stddef.h>

#include "pool/block.h"

typedef struct {
    nb_block **buckets;
    unsigned bits; /* there are 2^bits buckets */
    size_t count;
} nb_live_table;

/* False without host memory. */
bool nb_live_init(nb_live_table *table);
void nb_live_destroy(nb_live_table *table);
void nb_live_clear(nb_live_table *table);

/* Doubles the buckets. Without host memory it does nothing, and the chains get longer. */
void nb_live_grow(nb_live_table *table);

/* Multiplying by 2^64 / phi spreads aligned addresses over the top bits. */
static inline nb_block **nb_live_bucket(const nb_live_table *table, uint64_t address) {
    return &table->buckets[(address * UINT64_C(0x9E3779B97F4A7C15)) >> (64 - table->bits)];
}

static inline void nb_live_link(nb_live_table *table, nb_block *block) {
    nb_block **bucket = nb_live_bucket(table, block->address);
    block->next_live = *bucket;
    *bucket = block;
}

/* The table stays at most a quarter full: each step along a chain tends to be a mispredicted branch. */
static inline void nb_live_add(nb_live_table *table, nb_block *block) {
    nb_live_link(table, block);
    if (++table->count >> (table->bits - 2)) nb_live_grow(table);
}

/* Removes and returns the block that starts at `address`, or NULL. */
static inline nb_block *nb_live_take(nb_live_table *table, uint64_t address) {
    for (nb_block **link = nb_live_bucket(table, address); *link; link = &(*link)->next_live) {
        nb_block *block = *link;
        if (block->address != address) continue;
        *link = block->next_live;
        table->count--;
        return block;
    }
    return NULL;
}
