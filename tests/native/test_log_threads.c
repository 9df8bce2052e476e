/* The protocol between logging threads and the IO thread. */
#include <fcntl.h>
#include <semaphore.h>
#include <sys/ioctl.h>

#include "base/platform.h"
#include "log_fixture.h"

#define WRITERS 4
#define RECORDS_EACH 50000

static uint32_t session;
static sem_t arrived;
static sem_t go_on;
static uint32_t writer_ids[WRITERS];

static pthread_t start(void *(*body)(void *), intptr_t argument) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 20);
    pthread_t thread;
    CHECK_EQUAL(pthread_create(&thread, &attributes, body, (void *)argument), 0);
    pthread_attr_destroy(&attributes);
    return thread;
}

static void join(pthread_t thread) { CHECK_EQUAL(pthread_join(thread, NULL), 0); }

static void pause_here(void) {
    sem_post(&arrived);
    sem_wait(&go_on);
}

static void close_cleanly(uint64_t warnings) {
    nb_log_close(session, "");
    CHECK(!nb_log_read_status().failure);
    CHECK_EQUAL(nb_log_read_status().warnings, warnings);
}

static void *write_many(void *writer) {
    writer_ids[(intptr_t)writer] = nb_thread_id();
    for (int seq = 0; seq < RECORDS_EACH; seq++) CHECK(log_sample(session, seq, (intptr_t)writer));
    return NULL;
}

static void records_arrive_once_in_order_with_their_thread(void) {
    for (int wait = 0; wait < 2; wait++) {
        session = open_log();
        nb_log_wait_when_full(wait);
        pthread_t threads[WRITERS];
        for (int i = 0; i < WRITERS; i++) threads[i] = start(write_many, i);
        for (int i = 0; i < 20; i++) nb_log_flush();
        for (int i = 0; i < WRITERS; i++) join(threads[i]);
        close_cleanly(0);

        int64_t next[WRITERS] = {0};
        nb_reader *reader = open_events();
        for (nb_record record; nb_reader_next(reader, &record);) {
            if (record.kind != NB_RECORD_SAMPLE) continue;
            CHECK_EQUAL(record.fields[0], next[record.fields[1]]++);
            CHECK_EQUAL(record.thread, writer_ids[record.fields[1]]);
        }
        nb_reader_close(reader);
        for (int i = 0; i < WRITERS; i++) CHECK_EQUAL(next[i], RECORDS_EACH);
    }
}

static void records_are_written_without_a_flush(void) {
    session = open_log();
    for (int count = 1; count <= 3; count++) {
        log_sample(session, count, 0);
        EVENTUALLY(count_records(NB_RECORD_SAMPLE) == count);
    }
    close_cleanly(0);
}

static void *write_one(void *seq) {
    CHECK(log_sample(session, (intptr_t)seq, 0));
    return NULL;
}

static void thousands_of_short_lived_threads_lose_nothing(void) {
    session = open_log();
    for (int i = 0; i < 2500; i++) join(start(write_one, i));
    nb_log_flush();
    CHECK_EQUAL(count_records(NB_RECORD_SAMPLE), 2500);
    close_cleanly(0);
}

static void *write_one_and_stay(void *seq) {
    write_one(seq);
    pause_here();
    return write_one(seq);
}

static void a_thread_beyond_the_slots_is_reported_and_served(void) {
    static pthread_t threads[NB_LOG_SLOTS];
    session = open_log();
    log_sample(session, 0, 0); /* this thread holds one slot */
    for (int i = 0; i < NB_LOG_SLOTS; i++) {
        if (i == NB_LOG_SLOTS - 1) {
            nb_log_flush();
            CHECK_EQUAL(nb_log_read_status().warnings, 0);
        }
        threads[i] = start(write_one_and_stay, i);
        sem_wait(&arrived);
    }
    EVENTUALLY(count_records(NB_RECORD_SAMPLE) == 1 + NB_LOG_SLOTS);
    for (int i = 0; i < NB_LOG_SLOTS; i++) sem_post(&go_on);
    for (int i = 0; i < NB_LOG_SLOTS; i++) join(threads[i]);
    close_cleanly(1);
    CHECK_EQUAL(count_records(NB_RECORD_SAMPLE), 1 + 2 * NB_LOG_SLOTS);
    CHECK_EQUAL(occurrences(NB_FILE_DETAIL, "More than 1,024 threads"), 1);
}

