/* The worker's side: an issue loop whose schedule comes over a link. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "issue/waiting.h"
#include "relay/api.h"
#include "relay/link.h"

enum { MOST_AT_ONCE = 80640 }; /* every usual batch size divides it */
static const int64_t IDLE_SLEEP_NS = 50 * NB_MILLISECOND;

typedef struct {
    uint64_t id;
    int64_t start_ns, start_after_ns;
    uint32_t index;
    bool wants_data, is_paced, is_offline, is_flush;
} order;

typedef struct {
    uint64_t id;
    int64_t start_after_ns;
} origin;

struct nb_relay {
    nb_link link;
    pthread_mutex_t lock; /* guards what follows, down to is_ended */
    nb_bytes inbox;       /* orders that the issuing thread has yet to take */
    size_t whole_size;    /* of the inbox, up to the end of its last whole group */
    nb_relay_report report;
    uint64_t in_hand;     /* ordered, and not yet answered */
    int64_t dry_since_ns; /* when that last fell to 0 */
    origin *origins;      /* of the samples in flight, by sequence number modulo origin_count */
    uint64_t origin_count;
    bool has_run_out;
    _Atomic bool is_ended; /* stored before the bell is rung */
    /* The issuing thread's own. */
    nb_bytes orders;
    int64_t busy_until_ns; /* when the system last let this thread go */
    nb_sample pending[MOST_AT_ONCE];
};

/* The reader stamps each order, so that its wait for a busy issuing thread is part of its latency. */
static void take(void *self, const nb_message *message, const unsigned char *bytes) {
    (void)bytes;
    nb_relay *relay = self;
    if (message->kind == NB_MESSAGE_END) {
        nb_test *test = nb_enter_test(); /* a system that works through many samples inline then stops */
        if (test) {
            nb_test_stop(test, NB_STOP_INTERRUPTED);
            nb_leave_test(test);
        }
        atomic_store(&relay->is_ended, true);
        return;
    }
    int64_t late_ns = nb_real_now() - message->order.due_ns;
    order taken = {.id = message->id,
                   .start_after_ns = message->order.scenario == NB_SERVER ? 0 : late_ns,
                   .index = message->order.index,
                   .wants_data = message->order.wants_data,
                   .is_paced = message->order.scenario == NB_SERVER,
                   .is_offline = message->order.scenario == NB_OFFLINE,
                   .is_flush = message->kind == NB_MESSAGE_FLUSH};
    taken.start_ns = message->order.due_ns + taken.start_after_ns;
    pthread_mutex_lock(&relay->lock);
    if (taken.is_paced) {
        relay->report.paced++;
        relay->report.late += late_ns > NB_MILLISECOND;
    }
    if (taken.is_offline && !relay->in_hand && relay->dry_since_ns)
        relay->report.starved_ns += taken.start_ns - relay->dry_since_ns;
    relay->in_hand += !taken.is_flush;
    if (nb_bytes_reserve(&relay->inbox, sizeof taken)) {
        memcpy(relay->inbox.bytes + relay->inbox.size, &taken, sizeof taken);
        relay->inbox.size += sizeof taken;
        if (!message->more_follow) relay->whole_size = relay->inbox.size;
    } else {
        relay->has_run_out = true;
    }
    pthread_mutex_unlock(&relay->lock);
}

static void caught_up(void *self) {
    (void)self;
    nb_wake_issuer();
}

