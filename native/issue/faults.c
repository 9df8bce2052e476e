/* What the system did wrong: every case is counted, and the first few of each kind are logged. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "issue/test.h"
#include "log/log.h"

enum { LOGGED_PER_KIND = 10 };

void nb_report_fault(nb_test *test, nb_fault fault, const char *format, ...) {
    nb_fault_tally *tally = &test->faults[fault];
    uint64_t earlier = atomic_fetch_add_explicit(&tally->count, 1, memory_order_relaxed);
    if (earlier >= LOGGED_PER_KIND) return;
    char text[NB_FAULT_TEXT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    if (earlier == 0) {
        memcpy(tally->first, text, strlen(text) + 1);
        atomic_store_explicit(&tally->written, true, memory_order_release);
    }
    if (test->session && test->session == nb_log_session())
        nb_log_message(NB_LOG_ERROR, "error_runtime", text);
}

uint64_t nb_test_faults(const nb_test *test, nb_fault fault, const char **first) {
    const nb_fault_tally *tally = &test->faults[fault];
    if (!atomic_load_explicit(&tally->written, memory_order_acquire)) return 0;
    *first = tally->first;
    return atomic_load_explicit(&tally->count, memory_order_relaxed);
}

unsigned long long nb_query_of(const nb_test *test, uint64_t sequence) {
    uint64_t first_sample = atomic_load_explicit(&test->phase_first_sample, memory_order_relaxed);
    uint64_t first_query = atomic_load_explicit(&test->phase_first_query, memory_order_relaxed);
    uint64_t per_query = atomic_load_explicit(&test->phase_samples_per_query, memory_order_relaxed);
    return first_query + (sequence - first_sample) / per_query;
}

void nb_fail_system(const char *format, ...) {
    nb_test *test = nb_enter_test();
    if (!test) return;
    char text[NB_FAULT_TEXT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    nb_report_fault(test, NB_FAULT_SYSTEM_FAILED, "%s", text);
    nb_test_stop(test, NB_STOP_SYSTEM_FAILED);
    nb_leave_test(test);
}

bool nb_should_stop(void) {
    nb_test *test = nb_enter_test();
    if (!test) return true;
    if (test->session && nb_log_has_failed()) nb_test_stop(test, NB_STOP_LOG_FAILED);
    bool stopping = nb_is_stopping(test);
    nb_leave_test(test);
    return stopping;
}