static void *stall_mid_record(void *unused) {
    int64_t *fields = nb_log_begin(session, NB_RECORD_QUERY, 0);
    pause_here();
    memset(fields, 0, 3 * sizeof *fields);
    nb_log_commit();
    log_sample(nb_log_session(), 0, 0);
    return unused;
}

static void a_stalled_thread_holds_up_no_other(void) {
    session = open_log();
    pthread_t stalled = start(stall_mid_record, 0);
    sem_wait(&arrived);
    for (int count = 1; count <= 2; count++) { /* the first may be taken by a tick that began earlier */
        log_sample(session, count, 0);
        EVENTUALLY(count_records(NB_RECORD_SAMPLE) == count);
    }
    sem_post(&go_on);
    join(stalled);
    close_cleanly(0);
    CHECK_EQUAL(count_records(NB_RECORD_QUERY), 1);
    CHECK_EQUAL(occurrences(NB_FILE_DETAIL, "\"logger_swap_request_slots_retry_count\", \"value\": 0"), 0);
}

static void a_thread_stalled_at_close_is_reported_and_leaks_nothing(void) {
    session = open_log();
    pthread_t stalled = start(stall_mid_record, 0);
    sem_wait(&arrived);
    nb_log_close(session, "");
    CHECK(strstr(nb_log_read_status().failure, "stalled"));

    uint32_t next_session = open_log();
    sem_post(&go_on);
    join(stalled);
    session = next_session;
    close_cleanly(0);
    CHECK_EQUAL(count_records(NB_RECORD_QUERY), 0);
    CHECK_EQUAL(count_records(NB_RECORD_SAMPLE), 1);
}

static void *exit_mid_record(void *unused) {
    log_sample(session, 0, 0);
    CHECK(nb_log_begin(session, NB_RECORD_SAMPLE, 0));
    return unused;
}

static void a_thread_that_exits_mid_record_keeps_its_whole_ones(void) {
    session = open_log();
    join(start(exit_mid_record, 0));
    close_cleanly(0);
    CHECK_EQUAL(count_records(NB_RECORD_SAMPLE), 1);
}

static void *write_until_refused(void *unused) {
    (void)unused;
    intptr_t accepted = 0;
    while (log_sample(session, accepted, 0)) {
        if (++accepted == 100) sem_post(&arrived);
    }
    return (void *)accepted;
}

static void every_record_accepted_before_a_close_is_written(void) {
    for (int round = 0; round < 20; round++) {
        session = open_log();
        nb_log_wait_when_full(true);
        pthread_t thread = start(write_until_refused, 0);
        sem_wait(&arrived);
        close_cleanly(0);
        void *accepted;
        pthread_join(thread, &accepted);
        CHECK_EQUAL(count_records(NB_RECORD_SAMPLE), (intptr_t)accepted);
    }
}

static void a_closed_session_takes_nothing(void) {
    uint32_t closed = session = open_log();
    close_cleanly(0);
    CHECK(!log_sample(closed, 0, 0) && !log_sample(0, 0, 0));
    session = open_log();
    CHECK(log_sample(session, 0, 0) && !log_sample(closed, 0, 0) && !log_sample(0, 0, 0));
    nb_log_close(closed, "");
    CHECK_EQUAL(nb_log_session(), session);
    close_cleanly(0);
}

/* Holds the IO thread up as a slow disk would: it copies a long entry to a pipe that nobody reads yet. */
static struct {
    int pipe[2];
    int real_stdout;
} blockage;

static void open_with_blocked_io_thread(void) {
    CHECK_EQUAL(pipe(blockage.pipe), 0);
    int capacity = fcntl(blockage.pipe[1], F_SETPIPE_SZ, 4096);
    blockage.real_stdout = dup(STDOUT_FILENO);
    dup2(blockage.pipe[1], STDOUT_FILENO);
    nb_log_options options = default_options();
    options.copy_detail_to_stdout = true;
    session = open_with(options);
    char *text = calloc(1, (size_t)capacity + 1);
    nb_log_message(NB_LOG_INFO, "long", memset(text, 'x', (size_t)capacity));
    free(text);
    int queued = 0;
    EVENTUALLY(ioctl(blockage.pipe[0], FIONREAD, &queued) == 0 && queued > 0);
}

static void *discard_pipe(void *unused) {
    for (char bytes[4096]; read(blockage.pipe[0], bytes, sizeof bytes) > 0;) continue;
    return unused;
}

