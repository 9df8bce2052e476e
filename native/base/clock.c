#include "base/clock.h"

int64_t nb_clock_read(const nb_clock *clock) { return nb_clock_now(clock); }
