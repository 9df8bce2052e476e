#include "issue/window.h"

#include "issue/waiting.h"

/* The issuing thread's own. A process runs one test at a time. */
static uint64_t first_query, end_query;
static void (*call_out)(bool opens);

void nb_set_window(uint64_t first, uint64_t end, void (*at_edge)(bool opens)) {
    first_query = first;
    end_query = end;
    call_out = at_edge;
}

nb_window nb_window_begin(void) { return (nb_window){.next_query = call_out ? first_query : UINT64_MAX}; }

static bool is_answered(nb_test *test) {
    nb_flight_oldest(&test->flight);
    return test->flight.oldest >= test->report.first_sample + end_query * test->report.samples_per_query;
}

int64_t nb_window_cross(nb_window *window, nb_test *test) {
    if (window->is_open && !is_answered(test)) return 0;
    window->is_open = !window->is_open;
    window->next_query = window->is_open ? end_query : UINT64_MAX;
    nb_release_system(test);
    int64_t before_ns = nb_clock_now(test->clock);
    call_out(window->is_open);
    return nb_clock_now(test->clock) - before_ns;
}
