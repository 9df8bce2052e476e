/* LoadGen's random streams: std::mt19937 under libstdc++'s distributions, bit for bit. */
#pragma once
#include <stddef.h>
#include <stdint.h>

enum { NB_RANDOM_WORDS = 624, NB_RANDOM_DEFAULT_SEED = 5489 };

typedef struct {
    uint32_t state[NB_RANDOM_WORDS];
    uint32_t position; /* the next unused word of state */
} nb_random;

void nb_random_seed(nb_random *random, uint32_t seed);
void nb_random_refill(nb_random *random);
void nb_random_shuffle(nb_random *random, uint32_t *values, uint32_t count);
/* A Poisson process's next gap, truncated to whole nanoseconds. */
int64_t nb_random_gap_ns(nb_random *random, double qps);

static inline uint32_t nb_random_word(nb_random *random) {
    if (random->position == NB_RANDOM_WORDS) nb_random_refill(random);
    uint32_t word = random->state[random->position++];
    word ^= word >> 11;
    word ^= (word << 7) & 0x9D2C5680U;
    word ^= (word << 15) & 0xEFC60000U;
    return word ^ (word >> 18);
}

/* Uniform in [0, bound), by Lemire's multiply and reject. */
static inline uint32_t nb_random_below(nb_random *random, uint32_t bound) {
    uint64_t product = (uint64_t)nb_random_word(random) * bound;
    if ((uint32_t)product < bound) {
        uint32_t biased = (0U - bound) % bound;
        while ((uint32_t)product < biased) product = (uint64_t)nb_random_word(random) * bound;
    }
    return (uint32_t)(product >> 32);
}

/* Uniform in [0, 1), from two words. */
static inline double nb_random_unit(nb_random *random) {
    double low = nb_random_word(random);
    double high = nb_random_word(random);
    double unit = (low + high * 0x1p32) * 0x1p-64;
    return unit < 1 ? unit : 1 - 0x1p-53;
}
