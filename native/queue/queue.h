/* A first-in, first-out queue that hands samples to workers in batches. Any thread may call anything.
 * A batch is due when it is full, its oldest sample has waited long enough, or it was flushed. */
#pragma once
#include "issue/system.h"

typedef struct nb_queue nb_queue;

typedef struct {
    nb_sample *samples; /* the taker's own, with room for the largest batch */
    size_t count;
    uint64_t epoch; /* nb_queue_epoch() when it was taken */
} nb_queue_batch;

/* largest_batch is at least 1. Returns NULL and sets errno on failure. */
nb_queue *nb_queue_create(size_t largest_batch, int64_t batch_wait_ns);
/* No thread may still be inside a call. */
void nb_queue_destroy(nb_queue *queue);

/* False when memory ran out; then nothing was added. */
bool nb_queue_push(nb_queue *queue, const nb_sample *samples, size_t count);
/* What is queued now waits no longer. Later samples wait as usual. */
void nb_queue_flush(nb_queue *queue);
/* Drops what is queued and starts a new epoch, by which workers know that their batch is abandoned. */
void nb_queue_clear(nb_queue *queue);
uint64_t nb_queue_epoch(const nb_queue *queue);
/* Clears the queue and makes every nb_queue_take, now and later, return false. */
void nb_queue_close(nb_queue *queue);

/* Sleeps until a batch is due. */
bool nb_queue_take(nb_queue *queue, nb_queue_batch *batch);

/* For an event loop: a descriptor, owned by the queue, that is readable while a batch is due.
 * Never read it; call nb_queue_try_take. Returns -1 and sets errno on failure. */
int nb_queue_descriptor(nb_queue *queue);
bool nb_queue_try_take(nb_queue *queue, nb_queue_batch *batch);
