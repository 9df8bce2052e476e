/* The pool's lock. A mutex takes two atomic operations, which cost as much as the rest of a call; this takes
 * one. The price is that nobody wakes a waiter: it spins briefly, then naps, since the holder may be waiting
 * for the device. */
#pragma once
#include <stdatomic.h>
#include <stdbool.h>

/* All zeros is unlocked. */
typedef struct {
    atomic_bool held;
} nb_pool_lock;

/* Returns once the lock has been seen free. */
void nb_pool_lock_wait(const nb_pool_lock *lock);

/* The acquire here and the release below show each holder all that earlier holders wrote. */
static inline void nb_pool_lock_take(nb_pool_lock *lock) {
    while (atomic_exchange_explicit(&lock->held, true, memory_order_acquire)) nb_pool_lock_wait(lock);
}

static inline void nb_pool_lock_drop(nb_pool_lock *lock) {
    atomic_store_explicit(&lock->held, false, memory_order_release);
}
