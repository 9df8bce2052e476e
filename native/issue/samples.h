/* Which sample comes next: LoadGen's order, made as it is needed and without end. */
#pragma once
#include "issue/api.h"
#include "issue/random.h"

typedef enum {
    NB_PICK_RANDOM,
    NB_PICK_SAME,
    NB_PICK_LISTED,     /* `order` over and over */
    NB_PICK_RESHUFFLED, /* equal issue: `order`, shuffled further for each round */
    NB_PICK_COPIES      /* Offline equal issue: each round shuffles the loaded order afresh */
} nb_pick;

typedef struct {
    const nb_phase_plan *plan;
    nb_pick pick;
    nb_random random;
    nb_random first_round; /* the engine before equal issue's first shuffle, to start its cycle again */
    uint64_t rounds;       /* in that cycle */
    uint64_t round;
    uint32_t *order; /* positions in the loaded set */
    uint32_t order_length;
    uint32_t cursor;
} nb_samples;

/* min_queries is the count before equal issue rounds it up. False when memory is out. */
bool nb_samples_open(nb_samples *samples, const nb_phase_plan *plan, uint64_t min_queries);
void nb_samples_close(nb_samples *samples);
void nb_samples_next_round(nb_samples *samples);

/* The next position in the loaded set. A MultiStream query takes one, and the samples that follow it. */
static inline uint32_t nb_samples_next(nb_samples *samples) {
    if (samples->pick == NB_PICK_RANDOM)
        return nb_random_below(&samples->random, samples->plan->unpadded_length);
    if (samples->pick == NB_PICK_SAME) return samples->plan->same_position;
    if (samples->cursor == samples->order_length) nb_samples_next_round(samples);
    return samples->order[samples->cursor++];
}
