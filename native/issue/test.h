/* The state of a running test, shared by the files of this folder.
 *
 * Three kinds of thread touch it. The issuing thread runs the phases. Completing threads are the system's,
 * and may be the issuing thread too. One watching thread looks out for a call that never returns. */
#pragma once
#include <pthread.h>

#include "base/clock.h"
#include "issue/api.h"
#include "issue/flight.h"
#include "issue/follow_ups.h"
#include "issue/random.h"
#include "issue/system.h"

enum { NB_FAULT_TEXT = 1024 };

typedef struct {
    _Atomic uint64_t count;
    _Atomic bool written; /* its release store hands `first` over */
    char first[NB_FAULT_TEXT];
} nb_fault_tally;

typedef struct {
    _Atomic uint64_t count; /* failed samples included */
    _Atomic int64_t latest_ns;
} nb_completions;

typedef struct nb_gate nb_gate;

/* Hears of each answer, on the thread that gives it and while that thread owns the slot. A sample that failed
 * has no `response`, and a `reason`. `more_follow` is set on all but the last of one call's answers. */
typedef struct {
    void *self;
    void (*hear)(void *self, uint64_t sequence, const nb_slot *slot, int64_t now, const nb_response *response,
                 const char *reason, bool more_follow);
} nb_listener;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): each writer has cache lines of its own */
struct nb_test {
    /* Constant once the test is open. */
    nb_system system;
    nb_clock *clock;
    nb_test_options options;
    uint32_t session; /* the log's, or 0 */
    uint64_t first_id;
    nb_gate *gate;
    nb_follow_ups *follow_ups; /* NULL without conversations */
    nb_listener listener;      /* optional, and set before the first sample is published */

    /* Written between phases. Atomic and relaxed, since a thread with a bad id may read them at any time. */
    _Atomic uint64_t phase_first_sample;
    _Atomic uint64_t phase_first_query;
    _Atomic uint64_t phase_samples_per_query;
    _Atomic int64_t phase_start_ns;
    _Atomic bool phase_is_offline;

    /* Written by the issuing thread alone. It counts its own completions apart, with no locked instruction.
     */
    _Alignas(NB_CACHE_LINE) nb_flight flight;
    nb_completions own;
    _Atomic uint64_t issued;
    _Atomic uint64_t calls; /* odd while inside the system; release, for a watcher that closes the test */
    _Atomic int64_t checked_at_ns;      /* the clock at the last housekeeping, for progress */
    _Atomic int64_t wants_gil_since_ns; /* while it waits to run signal handlers, or else 0 */
    uint64_t next_sample;               /* where the next phase starts */
    uint64_t next_query;
    nb_random accuracy_random;
    uint64_t accuracy_draws;
    bool in_phase;
    nb_scenario scenario; /* of that phase */
    nb_phase_report report;
    uint64_t completed_before_phase;
    uint64_t failed_before_phase;

    /* Written by any thread. */
    _Alignas(NB_CACHE_LINE) nb_completions others;
    _Atomic uint64_t failed;
    _Atomic uint64_t
        awaited; /* the value of others.count that the issuing thread sleeps for, or UINT64_MAX */
    _Alignas(NB_CACHE_LINE) _Atomic nb_stop stop; /* the first reason to give up wins */
    _Atomic uint32_t closed;                      /* the watcher sleeps on it */
    pthread_mutex_t closing;
    nb_fault_tally faults[NB_FAULT_KINDS];

    /* The watching thread's own. */
    uint64_t watched_call;
    uint64_t watched_completions;
    int64_t call_since_ns;
    int64_t ignored_since_ns;
};

/* The test whose phase this thread is issuing, or NULL. */
extern NB_THREAD_LOCAL nb_test *nb_issuing_test;

/* Bumped, and woken, whenever a sleeping issuing thread should look again. */
extern _Atomic uint32_t nb_issuer_bell;
extern _Atomic int nb_pending_signal;
void nb_wake_issuer(void);

nb_test *nb_enter_gate(void);
void nb_leave_gate(nb_gate *gate);

/* The running test, kept from being freed until nb_leave_test. NULL, and nothing to leave, if none runs.
 * The issuing thread is the one that frees the test, so it needs no gate. */
static inline nb_test *nb_enter_test(void) {
    nb_test *test = nb_issuing_test;
    if (!test) return nb_enter_gate();
    return atomic_load_explicit(&test->closed, memory_order_relaxed) ? NULL : test;
}

static inline void nb_leave_test(nb_test *test) {
    if (test != nb_issuing_test) nb_leave_gate(test->gate);
}

void nb_report_fault(nb_test *test, nb_fault fault, const char *format, ...) NB_PRINTF(3, 4);
/* The number that the trace gives this sample's query. */
unsigned long long nb_query_of(const nb_test *test, uint64_t sequence);
/* Logs each outstanding sample as unfinished. */
void nb_give_up_outstanding(nb_test *test);
/* Fills in the rest of test->report. */
void nb_end_phase(nb_test *test);

/* Acquire on others.count: the records and times of the samples that it counts are visible. */
static inline uint64_t nb_completed(const nb_test *test) {
    return atomic_load_explicit(&test->own.count, memory_order_relaxed) +
           atomic_load_explicit(&test->others.count, memory_order_acquire);
}

static inline int64_t nb_latest_completion_ns(const nb_test *test) {
    int64_t own = atomic_load_explicit(&test->own.latest_ns, memory_order_relaxed);
    int64_t others = atomic_load_explicit(&test->others.latest_ns, memory_order_relaxed);
    return own > others ? own : others;
}

static inline bool nb_is_stopping(const nb_test *test) {
    return atomic_load_explicit(&test->stop, memory_order_relaxed) != NB_STOP_FINISHED;
}

/* With a lead, what falls due in one millisecond is handed over in one waking. */
static inline int64_t nb_hand_over_time(const nb_test *test, int64_t due_ns) {
    int64_t lead_ns = test->system.lead_ns;
    return lead_ns && due_ns != NB_NEVER ? (due_ns - lead_ns) / NB_MILLISECOND * NB_MILLISECOND : due_ns;
}

/* Adds to a counter that only this thread writes. */
static inline void nb_count_own(_Atomic uint64_t *counter, uint64_t amount) {
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount,
                          memory_order_release);
}
