/* The arena, on a device that checks every mapping page by page. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "pool_fixture.h"

#define PAGE (2 * MIB)
enum { PAGES = 1 << 16, SLOTS = 96, STREAMS = 3, THREADS = 4 };

/* Only the pool's lock guards it. */
static struct {
    bool mapped[PAGES], reserved[PAGES];
    uint64_t mapped_bytes, capacity, mappings, unmappings, waits;
} device;

static uint64_t reserve_range(void *context, uint64_t bytes) {
    (void)context;
    uint64_t pages = bytes / PAGE;
    for (uint64_t page = 1; page + pages <= PAGES; page += pages) {
        if (device.reserved[page]) continue;
        memset(device.reserved + page, true, pages);
        return page * PAGE;
    }
    return 0;
}

static void release_range(void *context, uint64_t address, uint64_t bytes, uint64_t mapped_bytes) {
    (void)context;
    device.mapped_bytes -= mapped_bytes;
    for (uint64_t page = address / PAGE; page < (address + bytes) / PAGE; page++) {
        mapped_bytes -= device.mapped[page] * PAGE;
        device.mapped[page] = device.reserved[page] = false;
    }
    CHECK_EQUAL(mapped_bytes, 0);
}

static void set_pages(uint64_t address, uint64_t bytes, bool mapped) {
    CHECK(bytes && address % PAGE == 0 && bytes % PAGE == 0);
    for (uint64_t page = address / PAGE; page < (address + bytes) / PAGE; page++) {
        CHECK(device.reserved[page] && device.mapped[page] != mapped);
        device.mapped[page] = mapped;
    }
}

static bool map(void *context, uint64_t address, uint64_t bytes) {
    (void)context;
    if (device.mapped_bytes + bytes > device.capacity) return false;
    set_pages(address, bytes, true);
    device.mapped_bytes += bytes;
    device.mappings++;
    return true;
}

static void unmap(void *context, uint64_t address, uint64_t bytes) {
    (void)context;
    set_pages(address, bytes, false);
    device.mapped_bytes -= bytes;
    device.unmappings++;
}

static bool synchronize(void *context) {
    (void)context;
    device.waits++;
    return true;
}

static nb_pool *new_arena(uint64_t capacity, uint64_t pad_bytes) {
    memset(&device, 0, sizeof device);
    device.capacity = capacity;
    nb_pool_options options = {.policy = NB_POOL_ARENA, .pad_bytes = pad_bytes, .device_bytes = capacity};
    nb_pool_backing backing = {.synchronize = synchronize,
                               .reserve_range = reserve_range,
                               .release_range = release_range,
                               .map = map,
                               .unmap = unmap};
    nb_pool *pool = nb_pool_create(&options, &backing);
    CHECK(pool);
    return pool;
}

static uint64_t take(nb_pool *pool, uint64_t bytes, uint64_t stream) {
    uint64_t address;
    CHECK_EQUAL(nb_pool_malloc(pool, bytes, stream, 0, &address), NB_POOL_OK);
    return address;
}

static void give(nb_pool *pool, uint64_t address) { CHECK_EQUAL(nb_pool_free(pool, address), NB_POOL_OK); }

static void the_pad_costs_a_page_and_sizes_share_pages(void) {
    nb_pool *pool = new_arena(GIB, 32);
    uint64_t large = take(pool, PAGE, 0);
    CHECK_EQUAL(take(pool, 0, 0), large + PAGE + 512);
    CHECK_EQUAL(device.mapped_bytes, 2 * PAGE);
    CHECK_EQUAL(statistics_of(pool).hits, 1);
    nb_pool_destroy(pool);
    CHECK_EQUAL(device.mapped_bytes, 0);
}

