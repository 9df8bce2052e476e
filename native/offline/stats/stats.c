/* Turns the event log's records into one series per timing, and reads the file as few times as it can. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "log/reader.h"
#include "offline/stats/groups.h"
#include "offline/stats/series.h"

struct nb_stats {
    char *path;
    int64_t first_seq, end_seq, final_query_seq;
    const uint8_t *untimed; /* or NULL */
    /* Of the latest request record. One thread logs them all, each just before its sample. */
    int64_t request_seq, early_tokens, input_tokens;
    nb_stats_totals totals;
    char error[512];
    nb_group *window, *length_class; /* of the sample that is being fed, or NULL */
    nb_groups groups;
    nb_series series[NB_TIMINGS];
};

static const char OUT_OF_MEMORY[] = "out of memory";
static const char CHANGED[] = "the file changed while it was being read";

nb_stats *nb_stats_new(const char *path, int64_t first_seq, int64_t end_seq, int64_t final_query_seq,
                       const int64_t *bounds) {
    /* Most of it is never touched. Reused heap memory or huge pages would make all of it resident. */
    nb_stats *stats = mmap(NULL, sizeof *stats, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (stats == MAP_FAILED) return NULL;
    madvise(stats, sizeof *stats, MADV_NOHUGEPAGE);
    stats->path = strdup(path);
    if (!stats->path) {
        nb_stats_free(stats);
        return NULL;
    }
    stats->first_seq = first_seq;
    stats->end_seq = end_seq;
    stats->final_query_seq = final_query_seq;
    stats->totals.last_completion_ns = stats->totals.final_query_completion_ns = -1;
    for (int timing = 0; timing < NB_TIMINGS; timing++) stats->series[timing].bound = bounds[timing];
    return stats;
}

void nb_stats_free(nb_stats *stats) {
    nb_groups_free(&stats->groups);
    free(stats->path);
    munmap(stats, sizeof *stats);
}

void nb_stats_leave_untimed(nb_stats *stats, const uint8_t *flags) { stats->untimed = flags; }

void nb_stats_group(nb_stats *stats, const nb_group_plan *plan) { stats->groups.plan = *plan; }

nb_group_figures nb_stats_window(const nb_stats *stats, size_t index) {
    return nb_groups_describe(&stats->groups.windows[index], 1);
}

nb_group_figures nb_stats_classes(const nb_stats *stats, size_t first, size_t end) {
    return nb_groups_describe(&stats->groups.classes[first], end - first);
}

static inline bool is_untimed(const nb_stats *stats, const int64_t *fields) {
    return stats->untimed && stats->untimed[fields[NB_SAMPLE_SEQ] - stats->first_seq];
}

static inline void feed(nb_stats *stats, nb_timing timing, int64_t value, bool is_first_pass) {
    if (value < 0) value = 0; /* a bucket's index depends on it, and files can be damaged */
    if (is_first_pass) {
        nb_series_add(&stats->series[timing], value);
    } else {
        nb_series_revisit(&stats->series[timing], value);
    }
}

/* Not positive if it is unknown. */
static inline int64_t length_of(const nb_stats *stats, const int64_t *fields) {
    const nb_group_plan *plan = &stats->groups.plan;
    if ((uint64_t)fields[NB_SAMPLE_INDEX] < plan->length_count) return plan->lengths[fields[NB_SAMPLE_INDEX]];
    return fields[NB_SAMPLE_SEQ] == stats->request_seq ? stats->input_tokens : 0;
}

static inline void find_groups(nb_stats *stats, const int64_t *fields) {
    nb_groups *groups = &stats->groups;
    int64_t length = length_of(stats, fields);
    stats->window = nb_groups_window(groups, &groups->due, fields[NB_SAMPLE_SCHEDULED]);
    stats->length_class = length > 0 ? nb_groups_class(groups, length) : NULL;
}

/* For the timings that groups have too. */
__attribute__((always_inline)) static inline void feed_grouped(nb_stats *stats, nb_timing timing,
                                                               int64_t value, bool is_first_pass) {
    feed(stats, timing, value, is_first_pass);
    if (!is_first_pass || !stats->window) return;
    if (value < 0) value = 0;
    int64_t bound = stats->series[timing].bound;
    nb_groups_add(&stats->groups, &stats->window->series[timing], value, bound);
    if (stats->length_class)
        nb_groups_add(&stats->groups, &stats->length_class->series[timing], value, bound);
}

static void count_failure(nb_stats *stats, const int64_t *fields) {
    find_groups(stats, fields);
    stats->window->failed++;
    if (stats->length_class) stats->length_class->failed++;
}

static inline void feed_sample(nb_stats *stats, const int64_t *fields, bool is_first_pass) {
    bool fills_groups = is_first_pass && stats->groups.plan.windows;
    if (fills_groups) find_groups(stats, fields);
    feed_grouped(stats, NB_TIMING_LATENCY, fields[NB_SAMPLE_LATENCY], is_first_pass);
    feed(stats, NB_TIMING_ISSUE_DELAY, fields[NB_SAMPLE_ISSUE_DELAY], is_first_pass);
    if (!is_first_pass) return;
    nb_stats_totals *totals = &stats->totals;
    int64_t completion_ns =
        (int64_t)((uint64_t)fields[NB_SAMPLE_SCHEDULED] + (uint64_t)fields[NB_SAMPLE_LATENCY]);
    if (fills_groups) nb_groups_window(&stats->groups, &stats->groups.done, completion_ns)->completed++;
    if (completion_ns > totals->last_completion_ns) totals->last_completion_ns = completion_ns;
    if (fields[NB_SAMPLE_SEQ] >= stats->final_query_seq &&
        completion_ns > totals->final_query_completion_ns) {
        totals->final_query_completion_ns = completion_ns;
    }
}

static inline void feed_tokens(nb_stats *stats, const int64_t *fields, bool is_first_pass) {
    int64_t tokens = fields[NB_SAMPLE_TOKENS], first_token_ns = fields[NB_SAMPLE_FIRST_TOKEN];
    if (is_first_pass && tokens > 0) stats->totals.tokens += (uint64_t)tokens;
    if (first_token_ns < 0) return;
    feed_grouped(stats, NB_TIMING_TTFT, first_token_ns, is_first_pass);
    int64_t early = fields[NB_SAMPLE_SEQ] == stats->request_seq ? stats->early_tokens : 0;
    if (tokens > 1 && tokens - 1 > early && fields[NB_SAMPLE_LATENCY] >= first_token_ns &&
        !is_untimed(stats, fields)) {
        int64_t tpot_ns = (fields[NB_SAMPLE_LATENCY] - first_token_ns) / (tokens - 1 - early);
        feed_grouped(stats, NB_TIMING_TPOT, tpot_ns, is_first_pass);
    }
}

static inline uint64_t token_bounds_broken(const nb_stats *stats) {
    return stats->series[NB_TIMING_TTFT].over_bound + stats->series[NB_TIMING_TPOT].over_bound;
}

/* A system that is not a device logs copies of no length, which is no copy. */
static inline void feed_batch(nb_stats *stats, const int64_t *fields, bool is_first_pass) {
    feed(stats, NB_TIMING_COMPUTE, fields[NB_BATCH_COMPUTE], is_first_pass);
    if (fields[NB_BATCH_COPY_IN] == 0 && fields[NB_BATCH_COPY_OUT] == 0) return;
    feed(stats, NB_TIMING_COPY_IN, fields[NB_BATCH_COPY_IN], is_first_pass);
    feed(stats, NB_TIMING_COPY_OUT, fields[NB_BATCH_COPY_OUT], is_first_pass);
}

/* Late sending plus late reading. Each part may be unknown, which is negative. */
static inline int64_t client_lag(const int64_t *fields) {
    uint64_t sending = fields[NB_REQUEST_TAKEN] > 0 ? (uint64_t)fields[NB_REQUEST_TAKEN] : 0;
    uint64_t reading = fields[NB_REQUEST_LAG] > 0 ? (uint64_t)fields[NB_REQUEST_LAG] : 0;
    uint64_t held = fields[NB_REQUEST_HELD] > 0 ? (uint64_t)fields[NB_REQUEST_HELD] : 0;
    return (int64_t)(held + sending + reading);
}

static bool are_batches_settled(const nb_stats *stats) {
    return nb_series_is_settled(&stats->series[NB_TIMING_COMPUTE]) &&
           nb_series_is_settled(&stats->series[NB_TIMING_COPY_IN]) &&
           nb_series_is_settled(&stats->series[NB_TIMING_COPY_OUT]);
}

/* Every kind that is read starts with a sample's sequence number. */
static bool covers(const nb_stats *stats, const int64_t *fields) {
    return fields[NB_SAMPLE_SEQ] >= stats->first_seq && fields[NB_SAMPLE_SEQ] < stats->end_seq;
}

static const char *feed_file(nb_stats *stats, bool is_first_pass) {
    nb_reader *reader = nb_reader_open(stats->path, stats->error, sizeof stats->error);
    if (!reader) return stats->error;
    if (!is_first_pass && are_batches_settled(stats)) nb_reader_skip(reader, NB_RECORD_BATCH);
    for (nb_record record; nb_reader_next(reader, &record);) {
        const int64_t *fields = record.fields;
        bool has_tokens = record.kind == NB_RECORD_TOKEN_SAMPLE;
        if ((record.kind == NB_RECORD_SAMPLE || has_tokens) && covers(stats, fields)) {
            feed_sample(stats, fields, is_first_pass);
            if (has_tokens) {
                uint64_t over_before = token_bounds_broken(stats);
                feed_tokens(stats, fields, is_first_pass);
                bool is_late = fields[NB_SAMPLE_LATENCY] > stats->series[NB_TIMING_LATENCY].bound;
                bool is_unproven =
                    is_untimed(stats, fields) && stats->series[NB_TIMING_TPOT].bound < INT64_MAX;
                bool is_over = is_late || is_unproven || token_bounds_broken(stats) > over_before;
                stats->totals.token_samples_over += is_first_pass && is_over;
            }
        } else if (record.kind == NB_RECORD_QUERY && covers(stats, fields)) {
            feed(stats, NB_TIMING_QUERY_LATENCY, fields[NB_QUERY_LATENCY], is_first_pass);
        } else if (record.kind == NB_RECORD_BATCH && covers(stats, fields)) {
            feed_batch(stats, fields, is_first_pass);
        } else if (record.kind == NB_RECORD_TOKEN_GAP && covers(stats, fields)) {
            feed(stats, NB_TIMING_TOKEN_GAP, fields[NB_GAP_DURATION], is_first_pass);
        } else if (record.kind == NB_RECORD_REQUEST && covers(stats, fields)) {
            feed(stats, NB_TIMING_CLIENT_LAG, client_lag(fields), is_first_pass);
            stats->request_seq = fields[NB_REQUEST_SEQ];
            stats->early_tokens = fields[NB_REQUEST_EARLY_TOKENS] > 0 ? fields[NB_REQUEST_EARLY_TOKENS] : 0;
            stats->input_tokens = fields[NB_REQUEST_INPUT_TOKENS];
        } else if (record.kind == NB_RECORD_FAILED_SAMPLE && covers(stats, fields)) {
            if (is_first_pass && stats->groups.plan.windows) count_failure(stats, fields);
        }
    }
    const char *damage = nb_reader_damage(reader);
    if (damage) snprintf(stats->error, sizeof stats->error, "%s", damage);
    nb_reader_close(reader);
    return damage ? stats->error : NULL;
}

const char *nb_stats_scan(nb_stats *stats, nb_stats_totals *totals) {
    const char *error = feed_file(stats, true);
    for (int timing = 0; timing < NB_TIMINGS; timing++) {
        const nb_series *series = &stats->series[timing];
        stats->totals.timings[timing] = (nb_timing_summary){
            .count = series->count,
            .over_bound = series->over_bound,
            .min = series->min,
            .max = series->max,
            .mean = series->count ? (int64_t)(series->sum / series->count) : 0,
        };
    }
    *totals = stats->totals;
    return stats->groups.lacks_memory ? OUT_OF_MEMORY : error;
}

static const char *settle_from_memory(nb_series *series) {
    while (!nb_series_is_settled(series)) {
        if (!nb_series_begin_feeding(series)) return OUT_OF_MEMORY;
        for (uint64_t i = 0; i < series->count; i++) nb_series_revisit(series, series->kept[i]);
        if (!nb_series_end_feeding(series)) return CHANGED;
    }
    return NULL;
}

static bool is_settled(const nb_stats *stats) {
    for (int timing = 0; timing < NB_TIMINGS; timing++) {
        if (!nb_series_is_settled(&stats->series[timing])) return false;
    }
    return true;
}

static const char *settle(nb_stats *stats) {
    for (int timing = 0; timing < NB_TIMINGS; timing++) {
        nb_series *series = &stats->series[timing];
        const char *error = series->count <= NB_KEPT_VALUES ? settle_from_memory(series) : NULL;
        if (error) return error;
    }
    while (!is_settled(stats)) {
        for (int timing = 0; timing < NB_TIMINGS; timing++) {
            if (!nb_series_begin_feeding(&stats->series[timing])) return OUT_OF_MEMORY;
        }
        const char *error = feed_file(stats, false);
        if (error) return error;
        for (int timing = 0; timing < NB_TIMINGS; timing++) {
            if (!nb_series_end_feeding(&stats->series[timing])) return CHANGED;
        }
    }
    return NULL;
}

const char *nb_stats_select(nb_stats *stats, nb_rank_request *requests, size_t count) {
    const char *error = NULL;
    for (size_t i = 0; i < count && !error; i++) {
        if (!nb_series_want(&stats->series[requests[i].timing], requests[i].rank)) {
            error = "a rank is out of range, or one timing has too many";
        }
    }
    if (!error) error = settle(stats);
    size_t next_window[NB_TIMINGS] = {0};
    for (size_t i = 0; i < count && !error; i++) {
        nb_timing timing = requests[i].timing;
        requests[i].value = stats->series[timing].windows[next_window[timing]++].low;
    }
    for (int timing = 0; timing < NB_TIMINGS; timing++) nb_series_close_windows(&stats->series[timing]);
    return error;
}

uint64_t nb_stats_count_below(const nb_stats *stats, nb_timing timing, int64_t edge) {
    return nb_series_count_below(&stats->series[timing], edge);
}
