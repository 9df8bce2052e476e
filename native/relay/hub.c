/* The coordinator's side: which worker gets each sample, and what its answer means here. */
#include <stdio.h>
#include <stdlib.h>

#include "issue/waiting.h"
#include "log/log.h"
#include "queue/queue.h"
#include "relay/api.h"
#include "relay/link.h"

/* In Offline a worker holds this many rounds of work, and besides what it answers in half of the lead, which
 * covers the way there and back. More would leave a slow worker with a backlog when the others have finished.
 */
enum { RESERVE_ROUNDS = 4 };

typedef struct {
    nb_hub *hub;
    nb_link link;
    char name[256];
    _Atomic int64_t offset_ns; /* relaxed: any recent value will do */
    /* Sent by the thread that holds the hub's lock, and answered by the link's reader. Both are relaxed,
     * since a stale count only moves a sample to another worker. They restart while the link is quiet. */
    _Atomic uint64_t sent, answered;
    _Atomic bool has_ended; /* its release store follows the reader's last answer */
    nb_message last_order;  /* under the hub's lock: kept until it is known whether more follow */
    bool has_last_order;
    nb_bytes answers; /* the reader's own: nb_timed_response, until it has caught up */
} worker;

struct nb_hub {
    nb_system system;
    uint32_t width, batch, connected;
    pthread_mutex_t lock; /* guards the next six */
    nb_scenario scenario;
    int64_t began_ns;
    uint32_t turn;
    uint64_t most_outstanding;
    nb_queue *backlog; /* Offline's samples, until a worker has room */
    nb_sample *taken;  /* room for `width` of them */
    worker workers[];
};

static uint64_t count_of(const _Atomic uint64_t *counter) {
    return atomic_load_explicit(counter, memory_order_relaxed);
}

static uint64_t in_hand(const worker *each) { return count_of(&each->sent) - count_of(&each->answered); }

static void send_last_order(worker *each, bool more_follow) {
    if (!each->has_last_order) return;
    each->has_last_order = false;
    each->last_order.more_follow = more_follow;
    nb_link_send(&each->link, each->last_order, NULL, 0, NULL);
}

static void order(nb_hub *hub, worker *chosen, nb_sample sample) {
    nb_sample_facts facts;
    if (!nb_describe_sample(sample.id, &facts)) return; /* its test is over */
    int64_t *fields = nb_log_begin(facts.session, NB_RECORD_DISPATCH, 0);
    if (fields) {
        fields[NB_DISPATCH_SEQ] = (int64_t)facts.sequence;
        fields[NB_DISPATCH_WORKER] = chosen - hub->workers;
        nb_log_commit();
    }
    nb_message message = {.kind = NB_MESSAGE_ORDER, .id = sample.id};
    message.order.due_ns =
        facts.scheduled_ns + atomic_load_explicit(&chosen->offset_ns, memory_order_relaxed);
    message.order.index = (uint32_t)sample.index;
    message.order.scenario = (uint8_t)hub->scenario;
    message.order.wants_data = facts.wants_data;
    atomic_fetch_add_explicit(&chosen->sent, 1, memory_order_relaxed);
    send_last_order(chosen, true);
    chosen->last_order = message;
    chosen->has_last_order = true;
}

/* Server's go round in turn, so that a seed repeats. Any other goes to the first of the least busy. */
static worker *choose(nb_hub *hub) {
    uint32_t best = hub->turn;
    for (uint32_t step = 1; step < hub->connected && hub->scenario != NB_SERVER; step++) {
        uint32_t other = (hub->turn + step) % hub->connected;
        if (in_hand(&hub->workers[other]) < in_hand(&hub->workers[best])) best = other;
    }
    hub->turn = (best + 1) % hub->connected;
    return &hub->workers[best];
}

/* Gives it one round of the backlog if it has room, and says so. */
static bool top_up(nb_hub *hub, worker *each) {
    double reserve_ns = (double)hub->system.lead_ns / 2, elapsed_ns = (double)(nb_real_now() - hub->began_ns);
    uint64_t reserve =
        (uint64_t)((double)count_of(&each->answered) * reserve_ns / (elapsed_ns + reserve_ns + 1));
    if (in_hand(each) >= (uint64_t)RESERVE_ROUNDS * hub->width + reserve) return false;
    nb_queue_batch round = {.samples = hub->taken};
    if (!nb_queue_try_take(hub->backlog, &round)) return false;
    for (size_t i = 0; i < round.count; i++) order(hub, each, round.samples[i]);
    return true;
}

