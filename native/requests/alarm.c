#include <sys/timerfd.h>

#include "requests/api.h"

enum { NS_PER_SECOND = 1000000000 };

int nb_alarm_create(void) { return timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC); }

void nb_alarm_set(int alarm, int64_t in_ns) {
    struct itimerspec when = {.it_value = {in_ns / NS_PER_SECOND, in_ns % NS_PER_SECOND}};
    timerfd_settime(alarm, 0, &when, NULL);
}
