#include "issue/follow_ups.h"

#include <stdlib.h>

#include "issue/test.h"

typedef struct {
    int64_t due_ns;
    uint32_t index, ticket;
} booking;

struct nb_follow_ups {
    pthread_mutex_t lock; /* guards the next three */
    booking *heap;        /* none is due sooner than its parent */
    size_t count, capacity;
    /* The issuing thread's own. */
    uint64_t issued;
    uint64_t ended; /* conversations, at least */
};

nb_follow_ups *nb_follow_ups_new(void) {
    nb_follow_ups *self = calloc(1, sizeof *self);
    if (self) pthread_mutex_init(&self->lock, NULL);
    return self;
}

void nb_follow_ups_free(nb_follow_ups *self) {
    if (!self) return;
    pthread_mutex_destroy(&self->lock);
    free(self->heap);
    free(self);
}

static bool push(nb_follow_ups *self, booking added) {
    if (self->count == self->capacity) {
        size_t capacity = 2 * self->capacity + 64;
        booking *grown = realloc(self->heap, capacity * sizeof *grown);
        if (!grown) return false;
        self->heap = grown;
        self->capacity = capacity;
    }
    size_t at = self->count++;
    for (; at > 0 && self->heap[(at - 1) / 2].due_ns > added.due_ns; at = (at - 1) / 2)
        self->heap[at] = self->heap[(at - 1) / 2];
    self->heap[at] = added;
    return true;
}

static void remove_first(nb_follow_ups *self) {
    booking *heap = self->heap, last = heap[--self->count];
    size_t at = 0;
    for (size_t child = 1; child < self->count; child = 2 * at + 1) {
        if (child + 1 < self->count && heap[child + 1].due_ns < heap[child].due_ns) child++;
        if (heap[child].due_ns >= last.due_ns) break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = last;
}

bool nb_follow_up(uint64_t id, int64_t due_ns, uint32_t ticket) {
    nb_test *test = nb_enter_test();
    if (!test) return false;
    nb_follow_ups *self = test->follow_ups;
    const nb_slot *slot = self ? nb_flight_find(&test->flight, id - test->first_id) : NULL;
    bool is_booked = false;
    if (slot) {
        pthread_mutex_lock(&self->lock);
        is_booked = push(self, (booking){due_ns, slot->index, ticket});
        pthread_mutex_unlock(&self->lock);
        if (!is_booked) nb_fail_system("there is no memory left for a conversation's next turn");
    }
    nb_leave_test(test);
    return is_booked;
}

bool nb_issue_follow_up(nb_test *test, int64_t now, int64_t *next_ns) {
    nb_follow_ups *self = test->follow_ups;
    pthread_mutex_lock(&self->lock);
    booking first = self->count ? self->heap[0] : (booking){.due_ns = NB_NEVER};
    *next_ns = nb_hand_over_time(test, first.due_ns);
    if (*next_ns <= now) remove_first(self);
    pthread_mutex_unlock(&self->lock);
    if (*next_ns > now) return false;
    if (now < first.due_ns) now = first.due_ns; /* the system waits out its lead */

    nb_sample sample = {test->first_id + test->flight.next, (uint64_t)first.ticket << 32 | first.index};
    if (!nb_flight_add(&test->flight, first.index, false, first.due_ns, now)) {
        nb_fail_system("there is no room for a conversation's next turn");
        return true;
    }
    self->issued++;
    nb_flight_publish(&test->flight);
    nb_count_own(&test->issued, 1);
    nb_count_own(&test->calls, 1);
    test->system.issue(test->system.self, &sample, 1);
    nb_count_own(&test->calls, 1);
    return true;
}

void nb_drop_follow_ups(nb_test *test) {
    pthread_mutex_lock(&test->follow_ups->lock);
    test->follow_ups->count = 0;
    pthread_mutex_unlock(&test->follow_ups->lock);
}

uint64_t nb_open_conversations(nb_test *test) {
    nb_follow_ups *self = test->follow_ups;
    /* In this order, the booking of every answer that is counted is counted too. */
    uint64_t answered = nb_completed(test);
    pthread_mutex_lock(&self->lock);
    uint64_t followed = self->issued + self->count;
    pthread_mutex_unlock(&self->lock);
    /* A booking whose answer has yet to come hides an ending, perhaps one that was seen before. */
    if (answered > followed + self->ended) self->ended = answered - followed;
    return atomic_load_explicit(&test->issued, memory_order_relaxed) - self->issued - self->ended;
}
