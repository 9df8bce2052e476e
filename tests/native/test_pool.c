/* The ge policy and the pool's contract, case by case. */
#include <string.h>

#include "pool_fixture.h"

static nb_pool *pool;
static nb_fake_memory memory;
static int synchronizations;
static bool device_is_healthy;
static uint64_t used_at_synchronization;

static bool synchronize(void *context) {
    CHECK(context == &memory);
    synchronizations++;
    used_at_synchronization = memory.used_bytes;
    return device_is_healthy;
}

static void finish(void) {
    nb_pool_destroy(pool);
    pool = NULL;
    CHECK_EQUAL(memory.used_bytes, 0);
}

static void start_with(uint64_t capacity, bool bind_streams) {
    finish();
    memory = (nb_fake_memory){.capacity_bytes = capacity};
    synchronizations = 0;
    device_is_healthy = true;
    nb_pool_backing backing = nb_fake_memory_backing(&memory);
    backing.synchronize = synchronize;
    pool = ge_pool_on(backing, bind_streams);
}

static void start(void) { start_with(UINT64_MAX, false); }

static uint64_t take_with(uint64_t bytes, uint64_t stream, uint64_t hint) {
    uint64_t address;
    CHECK_EQUAL(nb_pool_malloc(pool, bytes, stream, hint, &address), NB_POOL_OK);
    CHECK(address);
    return address;
}

static uint64_t take(uint64_t bytes) { return take_with(bytes, 0, 0); }
static void give(uint64_t address) { CHECK_EQUAL(nb_pool_free(pool, address), NB_POOL_OK); }

static nb_pool_status refusal_of(uint64_t bytes) {
    uint64_t address = 1;
    nb_pool_status status = nb_pool_malloc(pool, bytes, 0, 0, &address);
    CHECK_EQUAL(address, 0);
    return status;
}

/* The situations that GE's own unit tests cover. */
static void the_upstream_cases_pass(void) {
    start();
    CHECK_EQUAL(memory.used_bytes, 0);
    take(MIB);
    take(32 * MIB + 512);
    CHECK_EQUAL(memory.used_bytes, 8389120 + 33554944);

    start();
    uint64_t blocks[3];
    for (int i = 0; i < 3; i++) blocks[i] = take(8 * MIB + 512);
    for (int i = 0; i < 3; i++) give(blocks[i]);
    CHECK_EQUAL(take_with(8 * MIB + 512, 0, blocks[1]), blocks[1]);

    start();
    uint64_t large = take(MIB), small = take(KIB);
    give(large);
    give(small);
    CHECK_EQUAL(nb_pool_release_idle(pool, false), NB_POOL_OK);
    CHECK_EQUAL(memory.used_bytes, 0);
}

static void a_first_request_gets_its_bins_segment_cut_by_the_half_rule(void) {
    static const struct {
        uint64_t request, block, segment;
    } cases[] = {
        {0, 512, 524288},
        {1, 512, 524288},
        {512, 512, 524288},
        {513, 1024, 524288},
        {256 * KIB, 256 * KIB, 524288},
        {256 * KIB + 1, 524288, 524288},
        {524288, 524288, 524288},
        {524289, 524800, 8389120},
        {4 * MIB, 4 * MIB, 8389120},
        {4 * MIB + 1, 8389120, 8389120},
        {8389120, 8389120, 8389120},
        {8389121, 8389632, 33554944},
        {33554944, 33554944, 33554944},
        {33554945, 33555456, 134218240},
        {134218240, 134218240, 134218240},
        {134218241, 268435968, 268435968},
        {268435968, 268435968, 268435968},
        {268435969, 536871424, 536871424},
        {536871424, 536871424, 536871424},
        {536871425, GIB, GIB},
        {GIB, GIB, GIB},
        {GIB + 1, 2 * GIB, 2 * GIB},
        {5 * GIB, 5 * GIB, 5 * GIB},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        start();
        take(cases[i].request);
        CHECK_EQUAL(statistics_of(pool).in_use_bytes, cases[i].block);
        CHECK_EQUAL(memory.used_bytes, cases[i].segment);
    }
}

static void touching_segments_do_not_merge(void) {
    start();
    uint64_t low = take(GIB), high = take(GIB);
    CHECK_EQUAL(high, low + GIB);
    give(low);
    give(high);
    CHECK_EQUAL(statistics_of(pool).largest_idle_bytes, GIB);
}

static void a_hint_above_every_segment_never_causes_a_failure(void) {
    start_with(2 * GIB, false);
    uint64_t first = take_with(GIB, 0, UINT64_MAX);
    give(first);
    CHECK(take_with(GIB, 0, UINT64_MAX) != first);     /* as in GE, it hides the exact fit */
    CHECK_EQUAL(take_with(GIB, 0, UINT64_MAX), first); /* until the device is full */
    CHECK_EQUAL(synchronizations, 0);
}

static void streams_share_memory_unless_bound(void) {
    for (int bound = 0; bound <= 1; bound++) {
        start_with(UINT64_MAX, bound);
        uint64_t first = take_with(KIB, 7, 0);
        give(first);
        CHECK_EQUAL(take_with(KIB, 8, 0) == first, !bound);
        CHECK_EQUAL(take_with(KIB, 7, 0) == first, bound);
    }
}

