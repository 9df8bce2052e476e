/* A bit for each page of an address range, set while the page is mapped. With it, a policy can place blocks
 * by address alone, and an idle block may cover pages of both kinds. */
#pragma once
#include "pool/policy.h"

/* The smallest page that Ascend and CUDA devices map. */
#define NB_PAGE (2 * NB_MIB)

/* Addresses from `start` up to `end`. */
typedef struct {
    uint64_t start, end;
} nb_extent;

/* Gives a new range its page map, which is freed with the range. False without host memory. */
bool nb_page_map_attach(nb_segment *range);

/* Maps the missing pages that the extent touches. If the backing refuses, those mapped so far stay. */
nb_pool_status nb_page_map_fill(nb_pool *pool, nb_segment *range, nb_extent extent);

/* Unmaps the pages that lie wholly inside the extent. */
void nb_page_map_drain(nb_pool *pool, nb_segment *range, nb_extent extent);

/* The first run of mapped addresses in the extent. It is empty if there is none. */
nb_extent nb_page_map_next_run(const nb_segment *range, nb_extent extent);

/* The usual case, in a few instructions. It may say false of pages that are mapped, never the reverse. */
static inline bool nb_page_map_surely_covers(const nb_segment *range, uint64_t end) {
    return end <= range->mapped_up_to;
}
