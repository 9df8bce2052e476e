/* How the issuing thread waits, on either clock, and what it looks after meanwhile. */
#pragma once
#include "issue/test.h"

typedef struct {
    nb_test *test;
    int64_t stall_limit_ns; /* give up a wait for completions after this long without one; 0 is never */
    int64_t next_check_ns;
    int64_t next_event_ns; /* virtual clock: when the system next has something to do */
    int64_t spin_ns;       /* how long before a deadline sleeping gives way to spinning */
    uint64_t oldest;       /* the oldest outstanding sample at the last check, and since when it has been */
    int64_t oldest_since_ns;
} nb_waiter;

void nb_waiter_open(nb_waiter *waiter, nb_test *test, int64_t stall_limit_ns);

/* Checks for signals, timeouts and a failed log. */
void nb_keep_house(nb_waiter *waiter, int64_t now);

/* Both waits issue the follow-ups that fall due meanwhile.
 * This one returns the time, and leaves the last of the wait to nb_spin: the caller's own code and data are
 * then warm at the deadline. On the virtual clock nothing is left, unless the test is stopping. */
int64_t nb_approach(nb_waiter *waiter, int64_t deadline_ns);

/* Returns once nb_under_way is at most `allowed`, or the test is stopping. */
void nb_wait_for_outstanding(nb_waiter *waiter, uint64_t allowed);

/* On the real clock. No pause instruction: under a hypervisor a run of them can give the core away. */
static inline int64_t nb_spin(int64_t now, int64_t until_ns) {
    while (now < until_ns) now = nb_real_now();
    return now;
}

/* The whole wait. Returns the time, which is at or past the deadline unless the test is stopping. */
static inline int64_t nb_wait_until(nb_waiter *waiter, int64_t deadline_ns) {
    int64_t now = nb_approach(waiter, deadline_ns);
    return nb_is_stopping(waiter->test) ? now : nb_spin(now, deadline_ns);
}

static inline uint64_t nb_outstanding(const nb_test *test) {
    return atomic_load_explicit(&test->issued, memory_order_relaxed) - nb_completed(test);
}

/* What a loop has started that is not over: samples, or whole conversations. */
static inline uint64_t nb_under_way(nb_test *test) {
    return test->follow_ups ? nb_open_conversations(test) : nb_outstanding(test);
}

static inline void nb_keep_house_if_due(nb_waiter *waiter, int64_t now) {
    if (now >= waiter->next_check_ns) nb_keep_house(waiter, now);
}

static inline void nb_release_system(const nb_test *test) {
    if (test->system.release) test->system.release(test->system.self);
}

static inline void nb_step_system(nb_waiter *waiter) {
    const nb_system *system = &waiter->test->system;
    if (waiter->test->clock->is_virtual && system->step) waiter->next_event_ns = system->step(system->self);
}
