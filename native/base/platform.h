/* The Linux and processor calls that the core needs. */
#pragma once
#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define NB_CACHE_LINE 64
#define NB_PRINTF(format_at, arguments_at) __attribute__((format(printf, format_at, arguments_at)))

/* The default model of a shared object calls the loader on each use, and mallocs on the first. */
#ifdef __GLIBC__
#define NB_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
#else
#define NB_THREAD_LOCAL _Thread_local
#endif

uint32_t nb_thread_id(void);

/* Starts a named thread with every signal blocked, so that signals reach the application's own threads.
 * Returns 0 or an errno value. */
int nb_thread_start(pthread_t *thread, const char *name, void *(*body)(void *), void *argument);

/* Sleeps while *word is `expected`, for at most timeout_ns. A signal or a wake ends it early. */
void nb_futex_wait(_Atomic uint32_t *word, uint32_t expected, int64_t timeout_ns);

/* Wakes every sleeper on `word`. It never blocks, and is safe in a signal handler. */
void nb_futex_wake(_Atomic uint32_t *word);

/* Sets how late the kernel may end this thread's sleeps, and returns the previous allowance. */
int64_t nb_set_timer_slack(int64_t slack_ns);

/* calloc, for blocks that may be huge and will be filled: page faults would cost more than the filling. */
void *nb_allocate_dense(size_t bytes);

/* A hint, which any address may be given. On x86 the builtin would only ask for a copy to read. */
static inline void nb_prefetch_to_write(uintptr_t address) {
#if defined(__x86_64__)
    __asm__ volatile("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch((const void *)address, 1);
#endif
}

static inline void nb_cpu_relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}
