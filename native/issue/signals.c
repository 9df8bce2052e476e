/* Python runs a signal's handler only when its main thread runs bytecode, and the issue loop may run none
 * for a whole test. This tells the loop when it is worth taking the GIL to let a handler run. */
#include <errno.h>
#include <signal.h>

#include "issue/test.h"

_Atomic int nb_pending_signal;
static void (*_Atomic application_handlers[NSIG])(int);

static void note_signal(int number) {
    int saved_errno = errno;
    /* Before the application's handler, whose Python half clears it. */
    atomic_store(&nb_pending_signal, number);
    application_handlers[number](number);
    nb_wake_issuer();
    errno = saved_errno;
}

void nb_signal_hook(int number) {
    struct sigaction action;
    if (sigaction(number, NULL, &action) != 0 || action.sa_flags & SA_SIGINFO) return;
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN || action.sa_handler == note_signal)
        return;
    application_handlers[number] = action.sa_handler;
    action.sa_handler = note_signal;
    sigaction(number, &action, NULL);
}

int nb_signal_pending(void) { return atomic_load(&nb_pending_signal); }

void nb_signal_clear(void) { atomic_store(&nb_pending_signal, 0); }
