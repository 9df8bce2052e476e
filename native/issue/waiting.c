#include "issue/waiting.h"

#include "log/log.h"

static const int64_t CHECK_INTERVAL_NS = 10 * NB_MILLISECOND;
static const int64_t LONGEST_SLEEP_NS = 50 * NB_MILLISECOND;
/* About what a futex wake-up costs, so a fast answer is not waited for any longer than it took. */
static const int64_t COMPLETION_SPIN_NS = 30 * NB_MICROSECOND;

/* The spin follows how late this machine wakes sleepers. It rises 64 times faster than it falls, so about one
 * sleep in 65 overruns it. The upper bound keeps 1,000 QPS under a quarter of a core. */
static const int64_t SHORTEST_SPIN_NS = 20 * NB_MICROSECOND;
static const int64_t LONGEST_SPIN_NS = 220 * NB_MICROSECOND;
static const int64_t SPIN_RISE_NS = 16 * NB_MICROSECOND;
static const int64_t SPIN_FALL_NS = 250;

/* What a rehearsal takes when everything is cold. */
static const int64_t REHEARSAL_NS = 15 * NB_MICROSECOND;
/* One rehearsal fills the caches, but branch predictors need several, and forget them during a long spin. */
static const int64_t LAST_REHEARSALS_NS = 10 * NB_MICROSECOND;

