/* A seed must give the same arrival times on every processor, though they pass through libm's log(). */
#include "check.h"
#include "issue/random.h"

static int64_t last_arrival_ns(double qps) {
    nb_random random;
    nb_random_seed(&random, 7);
    int64_t arrival_ns = 0;
    for (int i = 0; i < 200000; i++) arrival_ns += nb_random_gap_ns(&random, qps);
    return arrival_ns;
}

/* The figures are std::exponential_distribution's over std::mt19937, from libstdc++ on x86-64. */
static void arrivals_match_the_standard_library_to_the_nanosecond(void) {
    CHECK_EQUAL(last_arrival_ns(0.37), 540893703112021);
    CHECK_EQUAL(last_arrival_ns(400), 500326575575);
    CHECK_EQUAL(last_arrival_ns(1234567.8), 162005858);
}

int main(void) { RUN(arrivals_match_the_standard_library_to_the_nanosecond); }
