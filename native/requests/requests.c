#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "issue/follow_ups.h"
#include "log/kinds.h"
#include "log/log.h"
#include "queue/queue.h"
#include "requests/api.h"

struct nb_requests {
    nb_system system;
    nb_queue *queue;
    int descriptor;
};

static void issue(void *queue, const nb_sample *samples, size_t count) {
    if (!nb_queue_push(queue, samples, count))
        nb_fail_system("there is no memory left to queue %zu more requests", count);
}

nb_requests *nb_requests_create(int64_t lead_ns) {
    nb_requests *requests = calloc(1, sizeof *requests);
    if (!requests) return NULL;
    requests->queue = nb_queue_create(1, 0);
    requests->descriptor = requests->queue ? nb_queue_descriptor(requests->queue) : -1;
    requests->system = (nb_system){.self = requests->queue, .issue = issue, .lead_ns = lead_ns};
    if (requests->descriptor >= 0) return requests;
    int error = errno;
    nb_requests_free(requests);
    errno = error;
    return NULL;
}

void nb_requests_set_lead(nb_requests *requests, int64_t lead_ns) { requests->system.lead_ns = lead_ns; }

void nb_requests_free(nb_requests *requests) {
    if (requests->queue) nb_queue_destroy(requests->queue);
    free(requests);
}

const nb_system *nb_requests_system(const nb_requests *requests) { return &requests->system; }

int nb_requests_descriptor(const nb_requests *requests) { return requests->descriptor; }

bool nb_requests_take(nb_requests *requests, nb_request *request) {
    nb_sample sample;
    nb_queue_batch batch = {.samples = &sample};
    nb_sample_facts facts;
    do {
        if (!nb_queue_try_take(requests->queue, &batch)) return false;
    } while (nb_should_stop() || !nb_describe_sample(sample.id, &facts));
    *request = (nb_request){.id = sample.id,
                            .index = (uint32_t)sample.index,
                            .sequence = facts.sequence,
                            .scheduled_ns = facts.scheduled_ns,
                            .session = facts.session,
                            .ticket = nb_ticket_in(sample.index),
                            .wants_data = facts.wants_data};
    return true;
}

void nb_requests_clear(nb_requests *requests) { nb_queue_clear(requests->queue); }

bool nb_request_follow_up(const nb_request *request, int64_t due_ns, uint32_t ticket) {
    return nb_follow_up(request->id, due_ns, ticket);
}

/* Both kinds are logged before their sample is answered: the last answer lets the test close its log. */
static void log_request(const nb_request *request, const int64_t *record) {
    int64_t *fields = nb_log_begin(request->session, NB_RECORD_REQUEST, 0);
    if (!fields) return;
    fields[NB_REQUEST_SEQ] = (int64_t)request->sequence;
    memcpy(&fields[NB_REQUEST_REPLICA], record,
           (nb_kinds[NB_RECORD_REQUEST].field_count - 1) * sizeof *record);
    nb_log_commit();
}

static void log_gaps(const nb_request *request, const int64_t *chunk_ns, size_t chunks) {
    for (size_t i = 1; i < chunks; i++) {
        int64_t *fields = nb_log_begin(request->session, NB_RECORD_TOKEN_GAP, 0);
        if (!fields) continue;
        fields[NB_GAP_SEQ] = (int64_t)request->sequence;
        fields[NB_GAP_DURATION] = chunk_ns[i] - chunk_ns[i - 1];
        nb_log_commit();
    }
}

void nb_request_succeed(const nb_request *request, const int64_t *record, const int64_t *chunk_ns,
                        size_t chunks, int64_t start_ns, int64_t end_ns, int64_t tokens, const char *text,
                        size_t text_size, size_t first_chunk_size) {
    log_request(request, record);
    log_gaps(request, chunk_ns, chunks);
    nb_first_token_at(&(nb_response){request->id, text, first_chunk_size, 1}, start_ns + chunk_ns[0]);
    nb_complete_at(&(nb_response){request->id, text, text_size, tokens}, start_ns, start_ns + end_ns);
}

void nb_request_fail(const nb_request *request, const int64_t *record, nb_failure_cause cause,
                     const char *reason, const char *stop_reason) {
    log_request(request, record);
    nb_fail_sample(request->id, cause, reason, stop_reason);
}

void nb_requests_stop(const char *reason) { nb_fail_system("%s", reason); }
