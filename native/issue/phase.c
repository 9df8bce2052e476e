/* The issue loops: one pass over one loaded set, in each of the four scenarios or a closed loop. */
#include <stdlib.h>

#include "issue/samples.h"
#include "issue/schedule.h"
#include "issue/waiting.h"
#include "issue/window.h"
#include "log/log.h"

/* The most samples in one call, where the loop may choose. Every usual batch size divides it (2^8 * 315). */
enum { SLICE = 80640, SLICES_IN_FLIGHT = 3 };
/* A dry pass of this many Server queries takes about a second. */
static const uint64_t DRY_PASS_BUDGET = 50000000;
/* Address space only: pages are touched as they fill. It covers a second's stall of the disk at 3M QPS. */
static const size_t LOG_BUFFER_BYTES = (size_t)192 << 20;

typedef struct {
    nb_test *test;
    const nb_phase_plan *plan;
    nb_phase_report *report;
    nb_schedule schedule;
    nb_samples samples;
    nb_waiter waiter;
    nb_window window;
    int64_t paused_ns; /* at the window's edges; it delays the rest of Server's schedule */
    double accuracy_offset;
    nb_sample *pending; /* added, and not yet handed to the system */
    size_t pending_count;
    uint64_t first_recent; /* see has_too_many_waiting */
} phase;

/* Every sample takes one draw, across phases, so the engine catches up on those that skipped theirs. */
static bool draws_accuracy_entry(phase *self) {
    nb_test *test = self->test;
    for (; test->accuracy_draws < test->flight.next; test->accuracy_draws++)
        nb_random_unit(&test->accuracy_random);
    test->accuracy_draws++;
    double value = nb_random_unit(&test->accuracy_random) + self->accuracy_offset;
    return (value < 1 ? value : value - 1) <= self->plan->accuracy_probability;
}

__attribute__((always_inline)) static inline void add_sample(phase *self, uint32_t index,
                                                             int64_t scheduled_ns, int64_t now) {
    nb_test *test = self->test;
    const nb_phase_plan *plan = self->plan;
    bool wants_data = plan->accuracy || (plan->accuracy_probability > 0 && draws_accuracy_entry(self));
    uint64_t id = test->first_id + test->flight.next;
    if (nb_flight_add(&test->flight, index, wants_data, scheduled_ns, now)) {
        self->pending[self->pending_count++] = (nb_sample){.id = id, .index = index};
    } else if (!nb_is_stopping(test)) {
        nb_fail_system("there is no room for more than %llu samples in flight",
                       (unsigned long long)(test->flight.next - test->flight.oldest));
    }
}

static inline uint32_t next_index(phase *self) { return self->plan->set[nb_samples_next(&self->samples)]; }

static inline void count_query(phase *self, int64_t scheduled_ns, int64_t now) {
    self->report->queries_issued++;
    self->report->last_scheduled_ns = scheduled_ns - self->report->start_ns;
    self->report->last_issued_ns = now - self->report->start_ns;
}

/* False when the test is stopping. A watcher may then have closed it, so the caller touches it no more. */
static inline bool hand_over(phase *self) {
    nb_test *test = self->test;
    nb_flight_publish(&test->flight);
    nb_count_own(&test->issued, self->pending_count);
    if (nb_is_stopping(test)) return false;
    nb_count_own(&test->calls, 1);
    test->system.issue(test->system.self, self->pending, self->pending_count);
    nb_count_own(&test->calls, 1);
    self->pending_count = 0;
    nb_step_system(&self->waiter);
    return !nb_is_stopping(test);
}

static inline nb_stop limit_reached(const phase *self) {
    const nb_phase_plan *plan = self->plan;
    if (plan->accuracy) return NB_STOP_FINISHED;
    if (plan->max_queries && self->report->queries_issued >= plan->max_queries) return NB_STOP_MAX_QUERIES;
    if (plan->max_duration_ns && self->report->last_issued_ns > plan->max_duration_ns)
        return NB_STOP_MAX_DURATION;
    return NB_STOP_FINISHED;
}

static void log_whole_query(const phase *self, uint64_t failed_before) {
    nb_test *test = self->test;
    if (self->plan->scenario != NB_MULTI_STREAM || nb_is_stopping(test)) return;
    if (atomic_load_explicit(&test->failed, memory_order_relaxed) != failed_before) return;
    int64_t *fields = nb_log_begin(test->session, NB_RECORD_QUERY, 0);
    if (!fields) return;
    fields[NB_QUERY_FIRST] = (int64_t)(test->flight.next - self->report->samples_per_query);
    fields[NB_QUERY_SCHEDULED] = self->report->start_ns + self->report->last_scheduled_ns;
    fields[NB_QUERY_LATENCY] = nb_latest_completion_ns(test) - fields[NB_QUERY_SCHEDULED];
    nb_log_commit();
}

