/* The common case of logging, inline for the record that every query makes. threads.h has the protocol. */
#pragma once
#include "log/threads.h"

/* The IO thread read these lines last, and the next locked instruction would wait for them to come back. */
enum { NB_LOG_PREFETCH_BYTES = 8 * NB_CACHE_LINE };

extern NB_THREAD_LOCAL nb_thread_log *nb_own_log; /* NULL before the thread's first record */

/* Returns the state from before. It acquires the IO thread's swap: its draining of the buffer that is active
 * now and, after the last swap of a session, the session's end. */
static inline uint32_t nb_start_writing(nb_thread_log *log) {
    return atomic_fetch_add(&log->state, NB_WRITING);
}

/* Releases the buffer's contents to the next swap. Nobody else changes the word while NB_WRITING is set. */
static inline void nb_stop_writing(nb_thread_log *log, uint32_t state) {
    atomic_store_explicit(&log->state, state, memory_order_release);
}

static inline int64_t *nb_place_record(nb_log_buffer *buffer, nb_record_kind kind, size_t blob_size) {
    nb_record_head *head = (nb_record_head *)(buffer->data + buffer->used);
    *head = (nb_record_head){.kind = kind, .blob_size = (uint32_t)blob_size};
    nb_prefetch_to_write((uintptr_t)head + NB_LOG_PREFETCH_BYTES);
    return (int64_t *)(head + 1);
}

/* The active buffer with NB_WRITING set, if it can take `size` bytes as it is. Otherwise NULL, with nothing
 * changed. The session is read with seq_cst after the flag is set: see nb_log_close. */
static inline nb_log_buffer *nb_take_room(nb_thread_log *log, uint32_t session, size_t size,
                                          uint32_t *state) {
    if (!log || session == 0) return NULL;
    *state = nb_start_writing(log);
    nb_log_buffer *buffer = &log->buffers[*state & NB_ACTIVE_INDEX];
    if (__builtin_expect(*state < NB_WRITING && session == atomic_load(&nb_shared.session) &&
                             session == buffer->session && buffer->used + size <= buffer->limit,
                         true)) {
        return buffer;
    }
    nb_stop_writing(log, *state);
    return NULL;
}

/* Logs a sample record if that is quick. False, with nothing logged, leaves it to nb_log_begin. */
static inline bool nb_log_sample_quickly(uint32_t session, int64_t sequence, int64_t index,
                                         int64_t scheduled_ns, int64_t issue_delay_ns, int64_t latency_ns) {
    const size_t size = sizeof(nb_record_head) + NB_SAMPLE_FIELDS * sizeof(int64_t);
    nb_thread_log *log = nb_own_log;
    uint32_t state;
    nb_log_buffer *buffer = nb_take_room(log, session, size, &state);
    if (!buffer) return false;
    size_t used = buffer->used + size;
    int64_t *fields = nb_place_record(buffer, NB_RECORD_SAMPLE, 0);
    fields[NB_SAMPLE_SEQ] = sequence;
    fields[NB_SAMPLE_INDEX] = index;
    fields[NB_SAMPLE_SCHEDULED] = scheduled_ns;
    fields[NB_SAMPLE_ISSUE_DELAY] = issue_delay_ns;
    fields[NB_SAMPLE_LATENCY] = latency_ns;
    buffer->used = used;
    nb_stop_writing(log, state);
    return true;
}