static void hear(void *self, uint64_t sequence, const nb_slot *slot, int64_t now, const nb_response *response,
                 const char *reason, bool more_follow) {
    nb_relay *relay = self;
    pthread_mutex_lock(&relay->lock);
    origin from = relay->origins[sequence % relay->origin_count];
    if (!--relay->in_hand) relay->dry_since_ns = now;
    pthread_mutex_unlock(&relay->lock);
    if (!response) {
        nb_message failed = {.kind = NB_MESSAGE_FAILED_SAMPLE, .id = from.id, .size = strlen(reason)};
        nb_link_send(&relay->link, failed, NULL, 0, reason);
        return;
    }
    size_t token_size = slot->token_data ? slot->token_data->size : 0;
    nb_message message = {
        .kind = NB_MESSAGE_ANSWER, .more_follow = more_follow, .id = from.id, .size = token_size};
    if (slot->wants_data && response->data) message.size += response->size;
    message.answer.start_after_ns = from.start_after_ns;
    message.answer.issue_delay_ns = slot->issued_ns - slot->scheduled_ns;
    message.answer.first_token_ns = slot->first_token_ns;
    message.answer.latency_ns = now - slot->scheduled_ns;
    message.answer.tokens = response->tokens;
    message.answer.token_size = token_size;
    nb_link_send(&relay->link, message, token_size ? slot->token_data->bytes : NULL, token_size,
                 response->data);
}

/* Invariant: no two samples from flight.oldest to flight.next share a place. */
static bool note_origin(nb_relay *relay, nb_flight *flight, origin added) {
    pthread_mutex_lock(&relay->lock);
    if (flight->next - flight->oldest >= relay->origin_count) {
        uint64_t count = 2 * relay->origin_count + NB_CHUNK_SLOTS;
        origin *grown = malloc(count * sizeof *grown);
        if (!grown) {
            pthread_mutex_unlock(&relay->lock);
            return false;
        }
        for (uint64_t each = flight->oldest; relay->origin_count && each < flight->next; each++)
            grown[each % count] = relay->origins[each % relay->origin_count];
        free(relay->origins);
        relay->origins = grown;
        relay->origin_count = count;
    }
    relay->origins[flight->next % relay->origin_count] = added;
    pthread_mutex_unlock(&relay->lock);
    return true;
}

/* Adds what has come to the orders from `*next` on, and gives their end. */
static size_t collect(nb_relay *relay, size_t *next) {
    nb_bytes *orders = &relay->orders;
    size_t done = *next * sizeof(order);
    if (done && done >= orders->size - done) {
        orders->size -= done;
        memmove(orders->bytes, orders->bytes + done, orders->size);
        *next = 0;
    }
    pthread_mutex_lock(&relay->lock);
    nb_bytes *inbox = &relay->inbox;
    bool has_room = !relay->has_run_out && nb_bytes_reserve(orders, relay->whole_size);
    if (has_room && relay->whole_size) {
        memcpy(orders->bytes + orders->size, inbox->bytes, relay->whole_size);
        orders->size += relay->whole_size;
        inbox->size -= relay->whole_size;
        memmove(inbox->bytes, inbox->bytes + relay->whole_size, inbox->size);
        relay->whole_size = 0;
    }
    pthread_mutex_unlock(&relay->lock);
    if (!has_room) nb_fail_system("there is no memory left for the samples that are waiting");
    return orders->size / sizeof(order);
}

/* Issues the first of these when it is due, with all that are due by then. Gives how many that was. */
static size_t issue_due(nb_relay *relay, nb_waiter *waiter, const order *orders, size_t count) {
    nb_test *test = waiter->test;
    if (orders->is_flush) {
        if (test->system.flush) test->system.flush(test->system.self);
        return 1;
    }
    atomic_store_explicit(&test->phase_is_offline, orders->is_offline, memory_order_relaxed);
    nb_flight_oldest(&test->flight);
    int64_t now = nb_wait_until(waiter, orders->start_ns);
    size_t due = 0;
    for (; due < count && due < MOST_AT_ONCE && !orders[due].is_flush && orders[due].start_ns <= now; due++) {
        const order *each = &orders[due];
        /* A wait behind an inline call is the system's, and only the rest is this loop's delay. Without a
         * schedule that is no part of a latency. */
        int64_t delay_ns =
            now - (each->start_ns > relay->busy_until_ns ? each->start_ns : relay->busy_until_ns);
        int64_t unpaced_ns = each->is_paced ? 0 : delay_ns;
        relay->pending[due] = (nb_sample){test->first_id + test->flight.next, each->index};
        if (!note_origin(relay, &test->flight, (origin){each->id, each->start_after_ns + unpaced_ns}) ||
            !nb_flight_add(&test->flight, each->index, each->wants_data, each->start_ns + unpaced_ns,
                           each->start_ns + delay_ns)) {
            nb_fail_system("there is no room for more samples in flight");
            return due;
        }
    }
    nb_flight_publish(&test->flight);
    nb_count_own(&test->issued, due);
    if (due) test->system.issue(test->system.self, relay->pending, due);
    relay->busy_until_ns = nb_real_now();
    return due;
}

