/* Seeded random calls, made on the pool and on a model of ge: one array in address order, searched in full.
 * After every call the two must agree on every block and every statistic. */
#include <string.h>

#include "pool_fixture.h"

enum { MOST_LIVE = 150, MOST_BLOCKS = 4096, STEPS = 2000, SEEDS = 12 };
static const uint64_t TOPS[] = {524288, 8389120, 33554944, 134218240, 268435968, 536871424, 1073741824};

static struct {
    nb_pool_block blocks[MOST_BLOCKS];
    size_t count;
    nb_fake_memory memory;
    nb_pool_statistics totals;
} model;

static uint64_t larger(uint64_t a, uint64_t b) { return a > b ? a : b; }

static size_t bin_of(uint64_t bytes) {
    size_t bin = 0;
    for (size_t i = 0; i < 6; i++) bin += bytes > TOPS[i];
    return bin;
}

static void insert_at(nb_pool_block *place, nb_pool_block block) {
    CHECK(model.count < MOST_BLOCKS);
    memmove(place + 1, place, (size_t)(model.blocks + model.count++ - place) * sizeof block);
    *place = block;
}

static void remove_at(nb_pool_block *place) {
    memmove(place, place + 1, (size_t)(model.blocks + --model.count - place) * sizeof *place);
}

static nb_pool_block *best_fit(uint64_t bytes, uint64_t stream, uint64_t hint) {
    nb_pool_block *best = NULL;
    for (nb_pool_block *block = model.blocks; block < model.blocks + model.count; block++) {
        if (block->in_use || block->stream != stream || bin_of(block->segment_bytes) != bin_of(bytes))
            continue;
        if (block->bytes < bytes || (block->bytes == bytes && block->address < hint)) continue;
        if (!best || block->bytes < best->bytes) best = block;
    }
    return best;
}

static nb_pool_block *new_segment(uint64_t bytes, uint64_t stream) {
    uint64_t size = bytes > GIB ? (bytes + GIB - 1) / GIB * GIB : TOPS[bin_of(bytes)];
    uint64_t address = nb_fake_memory_backing(&model.memory).reserve(&model.memory, size);
    if (!address) return NULL;
    model.totals.segments_reserved++;
    nb_pool_block *end = model.blocks + model.count;
    insert_at(end, (nb_pool_block){address, size, 0, address, size, stream, false});
    return end;
}

static void model_release_idle(void) {
    model.totals.synchronizations++;
    for (size_t i = model.count; i-- > 0;) {
        nb_pool_block *block = &model.blocks[i];
        if (block->in_use || block->bytes != block->segment_bytes) continue;
        model.memory.used_bytes -= block->bytes;
        model.totals.segments_released++;
        remove_at(block);
    }
}

static uint64_t model_malloc(uint64_t requested, uint64_t stream, uint64_t hint) {
    uint64_t bytes = larger(512, (requested + 511) / 512 * 512);
    uint64_t segments = model.totals.segments_reserved;
    nb_pool_block *block = best_fit(bytes, stream, hint);
    if (!block) block = new_segment(bytes, stream);
    if (!block) block = best_fit(bytes, stream, 0);
    if (!block) {
        model.totals.retries++;
        model_release_idle();
        block = new_segment(bytes, stream);
    }
    if (!block) {
        model.totals.failures++;
        return 0;
    }
    if (2 * bytes <= block->bytes) {
        insert_at(block + 1, *block);
        block[1].address += bytes;
        block[1].bytes -= bytes;
        block->bytes = bytes;
    }
    block->in_use = true;
    block->requested_bytes = requested;
    model.totals.mallocs++;
    model.totals.hits += segments == model.totals.segments_reserved;
    return block->address;
}

static void model_free(uint64_t address) {
    nb_pool_block *block = model.blocks;
    while (block->address != address) block++;
    block->in_use = false;
    block->requested_bytes = 0;
    model.totals.frees++;
    for (size_t i = model.count - 1; i > 0; i--) {
        nb_pool_block *low = &model.blocks[i - 1], *high = &model.blocks[i];
        if (low->in_use || high->in_use || low->segment_address != high->segment_address) continue;
        low->bytes += high->bytes;
        remove_at(high);
    }
}

static void check_blocks(nb_pool *pool) {
    static nb_pool_block listed[MOST_BLOCKS];
    CHECK_EQUAL(nb_pool_list_blocks(pool, listed, MOST_BLOCKS), model.count);
    for (size_t i = 0; i < model.count; i++) {
        CHECK(memcmp(&listed[i], &model.blocks[i], offsetof(nb_pool_block, in_use) + sizeof(bool)) == 0);
        CHECK(listed[i].requested_bytes <= listed[i].bytes);
        CHECK(i == 0 || listed[i - 1].address + listed[i - 1].bytes <= listed[i].address);
    }
}