static void unblock_and_close(void) {
    pthread_t reader = start(discard_pipe, 0);
    nb_log_close(session, "");
    dup2(blockage.real_stdout, STDOUT_FILENO);
    close(blockage.real_stdout);
    close(blockage.pipe[1]);
    join(reader);
    close(blockage.pipe[0]);
}

#define BURST 200000 /* 9.6 MB: the buffer doubles twice */

static void *write_burst(void *reserved) {
    nb_log_reserve((size_t)reserved);
    for (int seq = 0; seq < BURST; seq++) CHECK(log_sample(session, seq, 0));
    return NULL;
}

static void a_buffer_grows_with_one_warning_and_marks(void) {
    open_with_blocked_io_thread();
    join(start(write_burst, 0));
    unblock_and_close();
    CHECK_EQUAL(count_records(NB_RECORD_SAMPLE), BURST);
    CHECK(!nb_log_has_failed());
    CHECK_EQUAL(occurrences(NB_FILE_DETAIL, "had to grow"), 1);
    CHECK_EQUAL(occurrences(NB_FILE_TRACE, "Log buffer grew"), 2);
    CHECK_EQUAL(occurrences(NB_FILE_SUMMARY, "1 warning encountered"), 1);
}

static void a_reserved_buffer_gives_no_warning(void) {
    open_with_blocked_io_thread();
    join(start(write_burst, (intptr_t)BURST * 48));
    unblock_and_close();
    CHECK_EQUAL(count_records(NB_RECORD_SAMPLE), BURST);
    CHECK_EQUAL(nb_log_read_status().warnings, 0);
}

/* The blobs are never filled, so their pages cost nothing, and a sample's blob is not written. */
static void *write_past_the_cap(void *unused) {
    for (int i = 0; i < 6; i++) {
        int64_t *fields = nb_log_begin(session, NB_RECORD_SAMPLE, NB_LOG_BUFFER_CAP / 4);
        CHECK_EQUAL(fields != NULL, i < 3);
        CHECK_EQUAL(nb_log_has_failed(), i >= 3);
        if (fields) nb_log_commit();
    }
    return unused;
}

static void records_past_the_cap_are_counted_and_fail_the_log(void) {
    open_with_blocked_io_thread();
    join(start(write_past_the_cap, 0));
    unblock_and_close();
    CHECK_EQUAL(count_records(NB_RECORD_SAMPLE), 3);
    CHECK(strstr(nb_log_read_status().failure, "were lost"));
    CHECK_EQUAL(occurrences(NB_FILE_DETAIL, "\"logger_lost_record_count\", \"value\": 3,"), 1);
    CHECK_EQUAL(occurrences(NB_FILE_SUMMARY, "1 ERROR encountered"), 1);
}

static void a_waiting_thread_never_grows_its_buffer(void) {
    session = open_log();
    nb_log_wait_when_full(true);
    join(start(write_burst, 0));
    close_cleanly(0);
    nb_reader *reader = open_events();
    int64_t tick[4];
    int ticks = 0;
    for (; nb_reader_read_rows(reader, NB_RECORD_IO_TICK, tick, 1); ticks++) CHECK(tick[2] * 48 <= 1 << 20);
    nb_reader_close(reader);
    CHECK(ticks > 10);
    CHECK_EQUAL(count_records(NB_RECORD_SAMPLE), BURST);
}

int main(void) {
    sem_init(&arrived, 0, 0);
    sem_init(&go_on, 0, 0);
    make_folder();
    RUN(records_arrive_once_in_order_with_their_thread);
    RUN(records_are_written_without_a_flush);
    RUN(thousands_of_short_lived_threads_lose_nothing);
    RUN(a_thread_beyond_the_slots_is_reported_and_served);
    RUN(a_stalled_thread_holds_up_no_other);
    RUN(a_thread_stalled_at_close_is_reported_and_leaks_nothing);
    RUN(a_thread_that_exits_mid_record_keeps_its_whole_ones);
    RUN(every_record_accepted_before_a_close_is_written);
    RUN(a_closed_session_takes_nothing);
    RUN(a_buffer_grows_with_one_warning_and_marks);
    RUN(a_reserved_buffer_gives_no_warning);
    RUN(records_past_the_cap_are_counted_and_fail_the_log);
    RUN(a_waiting_thread_never_grows_its_buffer);
    remove_folder();
    return 0;
}
