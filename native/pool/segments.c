#include "pool/segments.h"

#include <stdlib.h>

nb_stream_cache *nb_cache_of_stream(nb_pool *pool, uint64_t stream) {
    if (pool->caches && pool->caches->stream == stream) return pool->caches;
    nb_stream_cache **link = &pool->caches;
    while (*link && (*link)->stream != stream) link = &(*link)->next;
    nb_stream_cache *cache = *link;
    if (cache) {
        *link = cache->next;
    } else {
        cache = calloc(1, sizeof *cache + pool->policy->idle_sets_per_stream * sizeof(nb_idle_set));
        if (!cache) return NULL;
        cache->stream = stream;
    }
    cache->next = pool->caches;
    pool->caches = cache;
    return cache;
}

static nb_block *new_block(nb_pool *pool, nb_segment *segment, uint64_t address, uint64_t bytes) {
    nb_block *block = nb_block_store_take(&pool->records);
    block->address = address;
    block->bytes = bytes;
    block->segment = segment;
    block->below = block->above = NULL;
    block->in_use = false;
    return block;
}

nb_pool_status nb_segment_reserve(nb_pool *pool, uint64_t bytes, uint64_t stream, nb_idle_set *idle,
                                  nb_block **block) {
    nb_segment *segment = malloc(sizeof *segment);
    if (!segment) return NB_POOL_NO_HOST_MEMORY;
    uint64_t address = pool->backing.reserve(pool->backing.context, bytes);
    if (!address) {
        free(segment);
        return NB_POOL_OUT_OF_MEMORY;
    }
    *block = new_block(pool, segment, address, bytes);
    *segment =
        (nb_segment){.bytes = bytes, .stream = stream, .first = *block, .idle = idle, .next = pool->segments};
    pool->segments = segment;
    pool->statistics.segments_reserved++;
    nb_add_with_peak(&pool->statistics.reserved_bytes, &pool->statistics.peak_reserved_bytes, bytes);
    return NB_POOL_OK;
}

void nb_block_cut(nb_pool *pool, nb_block *block, uint64_t bytes) {
    nb_block *rest = new_block(pool, block->segment, block->address + bytes, block->bytes - bytes);
    rest->below = block;
    rest->above = block->above;
    if (rest->above) rest->above->below = rest;
    block->above = rest;
    block->bytes = bytes;
    nb_idle_insert(block->segment->idle, rest);
}

static void absorb_above(nb_pool *pool, nb_block *block) {
    nb_block *absorbed = block->above;
    block->bytes += absorbed->bytes;
    block->above = absorbed->above;
    if (block->above) block->above->below = block;
    nb_block_store_put(&pool->records, absorbed);
}

void nb_block_merge(nb_pool *pool, nb_block *block) {
    nb_idle_set *idle = block->segment->idle;
    if (block->above && !block->above->in_use) {
        nb_idle_remove(idle, block->above);
        absorb_above(pool, block);
    }
    if (block->below && !block->below->in_use) {
        block = block->below;
        nb_idle_remove(idle, block);
        absorb_above(pool, block);
    }
    nb_idle_insert(idle, block);
}

/* Unlinks and frees *link, but leaves its block records to the caller. */
static void release_segment(nb_pool *pool, nb_segment **link) {
    nb_segment *segment = *link;
    *link = segment->next;
    pool->backing.release(pool->backing.context, segment->first->address, segment->bytes);
    pool->statistics.segments_released++;
    pool->statistics.reserved_bytes -= segment->bytes;
    free(segment);
}

void nb_segments_release_idle(nb_pool *pool) {
    for (nb_segment **link = &pool->segments; *link;) {
        nb_block *first = (*link)->first;
        if (first->in_use || first->above) {
            link = &(*link)->next;
            continue;
        }
        nb_idle_remove((*link)->idle, first);
        release_segment(pool, link);
        nb_block_store_put(&pool->records, first);
    }
}

void nb_segments_release_all(nb_pool *pool) {
    while (pool->segments) release_segment(pool, &pool->segments);
    while (pool->caches) {
        nb_stream_cache *cache = pool->caches;
        pool->caches = cache->next;
        free(cache);
    }
    nb_block_store_clear(&pool->records);
}
