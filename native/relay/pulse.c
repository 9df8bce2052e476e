/* Round trips that show that a worker is alive, and what its clock reads. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/platform.h"
#include "relay/api.h"

enum { SLICE_MS = 10 };

nb_pulse_outcome nb_take_pulse(int descriptor, int64_t patience_ns, nb_pulse *pulse) {
    pulse->sent_ns = nb_real_now();
    if (send(descriptor, "?", 1, MSG_NOSIGNAL) != 1) return NB_PULSE_CLOSED;
    /* Slices are counted, and the clock is not read, so a long stop of this process takes only one. */
    for (pulse->silent_ns = 0; pulse->silent_ns < patience_ns;) {
        int ready = poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, SLICE_MS);
        if (ready == 0) pulse->silent_ns += SLICE_MS * NB_MILLISECOND;
        if (ready == 0 || (ready < 0 && errno == EINTR)) continue;
        ssize_t count = recv(descriptor, &pulse->theirs_ns, sizeof pulse->theirs_ns, MSG_WAITALL);
        pulse->back_ns = nb_real_now();
        return count == sizeof pulse->theirs_ns ? NB_PULSE_ANSWERED : NB_PULSE_CLOSED;
    }
    return NB_PULSE_SILENT;
}

static struct pollfd watched[2]; /* written before the thread starts, and its own from then on */

static void *answer_until_closed(void *unused) {
    (void)unused;
    for (;;) {
        if (poll(watched, 2, -1) < 0) continue;
        char asked;
        if (watched[1].revents || recv(watched[0].fd, &asked, 1, 0) != 1) break;
        int64_t now = nb_real_now();
        if (send(watched[0].fd, &now, sizeof now, MSG_NOSIGNAL) != sizeof now) break;
    }
    kill(0, SIGKILL);
    return NULL;
}

int nb_answer_pulses(int descriptor, int lifeline) {
    watched[0] = (struct pollfd){.fd = descriptor, .events = POLLIN};
    watched[1] = (struct pollfd){.fd = lifeline}; /* a hang-up is always reported */
    pthread_t thread;
    int error = nb_thread_start(&thread, "npubench pulse", answer_until_closed, NULL);
    return error ? error : pthread_detach(thread);
}
