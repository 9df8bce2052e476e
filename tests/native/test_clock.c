#include "base/clock.h"
#include "base/platform.h"
#include "check.h"

static void a_virtual_clock_stands_still(void) {
    nb_clock clock = {.is_virtual = true, .virtual_ns = 42};
    CHECK_EQUAL(nb_clock_read(&clock), 42);
}

static void the_real_clock_moves_over_a_sleep(void) {
    nb_clock clock = {0};
    _Atomic uint32_t word = 0;
    int64_t before = nb_clock_read(&clock);
    nb_futex_wait(&word, 0, 2 * NB_MILLISECOND);
    CHECK(nb_clock_read(&clock) - before >= NB_MILLISECOND);
}

int main(void) {
    RUN(a_virtual_clock_stands_still);
    RUN(the_real_clock_moves_over_a_sleep);
    return 0;
}
