/* The logging threads' side of the protocol in threads.h. Atomics are sequentially consistent unless said. */
#include <string.h>

#include "base/clock.h"
#include "log/append.h"

/* With nb_log_wait_when_full, how far a thread may run ahead of the IO thread. */
#define WAIT_BYTES (2 * NB_EARLY_SWAP_BYTES)

nb_log_shared nb_shared;

NB_THREAD_LOCAL nb_thread_log *nb_own_log;

static pthread_key_t exit_key;

uint32_t nb_log_session(void) { return atomic_load(&nb_shared.session); }

bool nb_log_has_failed(void) { return atomic_load_explicit(&nb_shared.failed, memory_order_relaxed); }

void nb_log_wait_when_full(bool wait) { atomic_store(&nb_shared.wait_when_full, wait); }

void nb_wake_io_thread(void) {
    atomic_fetch_add(&nb_shared.wake_count, 1);
    nb_futex_wake(&nb_shared.wake_count);
}

static void push_unslotted(nb_thread_log *log) {
    log->next = atomic_load(&nb_shared.unslotted);
    while (!atomic_compare_exchange_weak(&nb_shared.unslotted, &log->next, log)) {
        atomic_fetch_add(&nb_shared.slot_retries, 1);
    }
}

static void on_thread_exit(void *argument) {
    nb_thread_log *log = argument;
    nb_own_log = NULL;
    atomic_fetch_and(&log->state, NB_ACTIVE_INDEX); /* a thread that ends mid-record leaves that one out */
    if (log->slot) {
        push_unslotted(log); /* first, so that a flush finds the log in one place or the other */
        atomic_store(log->slot, 0);
    }
    atomic_store(&log->exited, true);
}

__attribute__((constructor)) static void create_exit_key(void) {
    pthread_key_create(&exit_key, on_thread_exit);
}

void nb_forget_own_thread_log(void) {
    nb_own_log = NULL;
    pthread_setspecific(exit_key, NULL);
}

static bool claim_slot(nb_thread_log *log) {
    for (uint32_t i = 0; i < NB_LOG_SLOTS; i++) {
        uintptr_t vacant = 0;
        log->slot = &nb_shared.slots[(log->id + i) % NB_LOG_SLOTS];
        if (atomic_load(log->slot) != vacant) continue;
        if (atomic_compare_exchange_strong(log->slot, &vacant, (uintptr_t)log)) return true;
        atomic_fetch_add(&nb_shared.slot_retries, 1);
    }
    log->slot = NULL;
    return false;
}

static bool enrol_thread(size_t capacity) {
    nb_thread_log *log = nb_thread_log_new(capacity);
    if (!log) return false;
    log->id = nb_thread_id();
    log->reserved_bytes = capacity;
    if (!claim_slot(log)) push_unslotted(log);
    pthread_setspecific(exit_key, log);
    nb_own_log = log;
    return true;
}

static size_t capacity_for(size_t bytes) {
    size_t capacity = NB_LOG_BUFFER_BYTES;
    while (capacity < bytes && capacity < NB_LOG_BUFFER_CAP) capacity *= 2;
    return capacity;
}

static bool grow(nb_thread_log *log, nb_log_buffer *buffer, size_t record_size, bool is_timed) {
    size_t mark_size = nb_record_size(NB_RECORD_GROWTH, 0);
    size_t needed = buffer->used + mark_size + record_size;
    if (needed > NB_LOG_BUFFER_CAP) return false;
    bool is_reserved = needed <= log->reserved_bytes;
    if (!nb_log_buffer_resize(buffer, is_reserved ? log->reserved_bytes : capacity_for(needed))) return false;
    if (is_timed && !is_reserved) {
        int64_t *fields = nb_place_record(buffer, NB_RECORD_GROWTH, 0);
        fields[NB_GROWTH_TIME] = nb_real_now();
        fields[NB_GROWTH_CAPACITY] = (int64_t)buffer->capacity;
        buffer->used += mark_size;
    }
    return true;
}

typedef enum { HAS_ROOM, WAKE_IO_THREAD, WAIT_FOR_SWAP, NO_ROOM } room;

static room make_room(nb_thread_log *log, nb_log_buffer *buffer, uint32_t session, size_t size) {
    if (buffer->session != session) { /* the first record since a swap; any others are a closed session's */
        buffer->session = session;
        buffer->used = 0;
        buffer->limit = NB_EARLY_SWAP_BYTES;
        if (log->slot) atomic_fetch_or(log->slot, NB_WANTS_SWAP);
    }
    if (buffer->used + size <= buffer->limit) return HAS_ROOM;

    bool may_wait = atomic_load(&nb_shared.wait_when_full);
    if (buffer->used > 0 && buffer->limit == NB_EARLY_SWAP_BYTES) {
        buffer->limit = WAIT_BYTES;
        return WAKE_IO_THREAD;
    }
    if (buffer->used > 0 && may_wait) return WAIT_FOR_SWAP;
    if (buffer->used + size > buffer->capacity && !grow(log, buffer, size, !may_wait)) return NO_ROOM;
    if (!may_wait) buffer->limit = buffer->capacity;
    return HAS_ROOM;
}

