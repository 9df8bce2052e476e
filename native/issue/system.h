/* The whole interface between the load generator and a measured system. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/platform.h"
#include "log/api.h"

typedef struct {
    uint64_t id; /* unique in the process; consecutive within a test */
    uint64_t index;
} nb_sample;

typedef struct {
    uint64_t id;
    const void *data; /* copied before the call returns, and only if the accuracy log wants it */
    size_t size;
    int64_t tokens; /* read only in a token test */
} nb_response;

/* The issuing thread makes all these calls. Only `issue` is required. */
typedef struct nb_system {
    void *self;
    /* Takes samples. It may complete them before it returns, or later from any thread. */
    void (*issue)(void *self, const nb_sample *samples, size_t count);
    /* No more samples follow in this phase, so none should wait for a batch to fill. */
    void (*flush)(void *self);
    /* Virtual clock only, and called after every issue and flush: does what is due at the clock's time and
     * returns when it next has something to do, or NB_NEVER. */
    int64_t (*step)(void *self);
    /* The thread is about to spin, sleep or leave the loop. A Python system lets go of the GIL here. */
    void (*release)(void *self);
    /* The thread has slept, and will issue in a few microseconds. Sleep leaves the processor's caches and
     * predictors cold, so the system may run its own side of `issue`, with no effect. It is called only while
     * no sample is outstanding, several times, and no `release` need follow before `issue`. */
    void (*rehearse)(void *self);
    /* Real clock only. Server's queries and all follow-ups are handed over at least this long before they are
     * due, if they are known by then. The system itself then waits, and answers none before its time. */
    int64_t lead_ns;
} nb_system;

/* Any thread may make the calls below, at any time. A bad id is reported as a fault of the running test.
 * Those that return bool give false when no test is running. */

/* One reading of the test's clock stamps all the responses. */
bool nb_complete(const nb_response *responses, size_t count);
bool nb_first_token(const nb_response *responses, size_t count);

/* As nb_complete, for an answer that is given in parts. The first call finds NB_NOT_STAMPED, and stores the
 * reading that stamps them all. */
#define NB_NOT_STAMPED INT64_MIN
bool nb_complete_part(const nb_response *responses, size_t count, int64_t *at_ns);

/* For a system that knows when its answer came: `at_ns` is on the test's clock, and not in the future.
 * A `start_ns` between the sample's issue and its first token is logged in place of its scheduled time. */
bool nb_complete_at(const nb_response *response, int64_t start_ns, int64_t at_ns);
bool nb_first_token_at(const nb_response *response, int64_t at_ns);

/* An answer that another process timed. Its durations count from the sample's start. */
typedef struct {
    nb_response response;
    nb_response first_token; /* its data, if that is wanted */
    int64_t start_after_ns;  /* from the scheduled time, as far as the clocks agree */
    int64_t issue_delay_ns;
    int64_t first_token_ns; /* -1 for none */
    int64_t latency_ns;
} nb_timed_response;

/* Logs the durations as they are. The issuing thread learns of all of them at once. */
bool nb_complete_timed(const nb_timed_response *answers, size_t count);

/* As nb_complete. `prepare` runs just before a response's data is copied, with its position. */
bool nb_complete_prepared(const nb_response *responses, size_t count,
                          void (*prepare)(void *context, size_t position), void *context);

/* The same, for answers that came at `at_ns`. */
bool nb_complete_prepared_at(const nb_response *responses, size_t count,
                             void (*prepare)(void *context, size_t position), void *context, int64_t at_ns);

/* The system could not answer this sample. The test goes on, counts an error and ends INVALID.
 * A `stop_reason` that is not NULL also ends the test, before another query can take this one's place. */
bool nb_fail_sample(uint64_t id, nb_failure_cause cause, const char *reason, const char *stop_reason);

/* The system cannot go on. The test stops issuing and waiting, and keeps what it has. */
void nb_fail_system(const char *format, ...) NB_PRINTF(1, 2);

/* Whether the test is ending early or is over, for a system that works through a long query inline. */
bool nb_should_stop(void);

/* Whether the accuracy log wants this outstanding sample's data, for a system that pays to produce it. */
bool nb_wants_data(uint64_t id);

/* The number that the logs give this sample of the running test. */
uint64_t nb_sample_sequence(uint64_t id);

typedef struct {
    uint64_t sequence;
    int64_t scheduled_ns;
    uint32_t session; /* the log's, or 0 in a test that is not logged */
    bool wants_data;
} nb_sample_facts;

/* For a system that logs records of its own about an outstanding sample. False for any other id. */
bool nb_describe_sample(uint64_t id, nb_sample_facts *facts);
