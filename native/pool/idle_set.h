/* Idle blocks in order of size, then address.
 *
 * Sizes fall into classes, eight for each power of two, and a bitmap finds the next class that has a block.
 * Each class is a treap. Most hold a block or two, so a call usually takes constant time; when many blocks
 * share a class, it takes logarithmic time. */
#pragma once
#include "pool/block.h"

#define NB_SIZE_CLASSES 512

/* All zeros is an empty set. */
struct nb_idle_set {
    uint64_t occupied[NB_SIZE_CLASSES / 64]; /* a bit is set exactly when that root is not NULL */
    nb_block *roots[NB_SIZE_CLASSES];
};

void nb_idle_insert(nb_idle_set *set, nb_block *block);

/* `block` must be in the set. */
void nb_idle_remove(nb_idle_set *set, nb_block *block);

/* The first block at or after (bytes, address), or NULL. With address 0 that is the best fit. */
nb_block *nb_idle_find(const nb_idle_set *set, uint64_t bytes, uint64_t address);

/* The last block, or NULL. */
nb_block *nb_idle_largest(const nb_idle_set *set);
