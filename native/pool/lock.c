#include "pool/lock.h"

#include <time.h>

#include "base/platform.h"

#define SPINS 200
#define NAP_NS 20000

void nb_pool_lock_wait(const nb_pool_lock *lock) {
    for (int spins = 0; atomic_load_explicit(&lock->held, memory_order_relaxed);) {
        if (spins < SPINS) {
            spins++;
            nb_cpu_relax();
        } else {
            nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
        }
    }
}