static void wait_for_news(const nb_test *test, uint32_t bell) {
    nb_release_system(test);
    nb_futex_wait(&nb_issuer_bell, bell, IDLE_SLEEP_NS);
}

/* A failed sample has been told already, and the coordinator's test finds bad tokens for itself. */
static const char *untold_fault(const nb_test *test) {
    static const nb_fault kinds[] = {NB_FAULT_SYSTEM_FAILED, NB_FAULT_COMPLETED_TWICE, NB_FAULT_UNKNOWN_ID,
                                     NB_FAULT_FIRST_TOKEN_LATE, NB_FAULT_FIRST_TOKEN_REPEATED};
    const char *text = NULL;
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        if (nb_test_faults(test, kinds[i], &text)) return text;
    return NULL;
}

void nb_relay_serve(nb_relay *relay, nb_test *test, nb_relay_report *report) {
    nb_waiter waiter;
    nb_waiter_open(&waiter, test, 0);
    test->listener = (nb_listener){relay, hear};
    int64_t usual_slack_ns = nb_set_timer_slack(1);
    nb_issuing_test = test;
    bool has_failed = false;
    for (size_t next = 0;;) {
        uint32_t bell = atomic_load(&nb_issuer_bell); /* before what it may be rung for is read */
        const char *fault = has_failed ? NULL : untold_fault(test);
        if (fault) {
            nb_message failed = {.kind = NB_MESSAGE_FAILED_SYSTEM, .size = strlen(fault)};
            nb_link_send(&relay->link, failed, NULL, 0, fault);
            has_failed = true;
        }
        if (atomic_exchange(&relay->is_ended, false)) break;
        size_t end = collect(relay, &next);
        if (next < end && !has_failed && !nb_is_stopping(test)) {
            next += issue_due(relay, &waiter, (const order *)relay->orders.bytes + next, end - next);
        } else {
            wait_for_news(test, bell);
        }
    }
    nb_release_system(test);
    nb_issuing_test = NULL;
    nb_set_timer_slack(usual_slack_ns);
    nb_phase_report unused;
    nb_test_close(test, &unused);
    pthread_mutex_lock(&relay->lock);
    relay->inbox.size = relay->whole_size = relay->orders.size = relay->in_hand = 0;
    relay->dry_since_ns = 0;
    *report = relay->report;
    relay->report = (nb_relay_report){0};
    pthread_mutex_unlock(&relay->lock);
    nb_link_send(&relay->link, (nb_message){.kind = NB_MESSAGE_ENDED}, NULL, 0, NULL);
}

nb_relay *nb_relay_create(int descriptor) {
    nb_relay *relay = calloc(1, sizeof *relay);
    if (!relay) return NULL;
    pthread_mutex_init(&relay->lock, NULL);
    int error = nb_link_open(&relay->link, descriptor, (nb_receiver){relay, take, caught_up});
    if (!error) return relay;
    free(relay);
    errno = error;
    return NULL;
}

void nb_relay_free(nb_relay *relay) {
    nb_link_close(&relay->link);
    pthread_mutex_destroy(&relay->lock);
    free(relay->inbox.bytes);
    free(relay->orders.bytes);
    free(relay->origins);
    free(relay);
}
