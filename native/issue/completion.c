/* The system's answers: checked, timed and logged on whichever thread gives them. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "issue/ids.h"
#include "issue/test.h"
#include "log/append.h"

/* In place of a time: read the test's clock. */
#define NOW INT64_MIN

static inline int64_t time_of(const nb_test *test, int64_t at_ns) {
    return at_ns == NOW ? nb_clock_now(test->clock) : at_ns;
}

/* Moves a waiting sample to `state`. NULL if it is not waiting. */
static inline nb_slot *claim(nb_test *test, uint64_t sequence, nb_slot_state state) {
    nb_slot *slot = nb_flight_find(&test->flight, sequence);
    while (slot) {
        uint64_t tag = nb_slot_tag(sequence, NB_SLOT_WAITING);
        /* Acquire: sees the fields that the issuing thread, or a first token, left. */
        if (atomic_compare_exchange_strong_explicit(&slot->tag, &tag, nb_slot_tag(sequence, state),
                                                    memory_order_acquire, memory_order_relaxed)) {
            return slot;
        }
        if (tag != nb_slot_tag(sequence, NB_SLOT_TAKING_TOKEN)) break;
        sched_yield(); /* another thread is a few stores from finishing this sample's first token */
    }
    return NULL;
}

/* Release: the next owner, or the issuing thread that refills the slot, sees this thread done with it. */
static inline void hand_on(nb_slot *slot, uint64_t sequence, nb_slot_state state) {
    atomic_store_explicit(&slot->tag, nb_slot_tag(sequence, state), memory_order_release);
}

__attribute__((cold)) static void report_bad_id(nb_test *test, uint64_t id, nb_fault if_answered,
                                                const char *what) {
    uint64_t sequence = id - test->first_id;
    if (id >= NB_FIRST_ID && id < test->first_id) {
        nb_report_fault(test, NB_FAULT_EARLIER_TEST, "id %llu was answered after its test had ended",
                        (unsigned long long)id);
    } else if (!nb_flight_find(&test->flight, sequence)) {
        nb_report_fault(test, NB_FAULT_UNKNOWN_ID,
                        "a response has the unknown id %llu, which was never issued", (unsigned long long)id);
    } else if (sequence < atomic_load_explicit(&test->phase_first_sample, memory_order_relaxed)) {
        nb_report_fault(test, if_answered, "a query of an earlier phase (id %llu) %s", (unsigned long long)id,
                        what);
    } else {
        nb_report_fault(test, if_answered, "query %llu (id %llu) %s", nb_query_of(test, sequence),
                        (unsigned long long)id, what);
    }
}

/* A guessed id can be issued after its answer read the clock. */
static inline int64_t latency_of(const nb_slot *slot, int64_t now) {
    return (now > slot->issued_ns ? now : slot->issued_ns) - slot->scheduled_ns;
}

/* Begins a record with the five fields that every kind of sample has. */
static inline int64_t *begin_sample(const nb_test *test, nb_record_kind kind, uint64_t sequence,
                                    const nb_slot *slot, int64_t now) {
    int64_t *fields = nb_log_begin(test->session, kind, 0);
    if (!fields) return NULL;
    fields[NB_SAMPLE_SEQ] = (int64_t)sequence;
    fields[NB_SAMPLE_INDEX] = slot->index;
    fields[NB_SAMPLE_SCHEDULED] = slot->scheduled_ns;
    fields[NB_SAMPLE_ISSUE_DELAY] = slot->issued_ns - slot->scheduled_ns;
    fields[NB_SAMPLE_LATENCY] = latency_of(slot, now);
    return fields;
}

static void finish_failed(nb_test *test, uint64_t sequence, nb_slot *slot, int64_t now, int64_t cause) {
    int64_t *fields = begin_sample(test, NB_RECORD_FAILED_SAMPLE, sequence, slot, now);
    if (fields) {
        fields[NB_SAMPLE_CAUSE] = cause;
        nb_log_commit();
    }
    free(slot->token_data);
    hand_on(slot, sequence, NB_SLOT_DONE);
}

static void log_token_sample(nb_test *test, uint64_t sequence, const nb_slot *slot, int64_t now,
                             int64_t tokens) {
    if (slot->first_token_ns < 0 && !atomic_load_explicit(&test->phase_is_offline, memory_order_relaxed)) {
        nb_report_fault(test, NB_FAULT_FIRST_TOKEN_MISSING, "query %llu completed with no first token",
                        nb_query_of(test, sequence));
    }
    if (tokens <= 0) {
        nb_report_fault(test, NB_FAULT_TOKEN_COUNT, "query %llu completed with a token count of %lld",
                        nb_query_of(test, sequence), (long long)tokens);
    }
    int64_t *fields = begin_sample(test, NB_RECORD_TOKEN_SAMPLE, sequence, slot, now);
    if (!fields) return;
    /* Two threads can read the clock in one order and claim the slot in the other. */
    fields[NB_SAMPLE_FIRST_TOKEN] =
        slot->first_token_ns < fields[NB_SAMPLE_LATENCY] ? slot->first_token_ns : fields[NB_SAMPLE_LATENCY];
    fields[NB_SAMPLE_TOKENS] = tokens > 0 ? tokens : 0;
    nb_log_commit();
}