static void share_backlog(nb_hub *hub) {
    for (bool gave = true; gave;) {
        gave = false;
        for (uint32_t i = 0; i < hub->connected; i++) gave |= top_up(hub, &hub->workers[i]);
    }
}

/* How many samples in a row go to one worker. A closed loop is shared out evenly, as far as batches allow. */
static size_t most_together(nb_hub *hub) {
    if (hub->scenario == NB_SERVER) return 1;
    if (hub->scenario == NB_MULTI_STREAM) return hub->batch;
    uint64_t outstanding = nb_outstanding(nb_issuing_test);
    if (outstanding > hub->most_outstanding) hub->most_outstanding = outstanding;
    uint64_t share = (hub->most_outstanding + hub->connected - 1) / hub->connected;
    return share && share < hub->batch ? share : hub->batch;
}

static void issue(void *self, const nb_sample *samples, size_t count) {
    nb_hub *hub = self;
    pthread_mutex_lock(&hub->lock);
    hub->scenario = nb_issuing_test->scenario;
    if (!hub->began_ns) hub->began_ns = nb_real_now();
    if (hub->scenario != NB_OFFLINE) {
        size_t together = most_together(hub);
        worker *chosen = NULL;
        for (size_t i = 0; i < count; i++) {
            if (i % together == 0) chosen = choose(hub);
            order(hub, chosen, samples[i]);
        }
    } else if (nb_queue_push(hub->backlog, samples, count)) {
        share_backlog(hub);
    } else {
        nb_fail_system("there is no memory left to queue %zu more samples", count);
    }
    for (uint32_t i = 0; i < hub->connected; i++) send_last_order(&hub->workers[i], false);
    pthread_mutex_unlock(&hub->lock);
}

static void tell_all(nb_hub *hub, nb_message_kind kind) {
    for (uint32_t i = 0; i < hub->connected; i++)
        nb_link_send(&hub->workers[i].link, (nb_message){.kind = kind}, NULL, 0, NULL);
}

static void flush(void *self) {
    nb_hub *hub = self;
    pthread_mutex_lock(&hub->lock); /* or it could end a group that a reader is in the midst of sending */
    tell_all(hub, NB_MESSAGE_FLUSH);
    pthread_mutex_unlock(&hub->lock);
}

static void keep_answer(worker *from, const nb_message *message, const unsigned char *bytes) {
    if (!nb_bytes_reserve(&from->answers, sizeof(nb_timed_response))) {
        nb_fail_system("there is no memory left for the answers of %s", from->name);
        return;
    }
    size_t token_size =
        message->answer.token_size < message->size ? message->answer.token_size : message->size;
    *(nb_timed_response *)(from->answers.bytes + from->answers.size) = (nb_timed_response){
        .response = {message->id, bytes + token_size, message->size - token_size, message->answer.tokens},
        .first_token = {message->id, bytes, token_size, 1},
        .start_after_ns = message->answer.start_after_ns,
        .issue_delay_ns = message->answer.issue_delay_ns,
        .first_token_ns = message->answer.first_token_ns,
        .latency_ns = message->answer.latency_ns};
    from->answers.size += sizeof(nb_timed_response);
}

/* For a query that ends on several hosts, which only this clock can time. The way there and back counts. */
static void time_here(nb_timed_response *answer, int64_t now) {
    nb_sample_facts facts;
    if (!nb_describe_sample(answer->response.id, &facts)) return;
    if (answer->first_token_ns >= 0) answer->first_token_ns += now - facts.scheduled_ns - answer->latency_ns;
    answer->latency_ns = now - facts.scheduled_ns;
    answer->start_after_ns = 0;
}

static void complete_kept(worker *from) {
    nb_timed_response *answers = (nb_timed_response *)from->answers.bytes;
    size_t count = from->answers.size / sizeof *answers;
    if (!count) return;
    from->answers.size = 0;
    int64_t now = nb_real_now();
    pthread_mutex_lock(&from->hub->lock);
    bool spans_workers = from->hub->scenario == NB_OFFLINE || from->hub->scenario == NB_MULTI_STREAM;
    pthread_mutex_unlock(&from->hub->lock);
    for (size_t i = 0; i < count && spans_workers; i++) time_here(&answers[i], now);
    nb_complete_timed(answers, count);
}

