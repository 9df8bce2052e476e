#include "pool/live_table.h"

#include <stdlib.h>

#define FIRST_BITS 10

static size_t bucket_count(const nb_live_table *table) { return (size_t)1 << table->bits; }

static bool make_buckets(nb_live_table *table) {
    table->buckets = (nb_block **)calloc(bucket_count(table), sizeof(nb_block *));
    return table->buckets != NULL;
}

bool nb_live_init(nb_live_table *table) {
    *table = (nb_live_table){.bits = FIRST_BITS};
    return make_buckets(table);
}

void nb_live_destroy(nb_live_table *table) { free((void *)table->buckets); }

void nb_live_clear(nb_live_table *table) {
    for (size_t i = 0; i < bucket_count(table); i++) table->buckets[i] = NULL;
    table->count = 0;
}

void nb_live_grow(nb_live_table *table) {
    nb_live_table larger = {.bits = table->bits + 1, .count = table->count};
    if (!make_buckets(&larger)) return;
    for (size_t i = 0; i < bucket_count(table); i++) {
        for (nb_block *block = table->buckets[i], *next; block; block = next) {
            next = block->next_live;
            nb_live_link(&larger, block);
        }
    }
    nb_live_destroy(table);
    *table = larger;
}