static void flush_and_wait(phase *self) {
    nb_test *test = self->test;
    if (nb_is_stopping(test)) return;
    if (test->system.flush) {
        nb_count_own(&test->calls, 1);
        test->system.flush(test->system.self);
        nb_count_own(&test->calls, 1);
    }
    nb_step_system(&self->waiter);
    if (!nb_is_stopping(test)) nb_wait_for_outstanding(&self->waiter, 0);
}

__attribute__((always_inline)) static inline bool stream_is_over(phase *self) {
    const nb_phase_plan *plan = self->plan;
    nb_phase_report *report = self->report;
    if ((plan->accuracy || plan->issue_unique) && report->queries_issued >= self->schedule.min_queries)
        return true;
    if (!plan->accuracy && report->queries_issued >= plan->min_queries &&
        report->last_issued_ns >= plan->target_duration_ns) {
        return true;
    }
    report->stop = limit_reached(self);
    return report->stop != NB_STOP_FINISHED;
}

static inline bool is_near_edge(const phase *self) {
    return self->report->queries_issued >= self->window.next_query;
}

static void run_stream(phase *self) {
    nb_test *test = self->test;
    for (bool is_last = false; !is_last && !nb_is_stopping(test);) {
        if (is_near_edge(self)) nb_window_cross(&self->window, test);
        uint64_t failed_before = atomic_load_explicit(&test->failed, memory_order_relaxed);
        uint32_t first = nb_samples_next(&self->samples);
        /* Before the clock is read, so that no query's latency includes it. */
        if (!test->flight.filling) nb_flight_add_chunk(&test->flight);
        int64_t now = nb_clock_now(test->clock);
        for (uint32_t i = 0; i < self->report->samples_per_query; i++)
            add_sample(self, self->plan->set[first + i], now, now);
        count_query(self, now, now);
        if (!hand_over(self)) return;
        is_last = stream_is_over(self);
        if (is_last) {
            flush_and_wait(self);
        } else if (nb_under_way(test)) {
            nb_wait_for_outstanding(&self->waiter, 0);
        }
        log_whole_query(self, failed_before);
        if (now >= self->waiter.next_check_ns && !nb_is_stopping(test)) {
            nb_keep_house(&self->waiter, nb_clock_now(test->clock));
        }
    }
}

/* It ends on a multiple of its concurrency. Queries that finish together would otherwise leave a last round
 * that is nearly empty, and takes as long as a full one. */
static bool closed_loop_is_over(phase *self) {
    const nb_phase_plan *plan = self->plan;
    bool walks_set = plan->accuracy || plan->issue_unique;
    bool ends_round = self->report->queries_issued % plan->concurrency == 0;
    if (walks_set || ends_round || limit_reached(self) != NB_STOP_FINISHED) return stream_is_over(self);
    return false;
}

/* Invariant: nb_under_way + pending_count <= concurrency, since only this thread raises either. */
static void run_closed_loop(phase *self) {
    nb_test *test = self->test;
    uint64_t concurrency = self->plan->concurrency;
    for (bool is_last = false; !is_last;) {
        if (nb_under_way(test) >= concurrency) nb_wait_for_outstanding(&self->waiter, concurrency - 1);
        if (nb_is_stopping(test)) return;
        if (is_near_edge(self)) nb_window_cross(&self->window, test);
        uint64_t vacant = concurrency - nb_under_way(test);
        int64_t now = nb_clock_now(test->clock);
        do {
            add_sample(self, next_index(self), now, now);
            count_query(self, now, now);
            is_last = closed_loop_is_over(self);
        } while (--vacant && !is_last && (self->window.is_open || !is_near_edge(self)));
        if (!hand_over(self)) return;
        nb_keep_house_if_due(&self->waiter, now);
    }
    flush_and_wait(self);
}

static inline int64_t next_due_ns(const phase *self) {
    return self->report->start_ns + self->paused_ns + self->schedule.next_ns;
}

/* Moves the schedule past the query that is due next, and gives its sample. */
static inline uint32_t take_arrival(phase *self) {
    uint32_t index = self->plan->by_row ? (uint32_t)self->schedule.made : next_index(self);
    nb_schedule_advance(&self->schedule);
    return index;
}

static bool can_coalesce(const phase *self, int64_t now) {
    return self->plan->coalesce && nb_schedule_has_next(&self->schedule) && self->pending_count < SLICE &&
           next_due_ns(self) <= now && (self->window.is_open || !is_near_edge(self)) &&
           limit_reached(self) == NB_STOP_FINISHED && !nb_is_stopping(self->test);
}