static void a_block_goes_beside_the_older_neighbour(void) {
    nb_pool *pool = new_arena(GIB, 0);
    uint64_t below = take(pool, MIB, 0), hole = take(pool, 8 * MIB, 0), above = take(pool, MIB, 0);
    give(pool, hole);
    CHECK_EQUAL(take(pool, MIB, 0), below + MIB);
    CHECK_EQUAL(take(pool, MIB, 0), above - MIB);
    nb_pool_destroy(pool);
}

static void a_stream_gets_anothers_memory_only_after_a_wait(void) {
    nb_pool *pool = new_arena(8 * PAGE, 0);
    uint64_t first = take(pool, 4 * PAGE, 1);
    give(pool, first);
    CHECK(take(pool, 4 * PAGE, 2) != first);
    CHECK_EQUAL(device.mapped_bytes, 8 * PAGE);
    CHECK_EQUAL(take(pool, 4 * PAGE, 1), first);
    give(pool, first);
    CHECK_EQUAL(device.waits + device.unmappings, 0);
    take(pool, 4 * PAGE, 2);
    CHECK_EQUAL(device.waits, 1);
    nb_pool_destroy(pool);
}

static void scattered_holes_serve_one_request_when_memory_runs_out(void) {
    nb_pool *pool = new_arena(8 * PAGE, 0);
    uint64_t addresses[8];
    for (int i = 0; i < 8; i++) addresses[i] = take(pool, PAGE, 0);
    for (int i = 0; i < 8; i += 2) give(pool, addresses[i]);
    take(pool, 4 * PAGE, 0);
    CHECK_EQUAL(statistics_of(pool).pages_unmapped, 4);
    uint64_t address;
    CHECK_EQUAL(nb_pool_malloc(pool, 1, 0, 0, &address), NB_POOL_OUT_OF_MEMORY);
    CHECK_EQUAL(nb_pool_malloc(pool, UINT64_C(1) << 56, 0, 0, &address), NB_POOL_OUT_OF_MEMORY);
    nb_pool_destroy(pool);
}

typedef struct {
    uint64_t address, bytes, stream;
} held;

static void check_live(const nb_pool_block *block, const held *slots) {
    while (slots->address != block->address) slots++;
    CHECK_EQUAL(block->requested_bytes, slots->bytes);
    CHECK_EQUAL(block->bytes, (slots->bytes + 32 + 511) / 512 * 512);
    CHECK_EQUAL(block->stream, slots->stream);
}

/* The listed blocks tile the mapped pages exactly, and the live ones are those that the test holds. */
static void check_books(nb_pool *pool, const held *slots, bool just_emptied) {
    static nb_pool_block blocks[1024];
    size_t count = nb_pool_list_blocks(pool, blocks, 1024);
    CHECK(count <= 1024);
    uint64_t listed = 0, live = 0, largest = 0, end = 0;
    for (const nb_pool_block *block = blocks; block < blocks + count; block++) {
        CHECK(block->address >= end);
        if (block->address == end && block->segment_address != end) CHECK(block->in_use || block[-1].in_use);
        end = block->address + block->bytes;
        for (uint64_t page = block->address / PAGE; page * PAGE < end; page++) CHECK(device.mapped[page]);
        listed += block->bytes;
        live += block->requested_bytes;
        if (block->in_use) {
            check_live(block, slots);
            continue;
        }
        if (block->bytes > largest) largest = block->bytes;
        if (just_emptied) CHECK((block->address + PAGE - 1) / PAGE >= end / PAGE);
    }
    nb_pool_statistics now = statistics_of(pool);
    CHECK_EQUAL(listed, device.mapped_bytes);
    CHECK_EQUAL(now.reserved_bytes, listed);
    CHECK_EQUAL((now.pages_mapped - now.pages_unmapped) * PAGE, listed);
    CHECK_EQUAL(now.page_mappings, device.mappings);
    CHECK_EQUAL(now.largest_idle_bytes, largest);
    CHECK_EQUAL(now.live_bytes, live);
    for (int i = 0; i < SLOTS; i++) live -= slots[i].bytes;
    CHECK_EQUAL(live, 0);
}

