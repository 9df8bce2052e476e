#include "pool/idle_set.h"

#include <stddef.h>

#define STEP_BITS 3
#define STEPS (1U << STEP_BITS)
#define WORDS (NB_SIZE_CLASSES / 64)

static unsigned highest_bit(uint64_t word) { return 63U - (unsigned)__builtin_clzll(word); }

/* Like a floating-point number: an exponent, then the leading bits. It never falls as `bytes` rises. */
static unsigned class_of(uint64_t bytes) {
    unsigned shift = highest_bit(bytes | STEPS) - STEP_BITS;
    return shift * STEPS + (unsigned)(bytes >> shift);
}

static uint64_t bit_of(unsigned size_class) { return UINT64_C(1) << (size_class % 64); }

static bool precedes(const nb_block *block, uint64_t bytes, uint64_t address) {
    return block->bytes < bytes || (block->bytes == bytes && block->address < address);
}

static nb_block **child_towards(nb_block *node, const nb_block *block) {
    return precedes(node, block->bytes, block->address) ? &node->right : &node->left;
}

void nb_idle_insert(nb_idle_set *set, nb_block *block) {
    unsigned size_class = class_of(block->bytes);
    set->occupied[size_class / 64] |= bit_of(size_class);
    nb_block **link = &set->roots[size_class];
    while (*link && (*link)->priority > block->priority) link = child_towards(*link, block);

    /* The block takes this subtree's place, and the subtree is split between its two sides. */
    nb_block *node = *link;
    nb_block **left = &block->left;
    nb_block **right = &block->right;
    *link = block;
    while (node) {
        if (precedes(node, block->bytes, block->address)) {
            *left = node;
            left = &node->right;
            node = node->right;
        } else {
            *right = node;
            right = &node->left;
            node = node->left;
        }
    }
    *left = *right = NULL;
}

void nb_idle_remove(nb_idle_set *set, nb_block *block) {
    unsigned size_class = class_of(block->bytes);
    nb_block **link = &set->roots[size_class];
    while (*link != block) link = child_towards(*link, block);

    /* Its two sides are joined in its place, the higher priority on top. */
    nb_block *left = block->left;
    nb_block *right = block->right;
    while (left && right) {
        if (left->priority > right->priority) {
            *link = left;
            link = &left->right;
            left = left->right;
        } else {
            *link = right;
            link = &right->left;
            right = right->left;
        }
    }
    *link = left ? left : right;
    if (!set->roots[size_class]) set->occupied[size_class / 64] &= ~bit_of(size_class);
}

static nb_block *first_above_class(const nb_idle_set *set, unsigned size_class) {
    unsigned word = size_class / 64;
    uint64_t classes = set->occupied[word] & (~UINT64_C(1) << (size_class % 64));
    while (!classes) {
        if (++word == WORDS) return NULL;
        classes = set->occupied[word];
    }
    nb_block *node = set->roots[word * 64 + (unsigned)__builtin_ctzll(classes)];
    while (node->left) node = node->left;
    return node;
}

nb_block *nb_idle_find(const nb_idle_set *set, uint64_t bytes, uint64_t address) {
    unsigned size_class = class_of(bytes);
    nb_block *found = NULL;
    for (nb_block *node = set->roots[size_class]; node;) {
        if (precedes(node, bytes, address)) {
            node = node->right;
        } else {
            found = node;
            node = node->left;
        }
    }
    return found ? found : first_above_class(set, size_class);
}

nb_block *nb_idle_largest(const nb_idle_set *set) {
    for (unsigned word = WORDS; word-- > 0;) {
        if (!set->occupied[word]) continue;
        nb_block *node = set->roots[word * 64 + highest_bit(set->occupied[word])];
        while (node->right) node = node->right;
        return node;
    }
    return NULL;
}