/* Returns the time, which is at or past the deadline unless the test is stopping. */
static inline int64_t wait_until(phase *self, int64_t deadline_ns) {
    int64_t now = nb_approach(&self->waiter, deadline_ns);
    if (now >= deadline_ns || nb_is_stopping(self->test)) return now;
    /* What the query will touch first, since a sleep may have left it in no cache. */
    const void *needed[] = {self->pending,
                            &self->pending_count,
                            self->report,
                            &self->window,
                            &self->schedule.made,
                            &self->plan->accuracy,
                            &self->plan->max_lag_ns,
                            &self->plan->accuracy_probability};
    for (size_t i = 0; i < sizeof needed / sizeof *needed; i++) __builtin_prefetch(needed[i]);
    return nb_spin(now, deadline_ns);
}

/* What a system with a lead was given of late is no backlog: it is not due yet, or its answer is on its way.
 */
static inline bool has_too_many_waiting(phase *self, int64_t now) {
    nb_test *test = self->test;
    uint64_t most = self->plan->max_outstanding;
    if (!most || nb_outstanding(test) <= most) return false;
    if (!test->system.lead_ns) return true;
    /* Slots from flight.oldest on are not refilled, and only this thread writes their times. */
    if (self->first_recent < test->flight.oldest) self->first_recent = test->flight.oldest;
    while (self->first_recent < test->flight.next &&
           nb_flight_find(&test->flight, self->first_recent)->scheduled_ns < now - 2 * test->system.lead_ns) {
        self->first_recent++;
    }
    return nb_outstanding(test) > most + (test->flight.next - self->first_recent);
}

static void run_server(phase *self) {
    nb_test *test = self->test;
    const nb_phase_plan *plan = self->plan;
    nb_phase_report *report = self->report;
    while (nb_schedule_has_next(&self->schedule) && report->stop == NB_STOP_FINISHED) {
        /* The draws are made before the wait, so that they add nothing to the query's latency. */
        int64_t scheduled_ns = next_due_ns(self);
        uint32_t index = take_arrival(self);
        int64_t now = wait_until(self, nb_hand_over_time(test, scheduled_ns));
        if (nb_is_stopping(test)) return;
        if (now < scheduled_ns) now = scheduled_ns; /* the system waits out its lead */
        if (is_near_edge(self)) {
            int64_t pause_ns = nb_window_cross(&self->window, test);
            self->paused_ns += pause_ns;
            scheduled_ns += pause_ns;
            now += pause_ns;
        }
        bool lags = plan->max_lag_ns && now - scheduled_ns > plan->max_lag_ns;
        add_sample(self, index, scheduled_ns, now);
        count_query(self, scheduled_ns, now);
        while (can_coalesce(self, now)) {
            scheduled_ns = next_due_ns(self);
            add_sample(self, take_arrival(self), scheduled_ns, now);
            count_query(self, scheduled_ns, now);
        }
        if (!hand_over(self)) return;
        bool overloaded = !plan->accuracy && (lags || has_too_many_waiting(self, now));
        report->stop = overloaded ? NB_STOP_MAX_OUTSTANDING : limit_reached(self);
    }
    flush_and_wait(self);
}

static void run_offline(phase *self) {
    nb_test *test = self->test;
    uint64_t slice = self->plan->sliced ? SLICE : self->report->samples_per_query;
    int64_t start_ns = self->report->start_ns;
    count_query(self, start_ns, start_ns);
    for (uint64_t left = self->report->samples_per_query; left > 0;) {
        if (nb_outstanding(test) > SLICES_IN_FLIGHT * slice) {
            nb_wait_for_outstanding(&self->waiter, SLICES_IN_FLIGHT * slice);
        }
        int64_t now = nb_clock_now(test->clock);
        nb_keep_house_if_due(&self->waiter, now);
        if (nb_is_stopping(test)) return;
        uint64_t count = left < slice ? left : slice;
        for (uint64_t i = 0; i < count; i++) add_sample(self, next_index(self), start_ns, now);
        left -= count;
        if (!hand_over(self)) return;
    }
    flush_and_wait(self);
}

static bool prepare(phase *self) {
    const nb_phase_plan *plan = self->plan;
    nb_schedule_open(&self->schedule, plan);
    nb_waiter_open(&self->waiter, self->test, plan->max_duration_ns);
    nb_random offset;
    nb_random_seed(&offset, plan->accuracy_seed);
    self->accuracy_offset = nb_random_unit(&offset);
    uint64_t at_once = self->schedule.samples_per_query;
    if (plan->scenario == NB_OFFLINE && plan->sliced && at_once > SLICE) at_once = SLICE;
    if (plan->concurrency > at_once) at_once = plan->concurrency;
    self->pending = nb_allocate_dense(sizeof(nb_sample) * (plan->scenario == NB_SERVER ? SLICE : at_once));
    return nb_samples_open(&self->samples, plan, self->schedule.unrounded_min_queries) && self->pending &&
           nb_flight_reserve(&self->test->flight, at_once);
}

