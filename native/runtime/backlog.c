#include "runtime/backlog.h"

#include <stdlib.h>
#include <string.h>

#define FIRST_CAPACITY 4096

static void lock(nb_backlog *backlog) {
    if (backlog->is_shared) pthread_mutex_lock(&backlog->lock);
}

static void unlock(nb_backlog *backlog) {
    if (backlog->is_shared) pthread_mutex_unlock(&backlog->lock);
}

static nb_waiting_sample *at(const nb_backlog *backlog, size_t position) {
    return &backlog->ring[(backlog->oldest + position) & (backlog->capacity - 1)];
}

/* Relaxed: the lock orders the samples themselves. */
static void set_count(nb_backlog *backlog, size_t count) {
    atomic_store_explicit(&backlog->count, count, memory_order_relaxed);
}

bool nb_backlog_init(nb_backlog *backlog, size_t batch, int64_t batch_wait_ns, bool is_shared) {
    *backlog = (nb_backlog){.batch = batch, .batch_wait_ns = batch_wait_ns, .is_shared = is_shared};
    pthread_mutex_init(&backlog->lock, NULL);
    backlog->capacity = FIRST_CAPACITY;
    backlog->ring = calloc(backlog->capacity, sizeof *backlog->ring);
    return backlog->ring != NULL;
}

static bool grow(nb_backlog *backlog, size_t needed) {
    size_t capacity = 2 * backlog->capacity;
    while (capacity < needed) capacity *= 2;
    nb_waiting_sample *ring = realloc(backlog->ring, capacity * sizeof *ring);
    if (!ring) return false;
    /* Samples that had wrapped round to the front now follow the others. */
    size_t end = backlog->oldest + nb_backlog_count(backlog);
    if (end > backlog->capacity)
        memcpy(ring + backlog->capacity, ring, (end - backlog->capacity) * sizeof *ring);
    backlog->ring = ring;
    backlog->capacity = capacity;
    return true;
}

bool nb_backlog_push(nb_backlog *backlog, const nb_sample *samples, size_t count, int64_t now) {
    lock(backlog);
    size_t waiting = nb_backlog_count(backlog);
    bool fits = waiting + count <= backlog->capacity || grow(backlog, waiting + count);
    if (fits) {
        for (size_t i = 0; i < count; i++) *at(backlog, waiting + i) = (nb_waiting_sample){samples[i], now};
        set_count(backlog, waiting + count);
        backlog->is_flushed = false;
    }
    unlock(backlog);
    return fits;
}

void nb_backlog_flush(nb_backlog *backlog) {
    lock(backlog);
    backlog->is_flushed = true;
    unlock(backlog);
}

static size_t ready_count(const nb_backlog *backlog, bool may_be_short, int64_t now, int64_t *ready_ns) {
    size_t waiting = nb_backlog_count(backlog);
    if (waiting >= backlog->batch) return backlog->batch;
    if (waiting == 0 || !may_be_short) return 0;
    int64_t deadline;
    if (__builtin_add_overflow(at(backlog, 0)->arrived_ns, backlog->batch_wait_ns, &deadline))
        deadline = NB_NEVER;
    if (backlog->is_flushed || deadline <= now) return waiting;
    *ready_ns = deadline;
    return 0;
}

size_t nb_backlog_take(nb_backlog *backlog, nb_sample *batch, bool may_be_short, int64_t now,
                       int64_t *ready_ns) {
    lock(backlog);
    size_t count = ready_count(backlog, may_be_short, now, ready_ns);
    for (size_t i = 0; i < count; i++) batch[i] = at(backlog, i)->sample;
    size_t left = nb_backlog_count(backlog) - count;
    /* Starting over keeps a short queue within a few cache lines. */
    backlog->oldest = left ? (backlog->oldest + count) & (backlog->capacity - 1) : 0;
    set_count(backlog, left);
    unlock(backlog);
    return count;
}

void nb_backlog_clear(nb_backlog *backlog) {
    lock(backlog);
    set_count(backlog, 0);
    unlock(backlog);
}

void nb_backlog_destroy(nb_backlog *backlog) {
    pthread_mutex_destroy(&backlog->lock);
    free(backlog->ring);
}
