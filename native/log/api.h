/* The event log: opening and closing it, detail entries, and reading it back. log.h adds the hot path. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A record is a row of 64-bit integers, for some kinds followed by a blob. kinds.c names the fields.
 * Times are nanoseconds on the run's clock, except in the logger's own kinds, where they are always real. */
typedef enum {
    /* start_ns, first_sample_seq, first_query_seq, samples_per_query, is_accuracy.
     * The issuer flushes after it, so that it precedes its samples in the file. */
    NB_RECORD_PHASE,
    /* seq, index, scheduled_ns, issue_delay_ns, latency_ns (from scheduled); logged at completion */
    NB_RECORD_SAMPLE,
    /* the same five, first_token_ns (from scheduled; -1 when there was none), tokens */
    NB_RECORD_TOKEN_SAMPLE,
    /* the same five (latency: until it failed or was given up), cause (an nb_failure_cause) */
    NB_RECORD_FAILED_SAMPLE,
    /* MultiStream only: first_sample_seq, scheduled_ns, latency_ns of the whole query */
    NB_RECORD_QUERY,
    /* first_sample_seq, samples, padded_to, device, stream, start_ns (the batch was formed), then durations
     * that follow one another: copy_in_ns, device_wait_ns, compute_ns, copy_out_ns */
    NB_RECORD_BATCH,
    /* seq, index, tokens (-1: not a token run), first_token_bytes (-1: no token_data).
     * Blob: the first token's data, then the response's. It goes to the accuracy log, never to events.bin. */
    NB_RECORD_ACCURACY,
    /* device, policy (0 ge, 1 torch), capacity_bytes (0: unknown), is_simulated. Precedes its memory records.
     */
    NB_RECORD_POOL,
    /* time_ns, device, stream, purpose, address (0: outside the pool), bytes (negative for a free), then the
     * device's totals afterwards: live_bytes, reserved_bytes */
    NB_RECORD_MEMORY,
    /* gear. Blob: that batch size's costs.json, compressed with zlib */
    NB_RECORD_KERNEL_COSTS,
    /* A batch's first_sample_seq, then when the device began each stage: copy_in_ns, compute_ns, copy_out_ns.
     * Only on the real clock, from a device that has timestamps. */
    NB_RECORD_STAGE_STARTS,
    /* One HTTP request, failed or not: seq, replica, status, then from the scheduled time taken_ns,
     * connected_ns, sent_ns, headers_ns, then input_tokens, cached_tokens, asked_tokens, chunks, reads,
     * counted_by, finish, lag_ns, held_ns, early_tokens, is_repeat, uncut_tokens, shared_tokens, turn,
     * pause_ns. -1 is unknown. README.md explains each. */
    NB_RECORD_REQUEST,
    /* seq, gap_ns: for each text chunk after the first of a reply that succeeded */
    NB_RECORD_TOKEN_GAP,
    /* One reading of a server's own metrics: time_ns, page, then the levels waiting, running, cache_use_ppm
     * and hit_rate_ppm, then what preemptions, prefix_hits and prefix_queries gained since that page's last
     * reading. -1 is unknown, as all of them are when the page did not answer. */
    NB_RECORD_SERVER_METRICS,
    /* Where a request's time went in a simulated server: seq, queued_ns, stalled_ns, preempted_ns,
     * preemptions, longest_gap_ns, and stalled_by: how many samples later (or earlier, if negative) the one
     * came whose prefill held it up for longest, or 0. */
    NB_RECORD_SERVED,
    /* A simulated server's step, or a row of them that only decoded the same number of sequences: start_ns,
     * duration_ns, replica, steps, decodes, chunks, prefill_tokens, preemptions, prefill_seq (the sample with
     * the longest chunk, or -1). */
    NB_RECORD_SERVER_STEP,
    /* seq, worker (from 0): which of several processes a sample was given to */
    NB_RECORD_DISPATCH,

    /* What the host did, always in real time. `name`, `domain` and `shapes` are ids of name records, and
     * sample_seq is the first sample of the measured function's call that was under way, or -1. */
    NB_RECORD_NAME, /* id, from 1. Blob: the text */
    NB_RECORD_SPAN, /* name, domain, start_ns, duration_ns, sample_seq; logged at its end */
    NB_RECORD_MARK, /* name, domain, time_ns, sample_seq */
    NB_RECORD_CALL, /* name, start_ns, duration_ns, self_ns, shapes (0: none); logged at its end */

    /* The logger's own. */
    NB_RECORD_THREAD,  /* id: the OS thread that logged the records that follow */
    NB_RECORD_DETAIL,  /* time_ns, level, is_json, key_bytes. Blob: the key, then the value */
    NB_RECORD_GROWTH,  /* time_ns, capacity_bytes */
    NB_RECORD_IO_TICK, /* start_ns, duration_ns, records */
    NB_RECORD_KINDS
} nb_record_kind;

