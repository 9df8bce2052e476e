/* One mutex guards everything and is never held across a call to a system. Whoever changes when the next
 * batch is due wakes one sleeper; a taker that leaves samples behind wakes the next. */
#include "queue/queue.h"

#include <stdlib.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"

#define FIRST_CAPACITY 1024
#define AT_ONCE 1 /* long past; a time of 0 would disarm the timer */

typedef struct {
    nb_sample sample;
    int64_t due_ns;
} entry;

struct nb_queue {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t largest_batch;
    int64_t batch_wait_ns;
    entry *ring;
    size_t capacity; /* 0 or a power of two, at least tail - head */
    /* Positions only grow. [head, tail) is queued, and what lies before `flushed` does not wait. */
    uint64_t head, tail, flushed;
    bool is_closed;
    int timer;              /* -1 until an event loop asks for it */
    _Atomic uint64_t epoch; /* written under the lock; it publishes nothing, so reads are relaxed */
};

/* Condition variables and timers cannot wait on the raw clock. Only waits are measured on this one. */
static int64_t monotonic_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * NB_SECOND + now.tv_nsec;
}

static struct timespec to_timespec(int64_t ns) {
    return (struct timespec){.tv_sec = ns / NB_SECOND, .tv_nsec = ns % NB_SECOND};
}

static entry *entry_at(const nb_queue *queue, uint64_t position) {
    return &queue->ring[position & (queue->capacity - 1)];
}

static int64_t next_due(const nb_queue *queue) {
    if (queue->head == queue->tail) return NB_NEVER;
    if (queue->tail - queue->head >= queue->largest_batch || queue->head < queue->flushed) return AT_ONCE;
    return entry_at(queue, queue->head)->due_ns;
}

/* Releases the lock, and tells the takers if the next batch is no longer due at `was_due`. */
static void unlock_and_announce(nb_queue *queue, int64_t was_due) {
    int64_t due = next_due(queue);
    if (due != was_due && queue->timer >= 0) {
        struct itimerspec setting = {.it_value = to_timespec(due == NB_NEVER ? 0 : due)};
        timerfd_settime(queue->timer, TFD_TIMER_ABSTIME, &setting, NULL);
    }
    pthread_mutex_unlock(&queue->lock);
    if (due < was_due) pthread_cond_signal(&queue->changed);
}

nb_queue *nb_queue_create(size_t largest_batch, int64_t batch_wait_ns) {
    nb_queue *queue = calloc(1, sizeof *queue);
    if (!queue) return NULL;
    queue->largest_batch = largest_batch;
    queue->batch_wait_ns = batch_wait_ns;
    queue->timer = -1;
    pthread_mutex_init(&queue->lock, NULL);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&queue->changed, &attributes);
    pthread_condattr_destroy(&attributes);
    return queue;
}

void nb_queue_destroy(nb_queue *queue) {
    if (queue->timer >= 0) close(queue->timer);
    /* Linux keeps nothing for a mutex or condition variable, and destroying one would hang a forked child
     * whose copy still counts the parent's sleepers. */
    free(queue->ring);
    free(queue);
}

static bool make_room(nb_queue *queue, size_t count) {
    size_t needed = queue->tail - queue->head + count;
    if (needed <= queue->capacity) return true;
    size_t capacity = FIRST_CAPACITY;
    while (capacity < needed) capacity *= 2;
    entry *ring = reallocarray(NULL, capacity, sizeof *ring);
    if (!ring) return false;
    for (uint64_t at = queue->head; at < queue->tail; at++) ring[at & (capacity - 1)] = *entry_at(queue, at);
    free(queue->ring);
    queue->ring = ring;
    queue->capacity = capacity;
    return true;
}

bool nb_queue_push(nb_queue *queue, const nb_sample *samples, size_t count) {
    int64_t due = queue->batch_wait_ns ? monotonic_now() + queue->batch_wait_ns : AT_ONCE;
    pthread_mutex_lock(&queue->lock);
    int64_t was_due = next_due(queue);
    bool fits = make_room(queue, count);
    for (size_t i = 0; fits && i < count; i++) *entry_at(queue, queue->tail++) = (entry){samples[i], due};
    unlock_and_announce(queue, was_due);
    return fits;
}

void nb_queue_flush(nb_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    int64_t was_due = next_due(queue);
    queue->flushed = queue->tail;
    unlock_and_announce(queue, was_due);
}

void nb_queue_clear(nb_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    int64_t was_due = next_due(queue);
    queue->head = queue->tail;
    atomic_fetch_add_explicit(&queue->epoch, 1, memory_order_relaxed);
    unlock_and_announce(queue, was_due);
}

uint64_t nb_queue_epoch(const nb_queue *queue) {
    return atomic_load_explicit(&queue->epoch, memory_order_relaxed);
}

void nb_queue_close(nb_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    queue->is_closed = true;
    pthread_mutex_unlock(&queue->lock);
    nb_queue_clear(queue);
    pthread_cond_broadcast(&queue->changed);
}

static bool has_come(int64_t due) { return due == AT_ONCE || (due != NB_NEVER && due <= monotonic_now()); }

static void take_and_unlock(nb_queue *queue, nb_queue_batch *batch) {
    int64_t was_due = next_due(queue);
    batch->epoch = nb_queue_epoch(queue);
    batch->count = 0;
    while (batch->count < queue->largest_batch && queue->head < queue->tail)
        batch->samples[batch->count++] = entry_at(queue, queue->head++)->sample;
    bool has_more = queue->head < queue->tail;
    unlock_and_announce(queue, was_due);
    if (has_more) pthread_cond_signal(&queue->changed);
}

bool nb_queue_take(nb_queue *queue, nb_queue_batch *batch) {
    pthread_mutex_lock(&queue->lock);
    while (!queue->is_closed) {
        int64_t due = next_due(queue);
        if (has_come(due)) {
            take_and_unlock(queue, batch);
            return true;
        }
        struct timespec until = to_timespec(due);
        if (due == NB_NEVER) {
            pthread_cond_wait(&queue->changed, &queue->lock);
        } else {
            pthread_cond_timedwait(&queue->changed, &queue->lock, &until);
        }
    }
    pthread_mutex_unlock(&queue->lock);
    return false;
}

bool nb_queue_try_take(nb_queue *queue, nb_queue_batch *batch) {
    pthread_mutex_lock(&queue->lock);
    if (queue->is_closed || !has_come(next_due(queue))) {
        pthread_mutex_unlock(&queue->lock);
        return false;
    }
    take_and_unlock(queue, batch);
    return true;
}

int nb_queue_descriptor(nb_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    if (queue->timer < 0) queue->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    int timer = queue->timer;
    unlock_and_announce(queue, NB_NEVER);
    return timer;
}
