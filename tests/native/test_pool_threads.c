/* Threads share a pool of real memory and free each other's blocks. An overlap spoils a stamp, or under TSan
 * shows as a race. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "pool_fixture.h"

enum { THREADS = 4, STEPS = 10000, SLOTS = 64, STAMP_STRIDE = 512 / sizeof(uint64_t) };

static nb_pool *pool;
static _Atomic uint64_t slots[SLOTS];
static uint64_t backing_bytes; /* only the pool's lock guards it */

static uint64_t reserve(void *context, uint64_t bytes) {
    (void)context;
    backing_bytes += bytes;
    return (uintptr_t)malloc(bytes);
}

static void release(void *context, uint64_t address, uint64_t bytes) {
    (void)context;
    backing_bytes -= bytes;
    free((void *)(uintptr_t)address);
}

/* The kernel maps a range's pages when they are touched, so these only keep the count. */
static uint64_t reserve_range(void *context, uint64_t bytes) {
    (void)context;
    void *range =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return range == MAP_FAILED ? 0 : (uintptr_t)range;
}

static void release_range(void *context, uint64_t address, uint64_t bytes, uint64_t mapped_bytes) {
    (void)context;
    backing_bytes -= mapped_bytes;
    munmap((void *)(uintptr_t)address, bytes);
}

static bool map(void *context, uint64_t address, uint64_t bytes) {
    (void)context, (void)address;
    backing_bytes += bytes;
    return true;
}

static void unmap(void *context, uint64_t address, uint64_t bytes) {
    (void)context, (void)address;
    backing_bytes -= bytes;
}

static uint64_t take_and_stamp(uint64_t units, uint64_t stream) {
    uint64_t address;
    CHECK_EQUAL(nb_pool_malloc(pool, units * 512, stream, 0, &address), NB_POOL_OK);
    uint64_t *words = (uint64_t *)(uintptr_t)address;
    words[1] = units;
    for (uint64_t i = 0; i < units; i++) words[i * STAMP_STRIDE] = address;
    return address;
}

static void check_and_free(uint64_t address) {
    if (!address) return;
    const uint64_t *words = (const uint64_t *)(uintptr_t)address;
    for (uint64_t i = 0; i < words[1]; i++) CHECK_EQUAL(words[i * STAMP_STRIDE], address);
    CHECK_EQUAL(nb_pool_free(pool, address), NB_POOL_OK);
}

static void *churn(void *argument) {
    uint64_t seed = (uintptr_t)argument;
    for (int step = 0; step < STEPS; step++) {
        uint64_t units = 1 + random_below(&seed, 100);
        uint64_t address = take_and_stamp(units, random_below(&seed, 3));
        check_and_free(atomic_exchange(&slots[random_below(&seed, SLOTS)], address));
        if (step % 100) continue;
        CHECK_EQUAL(nb_pool_release_idle(pool, true), NB_POOL_OK);
        nb_pool_statistics now = statistics_of(pool);
        CHECK(now.live_bytes <= now.in_use_bytes && now.in_use_bytes <= now.reserved_bytes);
        CHECK(nb_pool_list_blocks(pool, NULL, 0) > 0);
    }
    return NULL;
}

static void churn_in_threads(nb_pool_policy policy) {
    nb_pool_backing backing = {
        .reserve = reserve,
        .release = release,
        .reserve_range = reserve_range,
        .release_range = release_range,
        .map = map,
        .unmap = unmap,
    };
    pool = nb_pool_create(
        &(nb_pool_options){.policy = policy, .bind_streams = true, .device_bytes = 16 * MIB}, &backing);
    CHECK(pool);
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, churn, (void *)(i + 1)) == 0);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < SLOTS; i++) check_and_free(atomic_exchange(&slots[i], 0));

    CHECK_EQUAL(nb_pool_release_idle(pool, false), NB_POOL_OK);
    nb_pool_statistics end = statistics_of(pool);
    CHECK_EQUAL(end.mallocs, THREADS * STEPS);
    CHECK_EQUAL(end.frees, THREADS * STEPS);
    CHECK_EQUAL(end.live_bytes + end.in_use_bytes + end.reserved_bytes + backing_bytes, 0);
    nb_pool_destroy(pool);
}

static void threads_never_share_a_byte(void) {
    churn_in_threads(NB_POOL_GE);
    churn_in_threads(NB_POOL_TORCH);
    churn_in_threads(NB_POOL_EXPANDABLE);
}

int main(void) {
    RUN(threads_never_share_a_byte);
    return 0;
}