static void churn_with_books(uint64_t seed, uint64_t capacity) {
    nb_pool *pool = new_arena(capacity, 32);
    held slots[SLOTS] = {0};
    for (int step = 0; step < 1500; step++) {
        uint64_t waits = device.waits, unmappings = device.unmappings;
        held *slot = &slots[random_below(&seed, SLOTS)];
        bool emptied = !random_below(&seed, 100);
        if (emptied) {
            CHECK_EQUAL(nb_pool_release_idle(pool, true), NB_POOL_OK);
        } else if (slot->address) {
            give(pool, slot->address);
            *slot = (held){0};
        } else {
            slot->bytes = random_below(&seed, UINT64_C(2) << random_below(&seed, 28));
            slot->stream = random_below(&seed, STREAMS);
            nb_pool_status status = nb_pool_malloc(pool, slot->bytes, slot->stream, 0, &slot->address);
            if (status != NB_POOL_OK) {
                CHECK_EQUAL(status, NB_POOL_OUT_OF_MEMORY);
                CHECK(device.mapped_bytes + slot->bytes + 2 * PAGE > capacity);
                *slot = (held){0};
            }
        }
        if (device.waits == waits) CHECK_EQUAL(device.unmappings, unmappings);
        check_books(pool, slots, emptied);
    }
    for (int i = 0; i < SLOTS; i++) {
        if (slots[i].address) give(pool, slots[i].address);
    }
    CHECK_EQUAL(nb_pool_release_idle(pool, false), NB_POOL_OK);
    nb_pool_statistics end = statistics_of(pool);
    CHECK_EQUAL(device.mapped_bytes, 0);
    CHECK_EQUAL(end.segments_released, end.segments_reserved); /* only a range that is one hole goes back */
    CHECK_EQUAL(end.failures > 0, capacity < GIB);
    nb_pool_destroy(pool);
}

static void random_calls_keep_exact_books(void) {
    for (uint64_t seed = 1; seed <= 12; seed++) churn_with_books(seed, seed % 2 ? 8 * GIB : 200 * MIB);
}

static nb_pool *shared_pool;
static _Atomic uint64_t shared_slots[SLOTS];
static atomic_uint next_seed = 1;

static void *churn_in_thread(void *argument) {
    uint64_t seed = next_seed++;
    for (int step = 0; step < 10000; step++) {
        uint64_t address = take(shared_pool, random_below(&seed, 2 * PAGE), random_below(&seed, STREAMS));
        address = atomic_exchange(&shared_slots[random_below(&seed, SLOTS)], address);
        if (address) give(shared_pool, address);
        if (step % 100) continue;
        CHECK_EQUAL(nb_pool_release_idle(shared_pool, true), NB_POOL_OK);
        nb_pool_statistics now = statistics_of(shared_pool);
        CHECK(now.live_bytes <= now.in_use_bytes && now.in_use_bytes <= now.reserved_bytes);
    }
    return argument;
}

static void threads_free_each_others_blocks(void) {
    shared_pool = new_arena(4 * GIB, 32);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, churn_in_thread, NULL) == 0);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < SLOTS; i++) give(shared_pool, shared_slots[i]);
    CHECK_EQUAL(nb_pool_release_idle(shared_pool, false), NB_POOL_OK);
    CHECK_EQUAL(statistics_of(shared_pool).live_bytes + device.mapped_bytes, 0);
    nb_pool_destroy(shared_pool);
}

int main(void) {
    RUN(the_pad_costs_a_page_and_sizes_share_pages);
    RUN(a_block_goes_beside_the_older_neighbour);
    RUN(a_stream_gets_anothers_memory_only_after_a_wait);
    RUN(scattered_holes_serve_one_request_when_memory_runs_out);
    RUN(random_calls_keep_exact_books);
    RUN(threads_free_each_others_blocks);
    return 0;
}