static void take(void *self, const nb_message *message, const unsigned char *bytes) {
    worker *from = self;
    if (message->kind != NB_MESSAGE_ANSWER) complete_kept(from); /* they came first */
    if (message->kind == NB_MESSAGE_ENDED) {
        atomic_store_explicit(&from->has_ended, true, memory_order_release);
        return;
    }
    /* Before the answer, which may let the next sample be issued. */
    if (message->kind != NB_MESSAGE_FAILED_SYSTEM)
        atomic_fetch_add_explicit(&from->answered, 1, memory_order_relaxed);
    if (message->kind == NB_MESSAGE_ANSWER) {
        keep_answer(from, message, bytes);
        return;
    }
    char reason[sizeof from->name + NB_FAULT_TEXT + 2];
    int length = (int)(message->size < NB_FAULT_TEXT ? message->size : NB_FAULT_TEXT - 1);
    snprintf(reason, sizeof reason, "%s: %.*s", from->name, length, (const char *)bytes);
    if (message->kind == NB_MESSAGE_FAILED_SAMPLE) {
        nb_fail_sample(message->id, NB_CAUSE_ERROR, reason, NULL);
    } else {
        nb_fail_system("%s", reason);
    }
}

static void caught_up(void *self) {
    worker *from = self;
    pthread_mutex_lock(&from->hub->lock);
    while (from->hub->scenario == NB_OFFLINE && top_up(from->hub, from)) continue;
    send_last_order(from, false);
    pthread_mutex_unlock(&from->hub->lock);
    complete_kept(from);
}

nb_hub *nb_hub_create(uint32_t workers, uint32_t width, uint32_t batch, int64_t lead_ns) {
    nb_hub *hub = calloc(1, sizeof *hub + workers * sizeof(worker));
    if (!hub) return NULL;
    hub->system = (nb_system){.self = hub, .issue = issue, .flush = flush, .lead_ns = lead_ns};
    hub->width = width;
    hub->batch = batch;
    pthread_mutex_init(&hub->lock, NULL);
    hub->backlog = nb_queue_create(width, 0);
    hub->taken = calloc(width, sizeof *hub->taken);
    if (hub->backlog && hub->taken) return hub;
    nb_hub_free(hub);
    return NULL;
}

int nb_hub_connect(nb_hub *hub, int descriptor, const char *name) {
    worker *added = &hub->workers[hub->connected];
    added->hub = hub;
    snprintf(added->name, sizeof added->name, "%s", name);
    int error = nb_link_open(&added->link, descriptor, (nb_receiver){added, take, caught_up});
    if (!error) hub->connected++;
    return error;
}

void nb_hub_free(nb_hub *hub) {
    for (uint32_t i = 0; i < hub->connected; i++) {
        nb_link_close(&hub->workers[i].link);
        free(hub->workers[i].answers.bytes);
    }
    if (hub->backlog) nb_queue_destroy(hub->backlog);
    pthread_mutex_destroy(&hub->lock);
    free(hub->taken);
    free(hub);
}

const nb_system *nb_hub_system(const nb_hub *hub) { return &hub->system; }

void nb_hub_set_offset(nb_hub *hub, uint32_t number, int64_t offset_ns) {
    atomic_store_explicit(&hub->workers[number].offset_ns, offset_ns, memory_order_relaxed);
}

void nb_hub_end(nb_hub *hub) {
    pthread_mutex_lock(&hub->lock);
    nb_queue_clear(hub->backlog);
    hub->began_ns = 0;
    hub->turn = 0;
    hub->most_outstanding = 0;
    for (uint32_t i = 0; i < hub->connected; i++) atomic_store(&hub->workers[i].has_ended, false);
    tell_all(hub, NB_MESSAGE_END);
    pthread_mutex_unlock(&hub->lock);
}

bool nb_hub_has_ended(nb_hub *hub, uint32_t number) {
    worker *each = &hub->workers[number];
    if (!atomic_load_explicit(&each->has_ended, memory_order_acquire)) return false;
    atomic_store(&each->sent, 0);
    atomic_store(&each->answered, 0);
    return true;
}
