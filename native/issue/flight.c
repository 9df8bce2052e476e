#include "issue/flight.h"

#include <stdlib.h>

static _Atomic(nb_chunk *) *ring_entry(const nb_flight *flight, uint64_t sequence) {
    return &flight->ring[sequence / NB_CHUNK_SLOTS % NB_FLIGHT_CHUNKS];
}

static nb_chunk *chunk_of(const nb_flight *flight, uint64_t sequence) {
    return atomic_load_explicit(ring_entry(flight, sequence),
                                memory_order_relaxed); /* this thread stored it */
}

static void retire(nb_flight *flight, nb_chunk *chunk) {
    chunk->next_spare = flight->spare;
    flight->spare = chunk;
}

bool nb_flight_open(nb_flight *flight) {
    flight->ring = calloc(NB_FLIGHT_CHUNKS, sizeof(*flight->ring));
    return flight->ring != NULL;
}

void nb_flight_free(nb_flight *flight) {
    while (flight->allocated) {
        nb_chunk *chunk = flight->allocated;
        flight->allocated = chunk->next_allocated;
        free(chunk);
    }
    free(flight->ring);
}

nb_slot *nb_flight_oldest(nb_flight *flight) {
    while (flight->oldest < flight->next) {
        nb_chunk *chunk = chunk_of(flight, flight->oldest);
        nb_slot *slot = &chunk->slots[flight->oldest % NB_CHUNK_SLOTS];
        /* Acquire: the completing thread has finished with the slot, so it can be filled again. */
        uint64_t tag = atomic_load_explicit(&slot->tag, memory_order_acquire);
        if (tag != nb_slot_tag(flight->oldest, NB_SLOT_DONE)) return slot;
        if (++flight->oldest % NB_CHUNK_SLOTS == 0) retire(flight, chunk);
    }
    return NULL;
}

void nb_flight_skip_to(nb_flight *flight, uint64_t sequence) {
    if (sequence == flight->next) return;
    nb_flight_oldest(flight);
    if (flight->filling) retire(flight, flight->filling);
    flight->filling = NULL;
    flight->oldest = flight->next = sequence;
}

bool nb_flight_add_chunk(nb_flight *flight) {
    nb_flight_oldest(flight);
    if (flight->next / NB_CHUNK_SLOTS - flight->oldest / NB_CHUNK_SLOTS >= NB_FLIGHT_CHUNKS) return false;
    nb_chunk *chunk = flight->spare;
    if (chunk) {
        flight->spare = chunk->next_spare;
    } else {
        chunk = calloc(1, sizeof(*chunk));
        if (!chunk) return false;
        chunk->next_allocated = flight->allocated;
        flight->allocated = chunk;
    }
    /* Release: a thread with a stale id that lands here sees initialised tags. */
    atomic_store_explicit(ring_entry(flight, flight->next), chunk, memory_order_release);
    flight->filling = chunk;
    return true;
}
