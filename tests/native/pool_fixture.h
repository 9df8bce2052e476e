/* What the pool's tests share. */
#pragma once
#include "check.h"
#include "pool/api.h"

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

static inline nb_pool *ge_pool_on(nb_pool_backing backing, bool bind_streams) {
    nb_pool_options options = {.policy = NB_POOL_GE, .bind_streams = bind_streams};
    nb_pool *pool = nb_pool_create(&options, &backing);
    CHECK(pool);
    return pool;
}

static inline nb_pool_statistics statistics_of(nb_pool *pool) {
    nb_pool_statistics statistics;
    nb_pool_read_statistics(pool, &statistics);
    return statistics;
}

/* Xorshift; the state must not be 0. */
static inline uint64_t random_below(uint64_t *state, uint64_t bound) {
    *state ^= *state << 13;
    *state ^= *state >> 7;
    *state ^= *state << 17;
    return *state % bound;
}
