/* The system that does nothing, so that all of its latency is the tool's own. */
#include "issue/api.h"
#include "issue/system.h"

enum { RESPONSES_PER_CALL = 256 };

static void complete_at_once(void *self, const nb_sample *samples, size_t count) {
    (void)self;
    if (count == 1) { /* the loop below compiles to a string instruction, which takes 8 ns to start */
        nb_complete(&(nb_response){.id = samples->id}, 1);
        return;
    }
    nb_response responses[RESPONSES_PER_CALL];
    while (count > 0) {
        size_t taken = count < RESPONSES_PER_CALL ? count : RESPONSES_PER_CALL;
        for (size_t i = 0; i < taken; i++) responses[i] = (nb_response){.id = samples[i].id};
        nb_complete(responses, taken);
        samples += taken;
        count -= taken;
    }
}

const struct nb_system *nb_null_system(void) {
    static const nb_system system = {.issue = complete_at_once};
    return &system;
}
