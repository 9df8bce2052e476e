/* The IO thread's side of the protocol in threads.h: swapping buffers and handing their records on. */
#pragma once
#include "log/outputs.h"

typedef struct {
    uint32_t session;
    nb_outputs *outputs;
    uint64_t records;
    uint64_t swap_retries;   /* the thread was mid-record at the first try */
    uint64_t swaps_deferred; /* and still was at the last */
    uint64_t swaps_deferred_again;
    bool served_unslotted; /* more threads logged at once than there are slots */
} nb_collector;

/* Drains the threads that have asked for it. Returns false if one stayed mid-record and must be retried. */
bool nb_collect(nb_collector *collector);

/* Drains everything committed before the call, waiting about two seconds for threads that are mid-record.
 * Returns false if one still is. With `is_last`, it also gives the buffers' pages back. */
bool nb_collect_all(nb_collector *collector, bool is_last);

/* In a forked child, where the other threads do not exist. */
void nb_forget_all_threads(void);
