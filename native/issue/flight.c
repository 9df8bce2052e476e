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
    while (flight->blocks) {
        nb_chunk *chunk = flight->blocks;
        flight->blocks = chunk->next_block;
        free(chunk);
    }
    free(flight->ring);
}

nb_slot *nb_flight_oldest(nb_flight *flight) {
    while (flight->oldest < flight->next) {
        nb_chunk *chunk = chunk_of(flight, flight->oldest);
        uint64_t first = flight->oldest / NB_CHUNK_SLOTS * NB_CHUNK_SLOTS;
        uint64_t end = flight->next - first < NB_CHUNK_SLOTS ? flight->next : first + NB_CHUNK_SLOTS;
        for (uint64_t sequence = flight->oldest; sequence < end; sequence++) {
            nb_slot *slot = &chunk->slots[sequence - first];
            /* Acquire: the completing thread has finished with the slot, so it can be filled again. */
            if (atomic_load_explicit(&slot->tag, memory_order_acquire) !=
                nb_slot_tag(sequence, NB_SLOT_DONE)) {
                flight->oldest = sequence;
                return slot;
            }
        }
        flight->oldest = end;
        if (end % NB_CHUNK_SLOTS == 0) retire(flight, chunk);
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

static bool allocate(nb_flight *flight, uint64_t chunks) {
    nb_chunk *block = nb_allocate_dense(chunks * sizeof(*block));
    if (!block) return false;
    block->next_block = flight->blocks;
    flight->blocks = block;
    flight->chunk_count += chunks;
    while (chunks > 0) retire(flight, &block[--chunks]);
    return true;
}

bool nb_flight_reserve(nb_flight *flight, uint64_t samples) {
    uint64_t chunks = samples / NB_CHUNK_SLOTS + 2; /* they may start and end in the middle of one */
    return chunks <= flight->chunk_count || allocate(flight, chunks - flight->chunk_count);
}

bool nb_flight_add_chunk(nb_flight *flight) {
    nb_flight_oldest(flight);
    if (flight->next / NB_CHUNK_SLOTS - flight->oldest / NB_CHUNK_SLOTS >= NB_FLIGHT_CHUNKS) return false;
    if (!flight->spare && !allocate(flight, 1)) return false;
    nb_chunk *chunk = flight->spare;
    flight->spare = chunk->next_spare;
    /* Release: a thread with a stale id that lands here sees initialised tags. */
    atomic_store_explicit(ring_entry(flight, flight->next), chunk, memory_order_release);
    flight->filling = chunk;
    return true;
}
