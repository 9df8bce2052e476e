/* The steps that policies share: reserving segments, cutting and merging their blocks, and releasing them. */
#pragma once
#include "pool/policy.h"

/* Finds or makes a stream's idle sets. NULL without host memory. */
nb_stream_cache *nb_cache_of_stream(nb_pool *pool, uint64_t stream);

/* Reserves a segment whose pieces will go to `idle`. *block covers it, and is not yet in that set. */
nb_pool_status nb_segment_reserve(nb_pool *pool, uint64_t bytes, uint64_t stream, nb_idle_set *idle,
                                  nb_block **block);

/* Shortens a block that is in no idle set to its first `bytes`. The rest becomes an idle block. */
void nb_block_cut(nb_pool *pool, nb_block *block, uint64_t bytes);

/* Merges a block with its idle neighbours, and puts the result in the idle set. */
void nb_block_merge(nb_pool *pool, nb_block *block);

void nb_segments_release_idle(nb_pool *pool);

/* Releases live segments too, and drops every record and idle set. */
void nb_segments_release_all(nb_pool *pool);
