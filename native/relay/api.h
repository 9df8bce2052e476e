/* One test over systems in other processes. The coordinator's test issues to a hub, which sends each sample
 * to a worker's relay. That gives it to the worker's own system when it is due, and sends back how long it
 * took on the worker's clock. Descriptors stay the caller's, and must outlive what they are given to. */
#pragma once
#include "issue/api.h"

typedef struct nb_hub nb_hub;
typedef struct nb_relay nb_relay;

/* NULL when memory is out. Each worker works on `width` samples at once, in batches of `batch`. */
nb_hub *nb_hub_create(uint32_t workers, uint32_t width, uint32_t batch, int64_t lead_ns);
/* Once for each worker, in order, before any test. Messages begin with `name`. Returns 0 or an errno. */
int nb_hub_connect(nb_hub *hub, int descriptor, const char *name);
/* No test may be using it. It shuts its sockets down. */
void nb_hub_free(nb_hub *hub);
const struct nb_system *nb_hub_system(const nb_hub *hub);
/* Any thread: the worker's clock, less this one. */
void nb_hub_set_offset(nb_hub *hub, uint32_t worker, int64_t offset_ns);
/* Outside a phase: drops what is waiting, and makes each worker's nb_relay_serve return. */
void nb_hub_end(nb_hub *hub);
/* Whether all that the worker sent before that has been taken in. */
bool nb_hub_has_ended(nb_hub *hub, uint32_t worker);

/* NULL, with errno set, on failure. */
nb_relay *nb_relay_create(int descriptor);
/* No test may be using it. It shuts its socket down. */
void nb_relay_free(nb_relay *relay);

typedef struct {
    uint64_t paced;     /* queries that had a time to be sent at */
    uint64_t late;      /* those of them that reached the worker over a millisecond after it */
    int64_t starved_ns; /* in Offline: for how long it had nothing to do, while more was to come */
} nb_relay_report;

/* Issues on this thread until the hub ends it, and closes the test. A fault that stops the test is sent to
 * the hub, whose test it fails. */
void nb_relay_serve(nb_relay *relay, nb_test *test, nb_relay_report *report);

/* One round trip. The other side read its clock between the two readings of ours. */
typedef struct {
    int64_t sent_ns, theirs_ns, back_ns;
    int64_t silent_ns; /* the part of the wait for which this process was running, to 10 ms */
} nb_pulse;

typedef enum { NB_PULSE_ANSWERED, NB_PULSE_SILENT, NB_PULSE_CLOSED } nb_pulse_outcome;

/* Time for which this process was itself stopped does not count against `patience_ns`. */
nb_pulse_outcome nb_take_pulse(int descriptor, int64_t patience_ns, nb_pulse *pulse);
/* Answers pulses on a thread that needs no GIL. When their socket or the pipe `lifeline` closes, it kills
 * this process's group, which must be its own. Returns 0 or an errno. */
int nb_answer_pulses(int descriptor, int lifeline);
