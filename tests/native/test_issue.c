/* The issue loop against systems that answer from other threads, twice, late or never. */
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "check.h"
#include "issue/api.h"
#include "issue/random.h"
#include "issue/system.h"

enum { WORKERS = 4, MOST_SAMPLES = 1 << 16 };

static const uint32_t SET[] = {3, 1, 4, 0, 2};

/* A queue that never wraps: the issuing thread appends ids, and workers claim them. */
static uint64_t ids[MOST_SAMPLES];
static _Atomic size_t appended;
static _Atomic size_t claimed;
static _Atomic bool quitting;
static _Atomic bool stalled;
static nb_clock clock_;

static void append(void *self, const nb_sample *samples, size_t count) {
    (void)self;
    size_t first = atomic_load(&appended);
    CHECK(first + count <= MOST_SAMPLES);
    for (size_t i = 0; i < count; i++) ids[first + i] = samples[i].id;
    atomic_store(&appended, first + count);
}

static void *answer(void *times) {
    while (!atomic_load(&quitting)) {
        size_t next = atomic_load(&claimed);
        if (next == atomic_load(&appended) || !atomic_compare_exchange_strong(&claimed, &next, next + 1)) {
            usleep(20);
            continue;
        }
        nb_response response = {.id = ids[next], .tokens = 2};
        nb_first_token(&response, 1);
        for (intptr_t i = 0; i < (intptr_t)times; i++) nb_complete(&response, 1);
    }
    return NULL;
}

static nb_test *open_test(const nb_system *system, nb_test_options options, bool is_virtual) {
    appended = claimed = 0;
    quitting = stalled = false;
    clock_ = (nb_clock){.is_virtual = is_virtual};
    nb_test *test = nb_test_open(system, &clock_, &options);
    CHECK(test);
    return test;
}

static nb_phase_plan plan_of(nb_scenario scenario, uint64_t queries, uint64_t samples_per_query) {
    return (nb_phase_plan){.scenario = scenario,
                           .set = SET,
                           .set_length = 5,
                           .unpadded_length = scenario == NB_MULTI_STREAM ? 6 - samples_per_query : 5,
                           .qps = 1e6,
                           .samples_per_query = samples_per_query,
                           .min_queries = queries};
}

static uint64_t faults(const nb_test *test, nb_fault kind) {
    const char *first = NULL;
    return nb_test_faults(test, kind, &first);
}

static uint64_t all_faults(const nb_test *test) {
    uint64_t count = 0;
    for (nb_fault kind = 0; kind < NB_FAULT_KINDS; kind++) count += faults(test, kind);
    return count;
}

static void end_test(nb_test *test) {
    nb_phase_report report;
    nb_test_close(test, &report);
    nb_test_free(test);
}

static void start_workers(pthread_t *workers, intptr_t times) {
    for (int i = 0; i < WORKERS; i++) CHECK(pthread_create(&workers[i], NULL, answer, (void *)times) == 0);
}

static void stop_workers(pthread_t *workers) {
    quitting = true;
    for (int i = 0; i < WORKERS; i++) pthread_join(workers[i], NULL);
}

static void the_engine_is_the_standard_one(void) {
    nb_random random;
    nb_random_seed(&random, NB_RANDOM_DEFAULT_SEED);
    for (int i = 1; i < 10000; i++) nb_random_word(&random);
    CHECK_EQUAL(nb_random_word(&random), 4123659995U); /* the value that the C++ standard requires */
}

static void threads_answer_every_scenario_in_one_test(void) {
    const nb_phase_plan plans[] = {plan_of(NB_SINGLE_STREAM, 300, 1), plan_of(NB_MULTI_STREAM, 300, 3),
                                   plan_of(NB_SERVER, 20000, 1), plan_of(NB_OFFLINE, 1, 20000)};
    nb_test *test = open_test(&(nb_system){.issue = append}, (nb_test_options){.tokens = true}, false);
    pthread_t workers[WORKERS];
    start_workers(workers, 1);
    for (size_t i = 0; i < 4; i++) {
        nb_phase_report report;
        nb_test_run_phase(test, &plans[i], &report);
        CHECK_EQUAL(report.stop, NB_STOP_FINISHED);
        CHECK_EQUAL(report.samples_completed, plans[i].min_queries * plans[i].samples_per_query);
        CHECK_EQUAL(report.samples_failed, 0);
    }
    stop_workers(workers);
    CHECK_EQUAL(all_faults(test), 0);
    end_test(test);
}

