/* The samples in flight, by sequence number.
 *
 * The issuing thread fills slots in order, and reuses a chunk once all its samples are done. Chunks are not
 * freed while the test lives, and a slot's tag holds its sequence number as well as its state. So a thread
 * with a stale or repeated id reads valid memory, and its compare-and-swap fails. Whoever moves a tag to
 * NB_SLOT_BUSY owns the other fields until it stores the next state. */
#pragma once
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/platform.h"

enum { NB_CHUNK_SLOTS = 1024, NB_FLIGHT_CHUNKS = 1 << 17, NB_SLOT_STATE_BITS = 3 };

typedef enum { NB_SLOT_WAITING = 1, NB_SLOT_TAKING_TOKEN, NB_SLOT_BUSY, NB_SLOT_DONE } nb_slot_state;

typedef struct {
    size_t size;
    unsigned char bytes[];
} nb_token_data;

typedef struct {
    _Atomic uint64_t tag;
    uint32_t index;
    bool wants_data;
    int64_t scheduled_ns;
    int64_t issued_ns;
    int64_t first_token_ns;    /* from scheduled_ns, or -1 */
    nb_token_data *token_data; /* owned; kept for the accuracy log */
} nb_slot;

typedef struct nb_chunk {
    nb_slot slots[NB_CHUNK_SLOTS];
    struct nb_chunk *next_spare;
    struct nb_chunk *next_block; /* in the first chunk of each allocated block */
} nb_chunk;

typedef struct {
    _Atomic(nb_chunk *) *ring;  /* NB_FLIGHT_CHUNKS entries */
    _Atomic uint64_t published; /* slots below it are filled; its release store hands them over */
    /* The issuing thread's own. */
    uint64_t next;
    uint64_t oldest; /* every sample below it is done */
    nb_chunk *filling;
    nb_chunk *spare;
    nb_chunk *blocks;
    uint64_t chunk_count;
} nb_flight;

bool nb_flight_open(nb_flight *flight);
void nb_flight_free(nb_flight *flight);
/* With nothing outstanding: continues from a later sequence number. */
void nb_flight_skip_to(nb_flight *flight, uint64_t sequence);
/* Moves `oldest` up to the first sample that is not done, and returns its slot or NULL. */
nb_slot *nb_flight_oldest(nb_flight *flight);
/* Before timing starts: makes room for this many samples at once. False when memory is out. */
bool nb_flight_reserve(nb_flight *flight, uint64_t samples);
/* False when memory is out or the ring is full. */
bool nb_flight_add_chunk(nb_flight *flight);

static inline uint64_t nb_slot_tag(uint64_t sequence, nb_slot_state state) {
    return sequence << NB_SLOT_STATE_BITS | state;
}

/* The slot that holds, or once held, this sequence number. NULL if it was never issued. */
static inline nb_slot *nb_flight_find(const nb_flight *flight, uint64_t sequence) {
    if (sequence >= atomic_load_explicit(&flight->published, memory_order_acquire)) return NULL;
    nb_chunk *chunk = atomic_load_explicit(&flight->ring[sequence / NB_CHUNK_SLOTS % NB_FLIGHT_CHUNKS],
                                           memory_order_acquire);
    return chunk ? &chunk->slots[sequence % NB_CHUNK_SLOTS] : NULL;
}

static inline bool nb_flight_add(nb_flight *flight, uint32_t index, bool wants_data, int64_t scheduled_ns,
                                 int64_t issued_ns) {
    if (!flight->filling && !nb_flight_add_chunk(flight)) return false;
    nb_slot *slot = &flight->filling->slots[flight->next % NB_CHUNK_SLOTS];
    slot->index = index;
    slot->wants_data = wants_data;
    slot->scheduled_ns = scheduled_ns;
    slot->issued_ns = issued_ns;
    slot->first_token_ns = -1;
    slot->token_data = NULL;
    /* Release: the thread that claims this tag sees the fields above. */
    atomic_store_explicit(&slot->tag, nb_slot_tag(flight->next, NB_SLOT_WAITING), memory_order_release);
    if (++flight->next % NB_CHUNK_SLOTS == 0) flight->filling = NULL;
    return true;
}

/* Takes the next slot's cache miss or page fault now. Its tag is not waiting, so no other thread owns it. */
static inline void nb_flight_touch_next(nb_flight *flight) {
    if (!flight->filling && !nb_flight_add_chunk(flight)) return;
    nb_slot *slot = &flight->filling->slots[flight->next % NB_CHUNK_SLOTS];
    slot->token_data = NULL;
    nb_prefetch_to_write((uintptr_t)slot);
}

static inline void nb_flight_publish(nb_flight *flight) {
    atomic_store_explicit(&flight->published, flight->next, memory_order_release);
}
