#include <poll.h>

#include "base/clock.h"
#include "check.h"
#include "queue/queue.h"

#define LARGEST 4
#define AN_HOUR (3600 * NB_SECOND)

static void push_range(nb_queue *queue, uint64_t first, uint64_t end) {
    for (uint64_t id = first; id < end; id++) CHECK(nb_queue_push(queue, &(nb_sample){id, id % 7}, 1));
}

static bool is_readable(int descriptor, int timeout_ms) {
    return poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, timeout_ms) == 1;
}

static void a_short_batch_waits_until_it_is_flushed(void) {
    nb_queue *queue = nb_queue_create(LARGEST, AN_HOUR);
    nb_queue_batch batch = {.samples = (nb_sample[LARGEST]){{0}}};
    int descriptor = nb_queue_descriptor(queue);
    push_range(queue, 0, 6);
    CHECK(is_readable(descriptor, 10000) && nb_queue_try_take(queue, &batch));
    CHECK_EQUAL(batch.count, 4);
    CHECK(!is_readable(descriptor, 0) && !nb_queue_try_take(queue, &batch));
    nb_queue_flush(queue);
    CHECK(is_readable(descriptor, 10000) && nb_queue_try_take(queue, &batch));
    CHECK_EQUAL(batch.count, 2);
    CHECK_EQUAL(batch.samples[0].id, 4);
    push_range(queue, 6, 7);
    CHECK(!nb_queue_try_take(queue, &batch));
    nb_queue_destroy(queue);
}

static void a_short_batch_goes_after_its_wait(void) {
    nb_queue *queue = nb_queue_create(LARGEST, 5 * NB_MILLISECOND);
    nb_queue_batch batch = {.samples = (nb_sample[LARGEST]){{0}}};
    int64_t start = nb_real_now();
    push_range(queue, 0, 1);
    CHECK(nb_queue_take(queue, &batch));
    CHECK(nb_real_now() - start > 4 * NB_MILLISECOND);
    CHECK_EQUAL(batch.count, 1);
    nb_queue_destroy(queue);
}

static void order_survives_growth_of_a_wrapped_ring(void) {
    nb_queue *queue = nb_queue_create(1, 0);
    nb_queue_batch batch = {.samples = &(nb_sample){0}};
    push_range(queue, 0, 1000);
    for (uint64_t id = 0; id < 5000; id++) {
        if (id == 900) push_range(queue, 1000, 5000);
        CHECK(nb_queue_try_take(queue, &batch));
        CHECK_EQUAL(batch.samples[0].id, id);
    }
    push_range(queue, 0, 3);
    nb_queue_clear(queue);
    CHECK(batch.epoch != nb_queue_epoch(queue));
    CHECK(!nb_queue_try_take(queue, &batch));
    nb_queue_destroy(queue);
}

enum { WORKERS = 6, SAMPLES = 50001 };
static _Atomic int times_taken[SAMPLES];
static _Atomic uint32_t taken;

static void *work(void *queue) {
    nb_queue_batch batch = {.samples = (nb_sample[LARGEST]){{0}}};
    while (nb_queue_take(queue, &batch)) {
        for (size_t i = 0; i < batch.count; i++) {
            CHECK_EQUAL(batch.samples[i].id, batch.samples[0].id + i);
            times_taken[batch.samples[i].id]++;
            taken++;
        }
    }
    return NULL;
}

static void workers_take_each_sample_once(void) {
    nb_queue *queue = nb_queue_create(LARGEST, AN_HOUR);
    pthread_t threads[WORKERS];
    for (int i = 0; i < WORKERS; i++) CHECK_EQUAL(nb_thread_start(&threads[i], "worker", work, queue), 0);
    push_range(queue, 0, SAMPLES);
    nb_queue_flush(queue);
    int64_t deadline = nb_real_now() + 60 * NB_SECOND;
    while (taken < SAMPLES && nb_real_now() < deadline) nb_futex_wait(&taken, taken, NB_MILLISECOND);
    nb_queue_close(queue);
    for (int i = 0; i < WORKERS; i++) pthread_join(threads[i], NULL);
    for (int id = 0; id < SAMPLES; id++) CHECK_EQUAL(times_taken[id], 1);
    nb_queue_destroy(queue);
}

int main(void) {
    RUN(a_short_batch_waits_until_it_is_flushed);
    RUN(a_short_batch_goes_after_its_wait);
    RUN(order_survives_growth_of_a_wrapped_ring);
    RUN(workers_take_each_sample_once);
    return 0;
}