static void each_second_answer_is_a_fault_even_as_slots_are_reused(void) {
    nb_test *test = open_test(&(nb_system){.issue = append}, (nb_test_options){0}, false);
    pthread_t workers[WORKERS];
    start_workers(workers, 2);
    nb_phase_plan plan = plan_of(NB_SERVER, 20000, 1);
    nb_phase_report report;
    nb_test_run_phase(test, &plan, &report);
    stop_workers(workers);
    nb_complete(&(nb_response){.id = ids[0]}, 1);
    CHECK_EQUAL(report.samples_completed, 20000);
    CHECK_EQUAL(faults(test, NB_FAULT_COMPLETED_TWICE), 20001);
    CHECK_EQUAL(all_faults(test), 20001);
    end_test(test);
}

static void *answer_for_ever(void *id) {
    while (!atomic_load(&quitting)) nb_complete(&(nb_response){.id = (uintptr_t)id}, 1);
    return NULL;
}

static void tests_can_end_under_a_thread_that_keeps_answering(void) {
    quitting = false;
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, answer_for_ever, (void *)ids[0]) == 0);
    for (int i = 0; i < 20; i++) {
        nb_test *test = open_test(nb_null_system(), (nb_test_options){0}, false);
        while (faults(test, NB_FAULT_EARLIER_TEST) == 0) usleep(50);
        end_test(test);
    }
    quitting = true;
    pthread_join(thread, NULL);
    CHECK(!nb_complete(&(nb_response){.id = ids[0]}, 1));
}

static void stall(void *context, size_t position) {
    (void)context;
    (void)position;
    stalled = true;
    while (!atomic_load(&quitting)) usleep(1000);
}

static void *answer_and_stall(void *unused) {
    while (atomic_load(&appended) == 0) usleep(50);
    nb_complete_prepared(&(nb_response){.id = ids[0]}, 1, stall, unused);
    return NULL;
}

static void append_and_await_stall(void *self, const nb_sample *samples, size_t count) {
    append(self, samples, count);
    while (!atomic_load(&stalled)) usleep(50);
}

static void a_thread_stalled_inside_a_completion_outlives_its_test(void) {
    nb_test_options options = {.timeout_ns = 5 * NB_MILLISECOND};
    nb_test *test = open_test(&(nb_system){.issue = append_and_await_stall}, options, false);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, answer_and_stall, NULL) == 0);
    nb_phase_plan plan = plan_of(NB_SINGLE_STREAM, 1, 1);
    plan.accuracy = true;
    nb_phase_report report;
    nb_test_run_phase(test, &plan, &report);
    CHECK_EQUAL(report.stop, NB_STOP_TIMEOUT);
    end_test(test);

    test = open_test(nb_null_system(), (nb_test_options){0}, false);
    quitting = true;
    pthread_join(thread, NULL);
    nb_test_run_phase(test, &plan, &report);
    CHECK_EQUAL(report.samples_completed, 5);
    CHECK_EQUAL(all_faults(test), 0);
    end_test(test);
}

/* On the virtual clock: serves one sample a millisecond, in order, and loses the one that `self` numbers. */
static int64_t serve(void *self) {
    static int64_t done_ns;
    if (clock_.virtual_ns == 0) done_ns = NB_NEVER;
    if (done_ns <= clock_.virtual_ns) {
        if (claimed != (uintptr_t)self) nb_complete(&(nb_response){.id = ids[claimed]}, 1);
        claimed++;
        done_ns = NB_NEVER;
    }
    if (done_ns == NB_NEVER && claimed < appended) done_ns = clock_.virtual_ns + NB_MILLISECOND;
    return done_ns;
}

static nb_phase_report serve_at(double qps, uintptr_t lost, const char *expected_text) {
    nb_system system = {.self = (void *)lost, .issue = append, .step = serve};
    nb_test *test = open_test(&system, (nb_test_options){.timeout_ns = NB_SECOND}, true);
    nb_phase_plan plan = plan_of(NB_SERVER, 5000, 1);
    plan.qps = qps;
    nb_phase_report report;
    nb_test_run_phase(test, &plan, &report);
    const char *text = "";
    CHECK_EQUAL(nb_test_faults(test, NB_FAULT_TIMEOUT, &text), expected_text != NULL);
    CHECK(!expected_text || strstr(text, expected_text));
    end_test(test);
    return report;
}

static void a_timeout_tells_a_lost_query_from_a_backlog(void) {
    CHECK_EQUAL(serve_at(500, UINTPTR_MAX, NULL).samples_completed, 5000);

    nb_phase_report lost = serve_at(500, 50, "query 50 ");
    CHECK_EQUAL(lost.stop, NB_STOP_TIMEOUT);
    CHECK(lost.end_ns > NB_SECOND && lost.end_ns < 1300 * NB_MILLISECOND);
    CHECK_EQUAL(lost.samples_completed + lost.samples_failed, lost.samples_issued);

    CHECK_EQUAL(serve_at(3000, UINTPTR_MAX, "overloaded").stop, NB_STOP_BACKLOG);
}