static inline void log_sample(nb_test *test, uint64_t sequence, const nb_slot *slot, int64_t now,
                              int64_t tokens) {
    if (test->options.tokens) {
        log_token_sample(test, sequence, slot, now, tokens);
    } else if (begin_sample(test, NB_RECORD_SAMPLE, sequence, slot, now)) {
        nb_log_commit();
    }
}

static void log_data(nb_test *test, uint64_t sequence, const nb_slot *slot, const nb_response *response) {
    size_t size = response->size;
    if (size && !response->data) {
        nb_report_fault(test, NB_FAULT_SAMPLE_FAILED, "query %llu gave %zu bytes of data at address 0",
                        nb_query_of(test, sequence), size);
        size = 0;
    }
    bool tokens = test->options.tokens;
    bool has_token_data = tokens && !atomic_load_explicit(&test->phase_is_offline, memory_order_relaxed);
    size_t token_size = has_token_data && slot->token_data ? slot->token_data->size : 0;
    size_t blob_size =
        size > SIZE_MAX / 2 ? SIZE_MAX / 2 : token_size + size; /* the log refuses such a size */
    int64_t *fields = nb_log_begin(test->session, NB_RECORD_ACCURACY, blob_size);
    if (!fields) return;
    fields[NB_ACCURACY_SEQ] = (int64_t)sequence;
    fields[NB_ACCURACY_INDEX] = slot->index;
    fields[NB_ACCURACY_TOKENS] = !tokens ? -1 : response->tokens > 0 ? response->tokens : 0;
    fields[NB_ACCURACY_TOKEN_BYTES] = has_token_data ? (int64_t)token_size : -1;
    unsigned char *blob = (unsigned char *)&fields[NB_ACCURACY_FIELDS];
    if (token_size) memcpy(blob, slot->token_data->bytes, token_size);
    if (size) memcpy(blob + token_size, response->data, size);
    nb_log_commit();
}

static inline void count_completions(nb_test *test, uint64_t count, int64_t now) {
    if (count == 0) return;
    if (test == nb_issuing_test) {
        atomic_store_explicit(&test->own.latest_ns, now, memory_order_relaxed);
        nb_count_own(&test->own.count, count);
        return;
    }
    int64_t latest = atomic_load_explicit(&test->others.latest_ns, memory_order_relaxed);
    while (latest < now && !atomic_compare_exchange_weak(&test->others.latest_ns, &latest, now)) continue;
    /* The sleeper stores `awaited` and then reads the count; this adds to the count and then reads
     * `awaited`. All four are seq_cst, so the wake-up cannot be missed. */
    if (atomic_fetch_add(&test->others.count, count) + count >= atomic_load(&test->awaited)) nb_wake_issuer();
}

/* A copy, because the issuing thread reads a slot's times for as long as it is outstanding. */
static void log_from(nb_test *test, uint64_t sequence, const nb_slot *slot, int64_t start_ns, int64_t now,
                     int64_t tokens) {
    int64_t first_token_ns = slot->first_token_ns - (start_ns - slot->scheduled_ns);
    nb_slot moved = {.index = slot->index,
                     .scheduled_ns = start_ns,
                     .issued_ns = start_ns,
                     .first_token_ns = first_token_ns};
    log_sample(test, sequence, &moved, now, tokens);
}

/* The issuing thread times a query from when it was issued. A system that computes on that thread holds up
 * the issuing itself, so its queue is the time before that. */
static inline void check_time_in_queue(nb_test *test, uint64_t sequence, const nb_slot *slot, int64_t now) {
    int64_t timeout_ns = test->options.timeout_ns;
    if (now - slot->scheduled_ns <= timeout_ns || !timeout_ns || now - slot->issued_ns > timeout_ns) return;
    if (atomic_load_explicit(&test->phase_is_offline, memory_order_relaxed) || nb_is_stopping(test)) return;
    nb_report_fault(test, NB_FAULT_TIMEOUT,
                    "query %llu (sample index %u) timed out: the system is overloaded, and left it in a "
                    "backlog for %.3g s",
                    nb_query_of(test, sequence), slot->index, (double)timeout_ns * 1e-9);
    nb_test_stop(test, NB_STOP_BACKLOG);
}