static void check_statistics(nb_pool *pool, const nb_fake_memory *memory) {
    nb_pool_statistics *totals = &model.totals;
    totals->live_bytes = totals->in_use_bytes = totals->reserved_bytes = totals->largest_idle_bytes = 0;
    for (nb_pool_block *block = model.blocks; block < model.blocks + model.count; block++) {
        totals->live_bytes += block->requested_bytes;
        totals->reserved_bytes += block->bytes;
        if (block->in_use) totals->in_use_bytes += block->bytes;
        if (!block->in_use) totals->largest_idle_bytes = larger(totals->largest_idle_bytes, block->bytes);
    }
    totals->peak_live_bytes = larger(totals->peak_live_bytes, totals->live_bytes);
    totals->peak_in_use_bytes = larger(totals->peak_in_use_bytes, totals->in_use_bytes);
    totals->peak_reserved_bytes = larger(totals->peak_reserved_bytes, totals->reserved_bytes);
    nb_pool_statistics actual = statistics_of(pool);
    CHECK(memcmp(&actual, totals, sizeof actual) == 0);
    CHECK_EQUAL(memory->used_bytes, totals->reserved_bytes);
}

/* Bin edges, a few sizes that recur and so tie, and every magnitude up to 4 GiB. */
static uint64_t random_size(uint64_t *seed) {
    switch (random_below(seed, 8)) {
        case 0:
            return TOPS[random_below(seed, 7)] + random_below(seed, 3) - 1;
        case 1:
        case 2:
        case 3:
            return 16 * KIB + 512 * random_below(seed, 4);
        default:
            return random_below(seed, UINT64_C(1) << (8 + random_below(seed, 25)));
    }
}

static void compare(uint64_t seed, uint64_t capacity, bool bind_streams) {
    memset(&model, 0, sizeof model);
    nb_fake_memory memory = model.memory = (nb_fake_memory){.capacity_bytes = capacity};
    nb_pool *pool = ge_pool_on(nb_fake_memory_backing(&memory), bind_streams);
    uint64_t live[MOST_LIVE], last_freed = 0;
    size_t count = 0;
    for (int step = 0; step < STEPS || count > 0; step++) {
        if (random_below(&seed, 200) == 0) {
            CHECK_EQUAL(nb_pool_release_idle(pool, true), NB_POOL_OK);
            model_release_idle();
        } else if (step < STEPS && random_below(&seed, MOST_LIVE) >= count) {
            uint64_t bytes = random_size(&seed), stream = random_below(&seed, 3);
            uint64_t hint = random_below(&seed, 3) == 0 ? last_freed : 0;
            uint64_t expected = model_malloc(bytes, bind_streams ? stream : 0, hint), address;
            CHECK_EQUAL(nb_pool_malloc(pool, bytes, stream, hint, &address),
                        expected ? NB_POOL_OK : NB_POOL_OUT_OF_MEMORY);
            CHECK_EQUAL(address, expected);
            if (address) live[count++] = address;
        } else {
            size_t chosen = random_below(&seed, count);
            last_freed = live[chosen];
            live[chosen] = live[--count];
            CHECK_EQUAL(nb_pool_free(pool, last_freed), NB_POOL_OK);
            CHECK_EQUAL(nb_pool_free(pool, last_freed), NB_POOL_NOT_LIVE);
            model_free(last_freed);
        }
        check_blocks(pool);
        check_statistics(pool, &memory);
    }
    CHECK_EQUAL(model.totals.failures > 0, capacity != UINT64_MAX);
    /* Only whole segments can be released, so everything has merged back. */
    CHECK_EQUAL(nb_pool_release_idle(pool, false), NB_POOL_OK);
    CHECK_EQUAL(memory.used_bytes, 0);
    nb_pool_destroy(pool);
}

static void it_matches_the_model_with_unlimited_memory(void) {
    for (uint64_t seed = 1; seed <= SEEDS; seed++) compare(seed, UINT64_MAX, seed % 2);
}

static void it_matches_the_model_on_a_device_that_fills_up(void) {
    for (uint64_t seed = 1; seed <= SEEDS; seed++) compare(seed, seed * 256 * MIB, seed % 2);
}

int main(void) {
    RUN(it_matches_the_model_with_unlimited_memory);
    RUN(it_matches_the_model_on_a_device_that_fills_up);
    return 0;
}