static int64_t earlier(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t later(int64_t a, int64_t b) { return a > b ? a : b; }
static double seconds(int64_t ns) { return (double)ns * 1e-9; }

void nb_waiter_open(nb_waiter *waiter, nb_test *test, int64_t stall_limit_ns) {
    *waiter = (nb_waiter){
        .test = test,
        .stall_limit_ns = stall_limit_ns,
        .next_event_ns = NB_NEVER,
        .spin_ns = test->system.lead_ns ? 0 : LONGEST_SPIN_NS,
        .oldest = UINT64_MAX,
    };
}

static void check_signals(nb_test *test) {
    if (!test->options.check_signals) return;
    atomic_store(&test->wants_gil_since_ns, nb_real_now());
    test->options.check_signals();
    atomic_store(&test->wants_gil_since_ns, 0);
}

static void give_up_on_oldest(nb_test *test, nb_stop why, const char *cause, int64_t waited_ns) {
    const nb_slot *slot = nb_flight_oldest(&test->flight);
    if (!slot) return;
    nb_report_fault(test, NB_FAULT_TIMEOUT,
                    "query %llu (sample index %u) timed out: %s %.3g s (%llu outstanding)",
                    nb_query_of(test, test->flight.oldest), slot->index, cause, seconds(waited_ns),
                    (unsigned long long)nb_outstanding(test));
    nb_test_stop(test, why);
}

static void check_stall(nb_test *test, int64_t now, int64_t since_ns, int64_t limit_ns) {
    if (limit_ns && now - later(since_ns, nb_latest_completion_ns(test)) > limit_ns) {
        give_up_on_oldest(test, NB_STOP_TIMEOUT, "it never completed, and nor did any other for", limit_ns);
    }
}

static void check_timeout(nb_waiter *waiter, int64_t now) {
    nb_test *test = waiter->test;
    int64_t timeout_ns = test->options.timeout_ns;
    const nb_slot *slot = nb_flight_oldest(&test->flight);
    if (!slot) return;
    /* Offline is one query that lasts the whole run, and its samples may be answered in any order. */
    if (atomic_load_explicit(&test->phase_is_offline, memory_order_relaxed)) {
        check_stall(test, now, slot->issued_ns, timeout_ns);
        return;
    }
    if (waiter->oldest != test->flight.oldest) {
        /* Unless the last check saw this one queued behind another, it may have been the oldest all along. */
        int64_t last_check_ns = atomic_load_explicit(&test->checked_at_ns, memory_order_relaxed);
        waiter->oldest = test->flight.oldest;
        waiter->oldest_since_ns = later(slot->issued_ns, last_check_ns);
    }
    if (now - slot->issued_ns <= timeout_ns) return;
    if (now - waiter->oldest_since_ns < timeout_ns / 2) {
        give_up_on_oldest(test, NB_STOP_BACKLOG, "the system is overloaded, and left it in a backlog for",
                          timeout_ns);
    } else {
        give_up_on_oldest(test, NB_STOP_TIMEOUT, "it was not completed within", timeout_ns);
    }
}

void nb_keep_house(nb_waiter *waiter, int64_t now) {
    nb_test *test = waiter->test;
    int64_t timeout_ns = test->options.timeout_ns;
    nb_release_system(test);
    if (atomic_load_explicit(&nb_pending_signal, memory_order_relaxed)) check_signals(test);
    if (test->session && nb_log_has_failed()) nb_test_stop(test, NB_STOP_LOG_FAILED);
    if (timeout_ns && !nb_is_stopping(test)) check_timeout(waiter, now);
    atomic_store_explicit(&test->checked_at_ns, now, memory_order_relaxed);
    waiter->next_check_ns =
        now + (timeout_ns ? earlier(CHECK_INTERVAL_NS, timeout_ns / 8 + 1) : CHECK_INTERVAL_NS);
}

/* Moves the virtual clock to the system's next event or to `limit_ns`, whichever is first. */
static void jump(nb_waiter *waiter, int64_t limit_ns) {
    nb_test *test = waiter->test;
    int64_t target_ns = earlier(waiter->next_event_ns, limit_ns);
    /* Stop for housekeeping only inside a long jump that a query could time out in. */
    if (target_ns > waiter->next_check_ns && test->options.timeout_ns && nb_outstanding(test)) {
        target_ns = earlier(target_ns, waiter->next_check_ns + test->options.timeout_ns / 8);
    }
    test->clock->virtual_ns = later(test->clock->virtual_ns, target_ns);
    if (target_ns >= waiter->next_event_ns) nb_step_system(waiter);
    nb_keep_house_if_due(waiter, test->clock->virtual_ns);
}

/* Sleeps until woken, or for a slice of the time. `bell` was read before the caller decided to sleep. */
static int64_t doze(nb_waiter *waiter, uint32_t bell, int64_t wanted_ns) {
    nb_test *test = waiter->test;
    int64_t longest_ns = LONGEST_SLEEP_NS;
    if (test->options.timeout_ns) longest_ns = earlier(longest_ns, test->options.timeout_ns / 8 + 1);
    int64_t before = nb_real_now();
    if (!nb_is_stopping(test)) nb_futex_wait(&nb_issuer_bell, bell, earlier(wanted_ns, longest_ns));
    int64_t now = nb_real_now();
    /* With time to spare, run the handlers of signals that are not hooked, too. */
    if (now - before >= longest_ns && wanted_ns > 2 * longest_ns) check_signals(test);
    return now;
}

static void adapt_spin(nb_waiter *waiter, int64_t overslept_ns) {
    if (waiter->test->system.lead_ns) return; /* the lead covers a late waking */
    int64_t spin_ns = waiter->spin_ns + (overslept_ns > waiter->spin_ns ? SPIN_RISE_NS : -SPIN_FALL_NS);
    waiter->spin_ns = later(SHORTEST_SPIN_NS, earlier(spin_ns, LONGEST_SPIN_NS));
}

/* Only for an idle system, whose threads a rehearsal cannot hold up. A Python system keeps the GIL from the
 * last ones until its query, which is LAST_REHEARSALS_NS at most. */
static void rehearse(nb_test *test, int64_t deadline_ns) {
    if (!test->system.rehearse || nb_outstanding(test)) return;
    if (deadline_ns - nb_real_now() < REHEARSAL_NS) return;
    test->system.rehearse(test->system.self);
    int64_t now = nb_real_now(), last_from_ns = deadline_ns - LAST_REHEARSALS_NS;
    /* If getting the GIL took until then, it is not queued for a second time. */
    if (now < last_from_ns) nb_release_system(test);
    now = nb_spin(now, last_from_ns);
    if (!nb_is_stopping(test)) nb_flight_touch_next(&test->flight);
    /* None starts unless it could take twice as long as the one before, and still end in time. */
    for (int64_t took_ns = LAST_REHEARSALS_NS / 4;
         now + 2 * took_ns < deadline_ns && !nb_is_stopping(test);) {
        test->system.rehearse(test->system.self);
        took_ns = nb_real_now() - now;
        now += took_ns;
    }
}

static int64_t approach(nb_waiter *waiter, int64_t deadline_ns) {
    nb_test *test = waiter->test;
    if (test->clock->is_virtual) {
        while ((test->clock->virtual_ns < deadline_ns || waiter->next_event_ns <= deadline_ns) &&
               !nb_is_stopping(test)) {
            jump(waiter, deadline_ns);
        }
        return test->clock->virtual_ns;
    }
    int64_t now = nb_real_now();
    nb_keep_house_if_due(waiter, now);
    if (now >= deadline_ns) return now;
    nb_release_system(test);
    int64_t wake_ns = deadline_ns - waiter->spin_ns;
    bool sleeps = now < wake_ns;
    while (now < wake_ns) {
        uint32_t bell = atomic_load(&nb_issuer_bell);
        if (nb_is_stopping(test)) return now;
        now = doze(waiter, bell, wake_ns - now);
        if (now >= wake_ns) adapt_spin(waiter, now - wake_ns + (test->system.rehearse ? REHEARSAL_NS : 0));
        nb_keep_house_if_due(waiter, now);
    }
    if (sleeps) rehearse(test, deadline_ns);
    return sleeps ? nb_real_now() : now;
}

static void give_up_on_idle_system(nb_test *test, int64_t since_ns) {
    give_up_on_oldest(test, NB_STOP_TIMEOUT, "the system went idle without completing it after",
                      test->clock->virtual_ns - since_ns);
}

/* Issues follow-ups until the deadline or, if that is NB_NEVER, until at most `allowed` conversations are
 * open.
 */
static void converse(nb_waiter *waiter, int64_t deadline_ns, uint64_t allowed) {
    nb_test *test = waiter->test;
    int64_t since_ns = nb_clock_now(test->clock);
    atomic_store(&test->awaited, 0); /* every answer rings the bell, since any may have booked a follow-up */
    while (!nb_is_stopping(test)) {
        uint32_t bell = atomic_load(&nb_issuer_bell);
        int64_t now = nb_clock_now(test->clock), wake_ns;
        if (test->report.stop == NB_STOP_MAX_OUTSTANDING) nb_drop_follow_ups(test);
        nb_keep_house_if_due(waiter, now);
        if (nb_issue_follow_up(test, now, &wake_ns)) {
            if (!nb_is_stopping(test)) nb_step_system(waiter);
            if (now < deadline_ns) continue;
        }
        if (deadline_ns == NB_NEVER ? nb_open_conversations(test) <= allowed : now >= deadline_ns) break;
        wake_ns = earlier(wake_ns, deadline_ns);
        if (!test->clock->is_virtual) {
            nb_release_system(test);
            if (wake_ns - now > waiter->spin_ns) doze(waiter, bell, wake_ns - now - waiter->spin_ns);
        } else if (wake_ns != NB_NEVER || waiter->next_event_ns != NB_NEVER) {
            jump(waiter, wake_ns);
        } else {
            give_up_on_idle_system(test, since_ns);
            break;
        }
    }
    atomic_store_explicit(&test->awaited, UINT64_MAX, memory_order_relaxed);
}

int64_t nb_approach(nb_waiter *waiter, int64_t deadline_ns) {
    if (waiter->test->follow_ups) converse(waiter, deadline_ns, 0);
    return approach(waiter, deadline_ns);
}

static void wait_on_virtual_clock(nb_waiter *waiter, uint64_t allowed) {
    nb_test *test = waiter->test;
    int64_t since_ns = test->clock->virtual_ns;
    while (nb_outstanding(test) > allowed && !nb_is_stopping(test)) {
        if (waiter->next_event_ns == NB_NEVER) {
            give_up_on_idle_system(test, since_ns);
            return;
        }
        jump(waiter, NB_NEVER);
    }
}

void nb_wait_for_outstanding(nb_waiter *waiter, uint64_t allowed) {
    nb_test *test = waiter->test;
    if (test->follow_ups) {
        converse(waiter, NB_NEVER, allowed);
        return;
    }
    if (test->clock->is_virtual) {
        wait_on_virtual_clock(waiter, allowed);
        return;
    }
    nb_release_system(test);
    int64_t since_ns = nb_real_now();
    while (nb_outstanding(test) > allowed && nb_real_now() - since_ns < COMPLETION_SPIN_NS) nb_cpu_relax();
    while (nb_outstanding(test) > allowed && !nb_is_stopping(test)) {
        uint32_t bell = atomic_load(&nb_issuer_bell);
        uint64_t awaited = atomic_load(&test->issued) - allowed - atomic_load(&test->own.count);
        atomic_store(&test->awaited, awaited); /* seq_cst: see count_completions */
        if (atomic_load(&test->others.count) >= awaited) break;
        int64_t now = doze(waiter, bell, NB_NEVER);
        nb_keep_house_if_due(waiter, now);
        if (!nb_is_stopping(test)) check_stall(test, now, since_ns, waiter->stall_limit_ns);
    }
    atomic_store_explicit(&test->awaited, UINT64_MAX, memory_order_relaxed);
}
