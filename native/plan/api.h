/* Chooses offsets for blocks whose lifetimes are known, so that blocks alive together never overlap.
 * Nothing is shared between calls, and equal arguments give equal offsets on any machine. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* Time is cut into sections. A block is alive from section `first` up to, but not in, section `end`. */
typedef struct {
    uint32_t first, end; /* first < end <= sections */
    uint64_t bytes;      /* above 0; the sum over all blocks is under 2^63 */
} nb_plan_block;

typedef struct {
    const nb_plan_block *blocks; /* in order of `first` */
    uint32_t count, sections;    /* both above 0 and under 2^30 */
} nb_plan_problem;

/* Each function below returns the peak of its plan, or 0 without host memory. Offsets are sums of sizes. */

/* One greedy pass. Blocks with a lower rank are laid first; `ranks` is a permutation of 0 .. count - 1. */
uint64_t nb_plan_skyline(const nb_plan_problem *problem, const uint32_t *ranks, uint64_t *offsets);