/* Server starts late by the system's lead, so that its first queries have that too. */
static int64_t start_time(const phase *self) {
    return nb_clock_now(self->test->clock) +
           (self->plan->scenario == NB_SERVER ? self->test->system.lead_ns : 0);
}

static void log_start(const phase *self) {
    nb_test *test = self->test;
    if (!test->session) return;
    nb_log_reserve(LOG_BUFFER_BYTES);
    nb_log_wait_when_full(test->clock->is_virtual || self->plan->accuracy);
    int64_t *fields = nb_log_begin(test->session, NB_RECORD_PHASE, 0);
    if (!fields) return;
    fields[NB_PHASE_START] = start_time(self);
    fields[NB_PHASE_FIRST_SAMPLE] = (int64_t)test->next_sample;
    fields[NB_PHASE_FIRST_QUERY] = (int64_t)test->next_query;
    fields[NB_PHASE_QUERY_SIZE] = (int64_t)self->schedule.samples_per_query;
    fields[NB_PHASE_IS_ACCURACY] = self->plan->accuracy;
    nb_log_commit();
    nb_log_flush(); /* so that it precedes the samples that other threads log */
}

static void begin(phase *self) {
    nb_test *test = self->test;
    nb_flight_skip_to(&test->flight, test->next_sample);
    test->completed_before_phase = nb_completed(test);
    test->failed_before_phase = atomic_load(&test->failed);
    test->in_phase = true;
    test->scenario = self->plan->scenario;
    atomic_store(&test->phase_first_sample, test->next_sample);
    atomic_store(&test->phase_first_query, test->next_query);
    atomic_store(&test->phase_samples_per_query, self->schedule.samples_per_query);
    atomic_store(&test->phase_is_offline, self->plan->scenario == NB_OFFLINE);
    log_start(self);
    *self->report = (nb_phase_report){
        .start_ns = start_time(self),
        .first_sample = test->next_sample,
        .samples_per_query = self->schedule.samples_per_query,
        .generated_queries = -1,
        .generated_duration_ns = -1,
    };
    atomic_store(&test->phase_start_ns, self->report->start_ns);
    atomic_store(&test->checked_at_ns, self->report->start_ns);
}

void nb_end_phase(nb_test *test) {
    nb_phase_report *report = &test->report;
    uint64_t failed = atomic_load(&test->failed) - test->failed_before_phase;
    report->samples_issued = test->flight.next - report->first_sample;
    report->samples_completed = nb_completed(test) - test->completed_before_phase - failed;
    report->samples_failed = report->samples_issued - report->samples_completed;
    report->end_ns = nb_clock_now(test->clock) - report->start_ns;
    if (report->end_ns < report->last_issued_ns) report->end_ns = report->last_issued_ns; /* within a lead */
    if (nb_is_stopping(test)) report->stop = atomic_load(&test->stop);
}

/* LoadGen numbers the queries that it generated, issued or not, so the next phase starts after them. */
static void count_generated(phase *self, nb_phase_report *report) {
    uint64_t numbered = report->queries_issued;
    if (nb_schedule_finish(&self->schedule,
                           nb_is_stopping(self->test) ? DRY_PASS_BUDGET / 50 : DRY_PASS_BUDGET)) {
        report->generated_queries = (int64_t)self->schedule.made;
        report->generated_duration_ns = self->schedule.next_ns;
        if (self->schedule.made > numbered) numbered = self->schedule.made;
    }
    if (self->test->follow_ups) numbered = report->samples_issued; /* the logs number each turn as a query */
    self->test->next_query += numbered;
    self->test->next_sample += numbered * report->samples_per_query;
}

void nb_test_run_phase(nb_test *test, const nb_phase_plan *plan, nb_phase_report *report) {
    phase self = {.test = test, .plan = plan, .report = &test->report, .window = nb_window_begin()};
    bool is_prepared = prepare(&self);
    int64_t usual_slack_ns = nb_set_timer_slack(1);
    nb_issuing_test = test;
    begin(&self);
    if (!is_prepared) {
        nb_fail_system("there is not enough memory for a query of %llu samples",
                       (unsigned long long)self.schedule.samples_per_query);
    } else if (plan->scenario == NB_SERVER) {
        run_server(&self);
    } else if (plan->scenario == NB_OFFLINE) {
        run_offline(&self);
    } else if (plan->concurrency > 1) {
        run_closed_loop(&self);
    } else {
        run_stream(&self);
    }
    nb_release_system(test);
    nb_issuing_test = NULL;
    nb_set_timer_slack(usual_slack_ns);
    if (nb_is_stopping(test)) {
        nb_test_close(test, report);
    } else {
        nb_end_phase(test);
        test->in_phase = false;
        *report = test->report;
    }
    count_generated(&self, report);
    nb_samples_close(&self.samples);
    free(self.pending);
}
