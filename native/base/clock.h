/* Reading the time, inline for the hot paths. */
#pragma once
#include <time.h>

#include "base/api.h"

#define NB_NEVER INT64_MAX
#define NB_MICROSECOND INT64_C(1000)
#define NB_MILLISECOND INT64_C(1000000)
#define NB_SECOND INT64_C(1000000000)

static inline int64_t nb_real_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_RAW, &now);
    return now.tv_sec * NB_SECOND + now.tv_nsec;
}

static inline int64_t nb_clock_now(const nb_clock *clock) {
    return clock->is_virtual ? clock->virtual_ns : nb_real_now();
}
