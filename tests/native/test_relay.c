/* A hub and its relays, each relay in a forked process, since a process runs one test at a time. */
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "check.h"
#include "issue/system.h"
#include "relay/api.h"

enum { WORKERS = 3, FAILING_INDEX = 1, FATAL_INDEX = 2, TESTS = 7 };

static int hub_ends[WORKERS];
static nb_hub *hub;
static nb_clock clock_;

static void answer(void *self, const nb_sample *samples, size_t count) {
    (void)self;
    for (size_t i = 0; i < count; i++) {
        nb_sample_facts facts;
        CHECK(nb_describe_sample(samples[i].id, &facts));
        CHECK(nb_real_now() >= facts.scheduled_ns); /* never before it is due */
        if (samples[i].index == FATAL_INDEX) {
            nb_fail_system("the card fell out");
        } else if (samples[i].index == FAILING_INDEX) {
            nb_fail_sample(samples[i].id, NB_CAUSE_ERROR, "no such picture", NULL);
        } else {
            nb_complete(&(nb_response){.id = samples[i].id, .data = "yes", .size = 3}, 1);
        }
    }
}

static void be_worker(int descriptor) {
    nb_relay *relay = nb_relay_create(descriptor);
    CHECK(relay);
    for (int each = 0; each < TESTS; each++) {
        nb_test *test = nb_test_open(&(nb_system){.issue = answer}, &clock_, &(nb_test_options){0});
        nb_relay_report report;
        nb_relay_serve(relay, test, &report);
        nb_test_free(test);
        if (each == 0) CHECK_EQUAL(report.paced, 100); /* Server's queries go round in turn */
    }
    for (char unused; recv(descriptor, &unused, 1, MSG_PEEK) > 0;) continue;
    nb_relay_free(relay);
    _exit(0);
}

static char fault_text[2048];

static nb_phase_report run(nb_phase_plan plan, uint32_t index, nb_fault wanted) {
    nb_test *test =
        nb_test_open(nb_hub_system(hub), &clock_, &(nb_test_options){.timeout_ns = 60 * NB_SECOND});
    plan.set = &index;
    plan.set_length = plan.unpadded_length = 1;
    plan.qps = 1e4;
    if (!plan.samples_per_query) plan.samples_per_query = 1;
    nb_phase_report report, unused;
    nb_test_run_phase(test, &plan, &report);
    nb_hub_end(hub);
    for (uint32_t each = 0; each < WORKERS; each++)
        while (!nb_hub_has_ended(hub, each)) usleep(100);
    nb_test_close(test, &unused);
    const char *text = "";
    for (nb_fault kind = 0; kind < NB_FAULT_KINDS; kind++)
        CHECK((nb_test_faults(test, kind, &text) > 0) == (kind == wanted));
    snprintf(fault_text, sizeof fault_text, "%s", text);
    nb_test_free(test);
    return report;
}

static void every_loop_gets_each_answer_once(void) {
    const nb_phase_plan plans[] = {
        {.scenario = NB_SERVER, .min_queries = 300, .max_queries = 300},
        {.scenario = NB_SINGLE_STREAM, .min_queries = 300, .accuracy_probability = 1},
        {.scenario = NB_SINGLE_STREAM, .min_queries = 3000, .concurrency = 3000},
        {.scenario = NB_OFFLINE, .min_queries = 1, .samples_per_query = 20000, .sliced = true}};
    const uint64_t samples[] = {300, 300, 3000, 20000};
    for (size_t i = 0; i < 4; i++)
        CHECK_EQUAL(run(plans[i], 0, NB_FAULT_KINDS).samples_completed, samples[i]);
}

static const nb_phase_plan NINE = {.scenario = NB_SINGLE_STREAM, .min_queries = 9};

static void a_failed_sample_names_its_worker(void) {
    CHECK_EQUAL(run(NINE, FAILING_INDEX, NB_FAULT_SAMPLE_FAILED).samples_failed, 9);
    CHECK(strstr(fault_text, "a worker: no such picture"));
}

static void a_failed_system_stops_the_test_and_not_the_next(void) {
    CHECK_EQUAL(run(NINE, FATAL_INDEX, NB_FAULT_SYSTEM_FAILED).stop, NB_STOP_SYSTEM_FAILED);
    CHECK(!strcmp(fault_text, "a worker: the card fell out"));
    CHECK_EQUAL(run(NINE, 0, NB_FAULT_KINDS).samples_completed, 9);
}

int main(void) {
    for (int each = 0; each < WORKERS; each++) {
        int ends[2];
        CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
        hub_ends[each] = ends[0];
        if (!fork()) {
            for (int earlier = 0; earlier <= each; earlier++) close(hub_ends[earlier]);
            alarm(120);
            be_worker(ends[1]);
        }
        close(ends[1]);
    }
    hub = nb_hub_create(WORKERS, 4, 2, 20 * NB_MILLISECOND);
    for (int each = 0; each < WORKERS; each++) CHECK(!nb_hub_connect(hub, hub_ends[each], "a worker"));
    RUN(every_loop_gets_each_answer_once);
    RUN(a_failed_sample_names_its_worker);
    RUN(a_failed_system_stops_the_test_and_not_the_next);
    nb_hub_free(hub);
    for (int status, each = 0; each < WORKERS; each++) CHECK(wait(&status) > 0 && status == 0);
}