/* Whether a sample needs only the shortest record, which nb_log_sample_quickly writes. */
static inline bool is_plain(const nb_test *test, const nb_slot *slot, int64_t start_ns) {
    return !slot->wants_data && !test->listener.hear && !test->options.tokens && start_ns <= slot->issued_ns;
}

__attribute__((noinline)) static void log_in_full(nb_test *test, uint64_t sequence, const nb_slot *slot,
                                                  const nb_response *response, int64_t start_ns, int64_t now,
                                                  bool more_follow) {
    if (slot->wants_data) log_data(test, sequence, slot, response);
    if (test->listener.hear)
        test->listener.hear(test->listener.self, sequence, slot, now, response, NULL, more_follow);
    if (slot->wants_data) free(slot->token_data);
    if (start_ns > slot->issued_ns) {
        log_from(test, sequence, slot, start_ns, now, response->tokens);
    } else {
        log_sample(test, sequence, slot, now, response->tokens);
    }
}

__attribute__((always_inline)) static inline bool complete(const nb_response *responses, size_t count,
                                                           void (*prepare)(void *context, size_t position),
                                                           void *context, int64_t start_ns, int64_t at_ns) {
    nb_test *test = nb_enter_test();
    if (!test) return false;
    int64_t now = time_of(test, at_ns);
    uint64_t completed = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t sequence = responses[i].id - test->first_id;
        nb_slot *slot = claim(test, sequence, NB_SLOT_BUSY);
        if (!slot) {
            report_bad_id(test, responses[i].id, NB_FAULT_COMPLETED_TWICE, "was completed twice");
            continue;
        }
        if (prepare && slot->wants_data) prepare(context, i);
        if (!is_plain(test, slot, start_ns) ||
            !nb_log_sample_quickly(test->session, (int64_t)sequence, slot->index, slot->scheduled_ns,
                                   slot->issued_ns - slot->scheduled_ns, latency_of(slot, now))) {
            log_in_full(test, sequence, slot, &responses[i], start_ns, now, i + 1 < count);
        }
        check_time_in_queue(test, sequence, slot, now);
        hand_on(slot, sequence, NB_SLOT_DONE);
        completed++;
    }
    count_completions(test, completed, now);
    nb_leave_test(test);
    return true;
}

static bool complete_any(const nb_response *responses, size_t count,
                         void (*prepare)(void *context, size_t position), void *context, int64_t start_ns,
                         int64_t at_ns) {
    return complete(responses, count, prepare, context, start_ns, at_ns);
}

bool nb_complete_prepared(const nb_response *responses, size_t count,
                          void (*prepare)(void *context, size_t position), void *context) {
    return prepare ? complete_any(responses, count, prepare, context, 0, NOW) : nb_complete(responses, count);
}

bool nb_complete_prepared_at(const nb_response *responses, size_t count,
                             void (*prepare)(void *context, size_t position), void *context, int64_t at_ns) {
    return complete_any(responses, count, prepare, context, 0, at_ns);
}

bool nb_complete_part(const nb_response *responses, size_t count, int64_t *at_ns) {
    if (*at_ns == NB_NOT_STAMPED) {
        nb_test *test = nb_enter_test();
        if (!test) return false;
        *at_ns = nb_clock_now(test->clock);
        nb_leave_test(test);
    }
    return complete_any(responses, count, NULL, NULL, 0, *at_ns);
}

bool nb_complete_at(const nb_response *response, int64_t start_ns, int64_t at_ns) {
    return complete_any(response, 1, NULL, NULL, start_ns, at_ns);
}

/* The most frequent call has a copy of its own, with no loop and no options. */
bool nb_complete(const nb_response *responses, size_t count) {
    if (count == 1) return complete(responses, 1, NULL, NULL, 0, NOW);
    return complete_any(responses, count, NULL, NULL, 0, NOW);
}

static void keep_token_data(nb_test *test, uint64_t sequence, nb_slot *slot, const nb_response *response) {
    if (!response->size) return;
    bool is_usable = response->data && response->size < SIZE_MAX / 2;
    slot->token_data = is_usable ? malloc(sizeof(nb_token_data) + response->size) : NULL;
    if (!slot->token_data) {
        nb_report_fault(test, NB_FAULT_SAMPLE_FAILED,
                        "query %llu's first token of %zu bytes could not be copied",
                        nb_query_of(test, sequence), response->size);
        return;
    }
    slot->token_data->size = response->size;
    memcpy(slot->token_data->bytes, response->data, response->size);
}

