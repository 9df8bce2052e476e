/* A system whose samples an event loop turns into requests. The issuing thread only queues them, so it never
 * waits for the interpreter. The loop answers each once, with the times at which its bytes came. */
#pragma once
#include "issue/api.h"
#include "log/api.h"

typedef struct nb_requests nb_requests;

typedef struct {
    uint64_t id;
    uint64_t index;
    uint64_t sequence;
    int64_t scheduled_ns;
    uint32_t session;
    uint32_t ticket; /* of a follow-up, and 0 otherwise */
    bool wants_data;
} nb_request;

/* NULL, with errno set, on failure. `lead_ns` is the system's. */
nb_requests *nb_requests_create(int64_t lead_ns);
/* For the tests that open afterwards. */
void nb_requests_set_lead(nb_requests *requests, int64_t lead_ns);
void nb_requests_free(nb_requests *requests);
const struct nb_system *nb_requests_system(const nb_requests *requests);

/* Readable while a sample waits. Never read it. */
int nb_requests_descriptor(const nb_requests *requests);
/* False if none waits. Samples of a test that is ending are dropped. */
bool nb_requests_take(nb_requests *requests, nb_request *request);
void nb_requests_clear(nb_requests *requests);

/* Before the request is answered: as nb_follow_up. */
bool nb_request_follow_up(const nb_request *request, int64_t due_ns, uint32_t ticket);

/* In both, `record` holds a request record's fields after `seq`. `start_ns` is as in nb_complete_at, and the
 * other times count from it. `chunk_ns` has one for each chunk with text, at least one, in order. */
void nb_request_succeed(const nb_request *request, const int64_t *record, const int64_t *chunk_ns,
                        size_t chunks, int64_t start_ns, int64_t end_ns, int64_t tokens, const char *text,
                        size_t text_size, size_t first_chunk_size);
void nb_request_fail(const nb_request *request, const int64_t *record, nb_failure_cause cause,
                     const char *reason, const char *stop_reason);

/* Ends the test as a failure of the system. */
void nb_requests_stop(const char *reason);

/* A descriptor that wakes an event loop more precisely than epoll's timeout can, or -1 with errno set.
 * The caller closes it. It is readable from `in_ns` after it was last set, and never if that was 0. */
int nb_alarm_create(void);
void nb_alarm_set(int alarm, int64_t in_ns);