static void hang(void *self, const nb_sample *samples, size_t count) {
    stall(self, count);
    CHECK(!nb_complete(&(nb_response){.id = samples[0].id}, 1));
}

static void *close_when_stuck(void *test) {
    CHECK_EQUAL(nb_test_watch(test, 0), NB_WATCH_OVERDUE);
    CHECK_EQUAL(nb_test_watch(test, 0), NB_WATCH_STUCK);
    nb_phase_report report;
    CHECK(nb_test_close(test, &report));
    CHECK_EQUAL(report.samples_failed, 1);
    quitting = true;
    return NULL;
}

static void a_watcher_closes_a_test_whose_system_hangs(void) {
    nb_test *test =
        open_test(&(nb_system){.issue = hang}, (nb_test_options){.timeout_ns = NB_MILLISECOND}, false);
    pthread_t watcher;
    CHECK(pthread_create(&watcher, NULL, close_when_stuck, test) == 0);
    nb_phase_plan plan = plan_of(NB_SINGLE_STREAM, 10, 1);
    nb_phase_report report;
    nb_test_run_phase(test, &plan, &report);
    pthread_join(watcher, NULL);
    CHECK_EQUAL(report.stop, NB_STOP_TIMEOUT);
    CHECK_EQUAL(report.queries_issued, 1);
    end_test(test);
}

/* As a Python system does, it takes a lock to rehearse or to issue, and keeps it until it is released. */
static struct {
    bool is_held;
    bool answers;
    uint64_t issued;
    uint64_t rehearsals;
    uint64_t waits_while_held; /* calls long after the one before, with no release between */
    int64_t called_ns;
} actor;

static void act(void) {
    int64_t now = nb_real_now();
    actor.waits_while_held += actor.is_held && now - actor.called_ns > 100 * NB_MICROSECOND;
    actor.is_held = true;
    actor.called_ns = now;
}

static void perform(void *self, const nb_sample *samples, size_t count) {
    act();
    for (size_t i = 0; i < count; i++, actor.issued++) {
        nb_sample_facts facts;
        CHECK(nb_describe_sample(samples[i].id, &facts) && facts.scheduled_ns <= actor.called_ns);
        if (actor.answers) nb_complete(&(nb_response){.id = samples[i].id}, 1);
    }
    if (!actor.answers) append(self, samples, count);
}

static void rehearse(void *self) {
    (void)self;
    CHECK(actor.answers || actor.issued == 0);
    act();
    actor.rehearsals++;
}

static void release(void *self) {
    (void)self;
    actor.is_held = false;
}

static void answer_all(void *self) {
    (void)self;
    for (size_t i = 0; i < appended; i++) nb_complete(&(nb_response){.id = ids[i]}, 1);
}

static void only_an_idle_system_rehearses_and_no_query_is_early(void) {
    enum { QUERIES = 200 };
    const nb_system system = {
        .issue = perform, .flush = answer_all, .release = release, .rehearse = rehearse};
    for (int answers = 0; answers < 2; answers++) {
        memset(&actor, 0, sizeof actor);
        actor.answers = answers;
        nb_test *test = open_test(&system, (nb_test_options){0}, false);
        nb_phase_plan plan = plan_of(NB_SERVER, QUERIES, 1);
        plan.qps = 1000;
        nb_phase_report report;
        nb_test_run_phase(test, &plan, &report);
        CHECK_EQUAL(report.samples_completed, QUERIES);
        CHECK_EQUAL(all_faults(test), 0);
        CHECK(!actor.is_held);
        CHECK(actor.waits_while_held < QUERIES / 4); /* only if the thread lost its processor */
        CHECK(!answers || actor.rehearsals > 0);
        end_test(test);
    }
}

int main(void) {
    RUN(the_engine_is_the_standard_one);
    RUN(threads_answer_every_scenario_in_one_test);
    RUN(each_second_answer_is_a_fault_even_as_slots_are_reused);
    RUN(tests_can_end_under_a_thread_that_keeps_answering);
    RUN(a_thread_stalled_inside_a_completion_outlives_its_test);
    RUN(a_timeout_tells_a_lost_query_from_a_backlog);
    RUN(a_watcher_closes_a_test_whose_system_hangs);
    RUN(only_an_idle_system_rehearses_and_no_query_is_early);
    return 0;
}
