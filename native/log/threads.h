/* What the logging threads (producer.c, append.h) and the IO thread (collector.c) share.
 *
 * A thread has two buffers and a state word that holds the index of the active one and a WRITING flag.
 * It sets the flag with one read-modify-write, fills a record and clears the flag with a store. The IO thread
 * flips the index by compare-and-swap, only while the flag is clear, and then owns the other buffer. So a
 * thread never waits, and a thread that stalls mid-record holds up only its own records.
 *
 * The IO thread finds a thread through its slot, in which the thread also asks for a swap. A thread without
 * one, because all were taken or because it is exiting, is on a list that is visited at every tick.
 * Only the IO thread frees a thread's log. All of this is static, so a thread may outlive any session. */
#pragma once
#include "base/platform.h"
#include "log/kinds.h"
#include "log/log.h"

enum { NB_ACTIVE_INDEX = 1, NB_WRITING = 2 }; /* the state word */
enum { NB_WANTS_SWAP = 1 };                   /* set in a slot, beside its owner's address */

/* Past this a buffer wakes the IO thread early, which keeps the pages in use few at any rate. */
#define NB_EARLY_SWAP_BYTES ((size_t)256 << 10)

/* In a buffer, a record is this, its fields, and its blob padded to 8 bytes. */
typedef struct {
    uint32_t kind;
    uint32_t blob_size;
} nb_record_head;

static inline size_t nb_record_size(nb_record_kind kind, size_t blob_size) {
    return sizeof(nb_record_head) + nb_kinds[kind].field_count * sizeof(int64_t) + ((blob_size + 7) & ~7UL);
}

typedef struct {
    uint8_t *data;
    size_t used;  /* by committed records */
    size_t limit; /* a record that would end past it takes the slow path; at most `capacity` */
    size_t capacity;
    size_t touched;   /* the most that was used since pages were last given back */
    uint32_t session; /* whose records these are, or 0 once drained */
} nb_log_buffer;

typedef struct nb_thread_log {
    nb_log_buffer buffers[2];
    _Atomic uint32_t state;
    size_t pending_size;   /* of the record between begin and commit; the thread's own */
    size_t reserved_bytes; /* the thread's own */
    uint32_t id;
    _Atomic uintptr_t *slot;    /* NULL if it got none; constant once published */
    struct nb_thread_log *next; /* on the list of threads without a slot */
    atomic_bool exited;         /* the thread's last write to this struct */
    uint64_t drained_round;     /* the IO thread's own, as is the next */
    bool was_deferred;
} nb_thread_log;

typedef struct {
    _Atomic uint32_t session;
    atomic_bool failed;
    atomic_bool wait_when_full;

    _Atomic uint32_t wake_count; /* the futex that the IO thread sleeps on */
    _Atomic uint64_t warnings;
    _Atomic uint64_t errors;
    _Atomic uint64_t lost_records;
    _Atomic uint64_t slot_retries;
    _Atomic(nb_thread_log *) unslotted; /* a stack: threads push, the IO thread takes all */
    _Atomic uintptr_t slots[NB_LOG_SLOTS];
} nb_log_shared;

extern nb_log_shared nb_shared;

void nb_wake_io_thread(void);

/* In a forked child, which has none of the buffers: the calling thread starts afresh. */
void nb_forget_own_thread_log(void);

/* Maps or enlarges a buffer, keeping its contents. Returns false when there is no memory. */
bool nb_log_buffer_resize(nb_log_buffer *buffer, size_t capacity);

/* Gives the pages of a drained buffer back to the system, from `keep_bytes` on. */
void nb_log_buffer_trim(nb_log_buffer *buffer, size_t keep_bytes);

/* Returns NULL when there is no memory. */
nb_thread_log *nb_thread_log_new(size_t capacity);
void nb_thread_log_free(nb_thread_log *log);