/* Why a sample failed. Files hold these numbers, so they never change. */
typedef enum {
    NB_CAUSE_ERROR,
    NB_CAUSE_UNFINISHED,
    NB_CAUSE_CONNECTION,
    NB_CAUSE_STATUS,
    NB_CAUSE_EMPTY,
    NB_CAUSE_CUT_OFF,
    NB_CAUSE_MALFORMED,
    NB_CAUSE_TIMEOUT,
    NB_CAUSE_SERVER_ERROR,
    NB_CAUSE_CLIENT
} nb_failure_cause;

/* Both return NULL past the last one. */
const char *nb_record_kind_name(int kind);
const char *nb_record_field_name(int kind, int field);

typedef enum { NB_LOG_INFO, NB_LOG_WARNING, NB_LOG_ERROR } nb_log_level;

typedef enum {
    NB_FILE_SUMMARY,
    NB_FILE_DETAIL,
    NB_FILE_ACCURACY,
    NB_FILE_TRACE,
    NB_FILE_EVENTS,
    NB_FILES
} nb_log_file;

typedef struct {
    const char *paths[NB_FILES];
    bool virtual_clock;
    bool copy_detail_to_stdout;
    int64_t trace_samples; /* how many the trace takes as they come: -1 for all, 0 to turn tracing off */
} nb_log_options;

typedef struct {
    uint32_t session; /* 0 on failure */
    int error;        /* an errno value. EWOULDBLOCK: another run holds `file`. EALREADY: a log is open */
    nb_log_file file; /* the file that the error is about, or NB_FILES */
} nb_log_opening;

typedef struct {
    uint64_t warnings;
    uint64_t errors;
    const char *failure;         /* the first disk error or loss of records, as a sentence, or NULL */
    const char *own_warnings[2]; /* the logger's own, each NULL if it was not given */
} nb_log_status;

/* A session lasts from one open to its close; a process has one at a time, and a forked child starts with
 * none. Opening locks all the files before it empties any. */
nb_log_opening nb_log_open(const nb_log_options *options);

/* The open session, or 0. */
uint32_t nb_log_session(void);

/* Writes what is left, then `summary` and the counts of warnings and errors.
 * Does nothing unless `session` is open. */
void nb_log_close(uint32_t session, const char *summary);

/* Of the latest session, as of its last flush. The texts last until the next one opens. */
nb_log_status nb_log_read_status(void);

/* Returns once every record committed before it is written. It blocks, so it is not for hot paths. */
void nb_log_flush(void);

/* Adds to the trace up to `limit` samples that it left out and that took at least this long. */
void nb_log_trace_slowest(int64_t min_latency_ns, int64_t limit);

/* Entries of the detail log, from any thread. An error is written at once. `text` may hold any bytes. */
void nb_log_detail(nb_log_level level, const char *key, const char *json_value);
void nb_log_message(nb_log_level level, const char *key, const char *text);

/* Logs a copy of one record. Returns false where nb_log_begin would return NULL. */
bool nb_log_append(uint32_t session, nb_record_kind kind, const int64_t *fields, const void *blob,
                   size_t blob_size);

/* Streams an events.bin in constant memory. reader.h reads it record by record. */
typedef struct nb_reader nb_reader;

/* Returns NULL on failure, with the cause in `error`. */
nb_reader *nb_reader_open(const char *path, char *error, size_t error_size);

/* Fills rows with the next records of one kind: its fields, then the thread. Returns how many; 0 at the end.
 */
size_t nb_reader_read_rows(nb_reader *reader, nb_record_kind kind, int64_t *rows, size_t max_rows);

/* Gives the next record of one kind: its fields, and its blob, which lasts until the next read. */
bool nb_reader_read_blob(nb_reader *reader, nb_record_kind kind, int64_t *fields, const uint8_t **blob,
                         size_t *blob_size);

/* Why reading stopped before the end, or NULL. A last record that is cut short is not damage. */
const char *nb_reader_damage(const nb_reader *reader);

void nb_reader_close(nb_reader *reader);
