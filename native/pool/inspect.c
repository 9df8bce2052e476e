/* Consistent views of a pool: its statistics and its blocks. */
#include <stdlib.h>

#include "pool/page_map.h"

/* The next part of a block, from `address` on, that has memory behind it. It is empty if there is none. */
static nb_extent held_part(const nb_block *block, uint64_t address) {
    nb_extent rest = {address, block->address + block->bytes};
    return block->segment->page_map ? nb_page_map_next_run(block->segment, rest) : rest;
}

static uint64_t largest_mapped_hole(const nb_pool *pool) {
    uint64_t largest = 0;
    for (const nb_segment *segment = pool->segments; segment; segment = segment->next) {
        for (const nb_block *block = segment->first; block; block = block->above) {
            if (block->in_use || block->bytes <= largest) continue;
            nb_extent part = held_part(block, block->address);
            for (; part.start < part.end; part = held_part(block, part.end)) {
                if (part.end - part.start > largest) largest = part.end - part.start;
            }
        }
    }
    return largest;
}

static uint64_t largest_idle_bytes(const nb_pool *pool) {
    if (pool->segments && pool->segments->page_map) return largest_mapped_hole(pool);
    uint64_t largest = 0;
    for (const nb_stream_cache *cache = pool->caches; cache; cache = cache->next) {
        for (size_t i = 0; i < pool->policy->idle_sets_per_stream; i++) {
            const nb_block *block = nb_idle_largest(&cache->idle[i]);
            if (block && block->bytes > largest) largest = block->bytes;
        }
    }
    return largest;
}

void nb_pool_read_statistics(nb_pool *pool, nb_pool_statistics *statistics) {
    nb_pool_lock_take(&pool->lock);
    *statistics = pool->statistics;
    statistics->largest_idle_bytes = largest_idle_bytes(pool);
    nb_pool_lock_drop(&pool->lock);
}

static nb_pool_block describe(const nb_block *block, nb_extent part) {
    return (nb_pool_block){
        .address = part.start,
        .bytes = part.end - part.start,
        .requested_bytes = block->in_use ? block->requested_bytes : 0,
        .segment_address = block->segment->first->address,
        .segment_bytes = block->segment->bytes,
        .stream = block->segment->stream,
        .in_use = block->in_use,
    };
}

static int by_address(const void *left, const void *right) {
    uint64_t a = ((const nb_pool_block *)left)->address;
    uint64_t b = ((const nb_pool_block *)right)->address;
    return (a > b) - (a < b);
}

size_t nb_pool_list_blocks(nb_pool *pool, nb_pool_block *blocks, size_t capacity) {
    size_t count = 0;
    nb_pool_lock_take(&pool->lock);
    for (const nb_segment *segment = pool->segments; segment; segment = segment->next) {
        for (const nb_block *block = segment->first; block; block = block->above) {
            if (block->unmapped) continue;
            nb_extent part = held_part(block, block->address);
            for (; part.start < part.end; part = held_part(block, part.end), count++) {
                if (count < capacity) blocks[count] = describe(block, part);
            }
        }
    }
    nb_pool_lock_drop(&pool->lock);
    if (count > 1 && count <= capacity) qsort(blocks, count, sizeof *blocks, by_address);
    return count;
}