static void a_full_device_is_synchronized_then_relieved_of_the_cache(void) {
    for (int bound = 0; bound <= 1; bound++) {
        start_with(GIB, bound);
        give(take_with(GIB, 3, 0));
        take(KIB);
        CHECK_EQUAL(synchronizations, 1);
        CHECK_EQUAL(used_at_synchronization, GIB);
        CHECK_EQUAL(memory.used_bytes, 512 * KIB);
        CHECK_EQUAL(refusal_of(GIB), NB_POOL_OUT_OF_MEMORY);
        CHECK_EQUAL(statistics_of(pool).retries, 2);
        CHECK_EQUAL(statistics_of(pool).failures, 1);
    }
}

static void nothing_is_released_after_a_failed_synchronization(void) {
    start_with(GIB, false);
    give(take(GIB));
    device_is_healthy = false;
    CHECK_EQUAL(refusal_of(KIB), NB_POOL_SYNC_FAILED);
    CHECK_EQUAL(nb_pool_release_idle(pool, true), NB_POOL_SYNC_FAILED);
    CHECK_EQUAL(memory.used_bytes, GIB);
    CHECK_EQUAL(nb_pool_release_idle(pool, false), NB_POOL_OK);
    CHECK_EQUAL(memory.used_bytes, 0);
    CHECK_EQUAL(synchronizations, 2);
}

static void a_reset_drops_live_blocks_and_starts_again(void) {
    start();
    uint64_t address = take(MIB);
    nb_pool_reset(pool);
    nb_pool_statistics statistics = statistics_of(pool), zero = {0};
    CHECK(memcmp(&statistics, &zero, sizeof zero) == 0);
    CHECK_EQUAL(memory.used_bytes, 0);
    CHECK_EQUAL(nb_pool_free(pool, address), NB_POOL_NOT_LIVE);
    give(take(MIB));
}

static void misuse_changes_nothing(void) {
    start();
    uint64_t live = take(4 * KIB), freed = take(KIB);
    give(freed);
    give(take(GIB));
    nb_pool_statistics before = statistics_of(pool);
    uint64_t addresses[] = {0, freed, live + 512, live - 512, UINT64_MAX};
    for (size_t i = 0; i < sizeof addresses / sizeof *addresses; i++) {
        CHECK_EQUAL(nb_pool_free(pool, addresses[i]), NB_POOL_NOT_LIVE);
    }
    uint64_t sizes[] = {UINT64_MAX, UINT64_MAX - 511, UINT64_MAX - GIB, (UINT64_C(1) << 56) + 1};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        CHECK_EQUAL(refusal_of(sizes[i]), NB_POOL_TOO_LARGE);
    }
    nb_pool_statistics after = statistics_of(pool);
    CHECK(memcmp(&before, &after, sizeof before) == 0);
    CHECK_EQUAL(take(KIB), freed);
}

static void an_unknown_policy_or_half_a_backing_makes_no_pool(void) {
    nb_pool_backing backing = nb_fake_memory_backing(&memory);
    CHECK(!nb_pool_create(&(nb_pool_options){.policy = (nb_pool_policy)99}, &backing));
    backing.release = NULL;
    CHECK(!nb_pool_create(&(nb_pool_options){.policy = NB_POOL_GE}, &backing));
}

static void made_up_addresses_run_out_rather_than_wrap(void) {
    start();
    for (int i = 0; i < 128; i++) take(UINT64_C(1) << 56);
    CHECK_EQUAL(refusal_of(1), NB_POOL_OUT_OF_MEMORY);
}

/* Also outgrows the first live table and slab of records many times. */
static void many_equal_holes_are_refilled_in_address_order(void) {
    enum { COUNT = 100000 };
    static uint64_t addresses[COUNT];
    start();
    for (int i = 0; i < COUNT; i++) addresses[i] = take(512);
    for (int i = 0; i < COUNT; i += 2) give(addresses[i]);
    for (int i = 0; i < COUNT; i += 2) CHECK_EQUAL(take(512), addresses[i]);
    for (int i = 0; i < COUNT; i++) give(addresses[i]);
    CHECK_EQUAL(nb_pool_list_blocks(pool, NULL, 0), statistics_of(pool).segments_reserved);
}

int main(void) {
    RUN(the_upstream_cases_pass);
    RUN(a_first_request_gets_its_bins_segment_cut_by_the_half_rule);
    RUN(touching_segments_do_not_merge);
    RUN(a_hint_above_every_segment_never_causes_a_failure);
    RUN(streams_share_memory_unless_bound);
    RUN(a_full_device_is_synchronized_then_relieved_of_the_cache);
    RUN(nothing_is_released_after_a_failed_synchronization);
    RUN(a_reset_drops_live_blocks_and_starts_again);
    RUN(misuse_changes_nothing);
    RUN(an_unknown_policy_or_half_a_backing_makes_no_pool);
    RUN(made_up_addresses_run_out_rather_than_wrap);
    RUN(many_equal_holes_are_refilled_in_address_order);
    finish();
    return 0;
}