static int64_t *lose_record(void) {
    atomic_fetch_add(&nb_shared.lost_records, 1);
    atomic_store(&nb_shared.failed, true);
    return NULL;
}

__attribute__((noinline)) static int64_t *begin_slowly(uint32_t session, nb_record_kind kind,
                                                       size_t blob_size) {
    if (session == 0 || session != nb_log_session()) return NULL;
    if (blob_size > NB_LOG_BUFFER_CAP) return lose_record();
    if (!nb_own_log && !enrol_thread(NB_LOG_BUFFER_BYTES)) return lose_record();
    nb_thread_log *log = nb_own_log;
    size_t size = nb_record_size(kind, blob_size);
    for (;;) {
        uint32_t state = nb_start_writing(log);
        nb_log_buffer *buffer = &log->buffers[state & NB_ACTIVE_INDEX];
        if (session != nb_log_session()) {
            nb_stop_writing(log, state);
            return NULL;
        }
        room found = state & ~NB_ACTIVE_INDEX ? NO_ROOM : make_room(log, buffer, session, size);
        if (found == HAS_ROOM) {
            log->pending_size = size;
            return nb_place_record(buffer, kind, blob_size);
        }
        nb_stop_writing(log, state); /* before waking the IO thread, which may take this very processor */
        if (found == NO_ROOM) return lose_record();
        nb_wake_io_thread();
        if (found == WAIT_FOR_SWAP) nb_futex_wait(&log->state, state, 10 * NB_MILLISECOND);
    }
}

int64_t *nb_log_begin(uint32_t session, nb_record_kind kind, size_t blob_size) {
    if (blob_size <= NB_EARLY_SWAP_BYTES) {
        size_t size = nb_record_size(kind, blob_size);
        uint32_t state;
        nb_log_buffer *buffer = nb_take_room(nb_own_log, session, size, &state);
        if (buffer) {
            nb_own_log->pending_size = size;
            return nb_place_record(buffer, kind, blob_size);
        }
    }
    return begin_slowly(session, kind, blob_size);
}

void nb_log_commit(void) {
    nb_thread_log *log = nb_own_log;
    uint32_t index = atomic_load_explicit(&log->state, memory_order_relaxed) & NB_ACTIVE_INDEX;
    log->buffers[index].used += log->pending_size;
    nb_stop_writing(log, index);
}

void nb_log_reserve(size_t bytes) {
    size_t capacity = capacity_for(bytes);
    if (!nb_own_log && (nb_log_session() == 0 || !enrol_thread(capacity))) return;
    if (capacity > nb_own_log->reserved_bytes) nb_own_log->reserved_bytes = capacity;
}

bool nb_log_append(uint32_t session, nb_record_kind kind, const int64_t *fields, const void *blob,
                   size_t blob_size) {
    int64_t *record = nb_log_begin(session, kind, blob_size);
    if (!record) return false;
    memcpy(record, fields, nb_kinds[kind].field_count * sizeof *fields);
    if (blob_size) memcpy(record + nb_kinds[kind].field_count, blob, blob_size);
    nb_log_commit();
    return true;
}

static void log_entry(nb_log_level level, const char *key, const char *value, bool is_json) {
    size_t key_size = strlen(key);
    size_t value_size = strlen(value);
    int64_t *fields = nb_log_begin(nb_log_session(), NB_RECORD_DETAIL, key_size + value_size);
    if (!fields) return;
    fields[NB_DETAIL_TIME] = nb_real_now();
    fields[NB_DETAIL_LEVEL] = level;
    fields[NB_DETAIL_IS_JSON] = is_json;
    fields[NB_DETAIL_KEY_BYTES] = (int64_t)key_size;
    mempcpy(mempcpy(fields + NB_DETAIL_FIELDS, key, key_size), value, value_size);
    if (level == NB_LOG_WARNING) atomic_fetch_add(&nb_shared.warnings, 1);
    if (level == NB_LOG_ERROR) atomic_fetch_add(&nb_shared.errors, 1);
    nb_log_commit();
    if (level == NB_LOG_ERROR) nb_wake_io_thread();
}

void nb_log_detail(nb_log_level level, const char *key, const char *json_value) {
    log_entry(level, key, json_value, true);
}

void nb_log_message(nb_log_level level, const char *key, const char *text) {
    log_entry(level, key, text, false);
}
