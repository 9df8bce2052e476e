/* The steps that policies share: reserving segments, cutting and merging their blocks, and releasing them. */
#pragma once
#include "pool/policy.h"

/* Finds or makes a stream's idle sets, and puts them first. NULL without host memory. */
nb_stream_cache *nb_switch_stream(nb_pool *pool, uint64_t stream);

/* The same, with no call while the stream stays the same. */
static inline nb_stream_cache *nb_cache_of_stream(nb_pool *pool, uint64_t stream) {
    return pool->caches && pool->caches->stream == stream ? pool->caches : nb_switch_stream(pool, stream);
}

/* Reserves a segment whose pieces will go to `idle`. *block covers it, and is not yet in that set. */
nb_pool_status nb_segment_reserve(nb_pool *pool, uint64_t bytes, uint64_t stream, nb_idle_set *idle,
                                  nb_block **block);

/* The same for an address range of at least `bytes`, in whole pages, with nothing mapped. */
nb_pool_status nb_range_reserve(nb_pool *pool, uint64_t bytes, uint64_t page_bytes, uint64_t stream,
                                nb_idle_set *idle, nb_block **block);

/* These keep the statistics. `bytes` is a multiple of `page_bytes`. False if the backing refuses. */
bool nb_range_map(nb_pool *pool, nb_segment *range, uint64_t address, uint64_t bytes, uint64_t page_bytes);
void nb_range_unmap(nb_pool *pool, nb_segment *range, uint64_t address, uint64_t bytes, uint64_t page_bytes);

/* Shortens a block to its first `bytes` and returns the rest. Neither is, or ends up, in an idle set. */
nb_block *nb_block_split(nb_pool *pool, nb_block *block, uint64_t bytes);

/* The reverse: `block` swallows the one above it. */
void nb_block_absorb_above(nb_pool *pool, nb_block *block);

/* Shortens a block that is in no idle set to its first `bytes`. The rest becomes an idle block. */
void nb_block_cut(nb_pool *pool, nb_block *block, uint64_t bytes);

/* Merges a block with its idle neighbours, and puts the result in the idle set. */
void nb_block_merge(nb_pool *pool, nb_block *block);

/* Releases a segment whose only block is idle. */
void nb_segment_release(nb_pool *pool, nb_segment *segment);

/* The same for every such segment. */
void nb_segments_release_idle(nb_pool *pool);

/* Releases live segments too, and drops every record and idle set. */
void nb_segments_release_all(nb_pool *pool);