static bool first_token(const nb_response *responses, size_t count, int64_t at_ns) {
    nb_test *test = nb_enter_test();
    if (!test) return false;
    int64_t now = time_of(test, at_ns);
    for (size_t i = 0; i < count && test->options.tokens; i++) {
        uint64_t sequence = responses[i].id - test->first_id;
        nb_slot *slot = claim(test, sequence, NB_SLOT_TAKING_TOKEN);
        if (!slot) {
            report_bad_id(test, responses[i].id, NB_FAULT_FIRST_TOKEN_LATE,
                          "sent its first token late, after it had completed");
            continue;
        }
        if (slot->first_token_ns >= 0) {
            nb_report_fault(test, NB_FAULT_FIRST_TOKEN_REPEATED, "query %llu sent its first token twice",
                            nb_query_of(test, sequence));
        } else {
            slot->first_token_ns = latency_of(slot, now);
            if (slot->wants_data) keep_token_data(test, sequence, slot, &responses[i]);
        }
        hand_on(slot, sequence, NB_SLOT_WAITING);
    }
    nb_leave_test(test);
    return true;
}

bool nb_first_token(const nb_response *responses, size_t count) { return first_token(responses, count, NOW); }

bool nb_first_token_at(const nb_response *response, int64_t at_ns) { return first_token(response, 1, at_ns); }

/* Gives when it ended. */
static int64_t log_timed(nb_test *test, uint64_t sequence, const nb_slot *slot,
                         const nb_timed_response *answer) {
    /* Where the clocks disagree the start gives way, so that no duration has to. */
    int64_t start_ns = slot->scheduled_ns + answer->start_after_ns;
    int64_t latest_start_ns = nb_clock_now(test->clock) - answer->latency_ns;
    if (start_ns > latest_start_ns) start_ns = latest_start_ns;
    if (start_ns < slot->scheduled_ns) start_ns = slot->scheduled_ns;
    nb_slot timed = {.index = slot->index,
                     .scheduled_ns = start_ns,
                     .issued_ns = start_ns + answer->issue_delay_ns,
                     .first_token_ns = answer->first_token_ns};
    if (slot->wants_data) {
        keep_token_data(test, sequence, &timed, &answer->first_token);
        log_data(test, sequence, &timed, &answer->response);
        free(timed.token_data);
    }
    log_sample(test, sequence, &timed, start_ns + answer->latency_ns, answer->response.tokens);
    return start_ns + answer->latency_ns;
}

bool nb_complete_timed(const nb_timed_response *answers, size_t count) {
    nb_test *test = nb_enter_test();
    if (!test) return false;
    uint64_t completed = 0;
    int64_t latest_ns = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t sequence = answers[i].response.id - test->first_id;
        nb_slot *slot = claim(test, sequence, NB_SLOT_BUSY);
        if (!slot) {
            report_bad_id(test, answers[i].response.id, NB_FAULT_COMPLETED_TWICE, "was completed twice");
            continue;
        }
        int64_t end_ns = log_timed(test, sequence, slot, &answers[i]);
        if (end_ns > latest_ns) latest_ns = end_ns;
        hand_on(slot, sequence, NB_SLOT_DONE);
        completed++;
    }
    count_completions(test, completed, latest_ns);
    nb_leave_test(test);
    return true;
}

bool nb_fail_sample(uint64_t id, nb_failure_cause cause, const char *reason, const char *stop_reason) {
    nb_test *test = nb_enter_test();
    if (!test) return false;
    int64_t now = nb_clock_now(test->clock);
    uint64_t sequence = id - test->first_id;
    nb_slot *slot = claim(test, sequence, NB_SLOT_BUSY);
    if (slot) {
        nb_report_fault(test, NB_FAULT_SAMPLE_FAILED, "query %llu (sample index %u) failed: %s",
                        nb_query_of(test, sequence), slot->index, reason);
        if (test->listener.hear)
            test->listener.hear(test->listener.self, sequence, slot, now, NULL, reason, false);
        finish_failed(test, sequence, slot, now, cause);
        if (stop_reason) { /* before the count below, which lets the next query be issued */
            nb_report_fault(test, NB_FAULT_SYSTEM_FAILED, "%s", stop_reason);
            nb_test_stop(test, NB_STOP_SYSTEM_FAILED);
        }
        atomic_fetch_add_explicit(&test->failed, 1, memory_order_relaxed); /* the count below publishes it */
        count_completions(test, 1, now);
    } else {
        report_bad_id(test, id, NB_FAULT_COMPLETED_TWICE, "was completed twice");
    }
    nb_leave_test(test);
    return true;
}

void nb_give_up_outstanding(nb_test *test) {
    if (!nb_flight_oldest(&test->flight)) return;
    int64_t now = nb_clock_now(test->clock);
    if (test->session) nb_log_wait_when_full(true); /* timing is over, and there may be millions */
    for (uint64_t sequence = test->flight.oldest; sequence < test->flight.next; sequence++) {
        nb_slot *slot = claim(test, sequence, NB_SLOT_BUSY);
        if (slot) finish_failed(test, sequence, slot, now, NB_CAUSE_UNFINISHED);
    }
}
