/* A system with a lead gets its samples before they are due, and the schedule stays as it was. */
#include "base/clock.h"
#include "check.h"
#include "issue/api.h"
#include "issue/follow_ups.h"
#include "issue/system.h"

enum { QUERIES = 20, THINK_NS = 1000 };

/* An hour, so that nothing here waits or depends on how fast the machine is. */
static const int64_t LEAD_NS = 3600 * NB_SECOND;
static const uint32_t SET[] = {0};
static int64_t due_ns[2 * QUERIES];
static size_t seen;
static bool follows_up;

static void note_and_answer(void *self, const nb_sample *samples, size_t count) {
    (void)self;
    for (size_t i = 0; i < count; i++) {
        nb_sample_facts facts;
        CHECK(nb_describe_sample(samples[i].id, &facts));
        CHECK(facts.scheduled_ns - nb_real_now() > LEAD_NS / 2);
        due_ns[seen++] = facts.scheduled_ns;
        if (follows_up && !nb_ticket_in(samples[i].index))
            CHECK(nb_follow_up(samples[i].id, facts.scheduled_ns + THINK_NS, 1));
        nb_complete(&(nb_response){.id = samples[i].id}, 1);
    }
}

static const nb_phase_plan PLAN = {.scenario = NB_SERVER,
                                   .qps = 1e4,
                                   .min_queries = QUERIES,
                                   .samples_per_query = 1,
                                   .set = SET,
                                   .set_length = 1,
                                   .unpadded_length = 1};

static nb_phase_report run(bool converses) {
    seen = 0;
    follows_up = converses;
    nb_clock clock = {0};
    nb_test *test = nb_test_open(&(nb_system){.issue = note_and_answer, .lead_ns = LEAD_NS}, &clock,
                                 &(nb_test_options){.conversations = converses});
    nb_phase_report report, unused;
    nb_test_run_phase(test, &PLAN, &report);
    nb_test_close(test, &unused);
    nb_test_free(test);
    return report;
}

static void queries_come_early_with_their_usual_times(void) {
    int64_t usual_ns[QUERIES];
    nb_arrival_times(&PLAN, usual_ns);
    nb_phase_report report = run(false);
    CHECK_EQUAL(seen, QUERIES);
    for (size_t i = 0; i < QUERIES; i++) CHECK_EQUAL(due_ns[i] - report.start_ns, usual_ns[i]);
    CHECK_EQUAL(report.last_issued_ns, report.last_scheduled_ns);
    CHECK(report.end_ns >= report.last_issued_ns);
}

static void later_turns_come_early_too(void) { CHECK_EQUAL(run(true).samples_completed, 2 * QUERIES); }

static nb_sample held[QUERIES];

static void hold(void *self, const nb_sample *samples, size_t count) {
    (void)self;
    for (size_t i = 0; i < count; i++) held[seen++] = samples[i];
}

static void answer_held(void *self) {
    (void)self;
    for (size_t i = 0; i < seen; i++) nb_complete(&(nb_response){.id = held[i].id}, 1);
}

static nb_stop stop_with_all_held(int64_t lead_ns) {
    seen = 0;
    nb_clock clock = {0};
    nb_system system = {.issue = hold, .flush = answer_held, .lead_ns = lead_ns};
    nb_test *test = nb_test_open(&system, &clock, &(nb_test_options){0});
    nb_phase_plan plan = PLAN;
    plan.max_outstanding = 2;
    nb_phase_report report, unused;
    nb_test_run_phase(test, &plan, &report);
    nb_test_close(test, &unused);
    nb_test_free(test);
    return report.stop;
}

static void queries_within_the_lead_are_no_backlog(void) {
    CHECK_EQUAL(stop_with_all_held(LEAD_NS), NB_STOP_FINISHED);
    CHECK_EQUAL(stop_with_all_held(1), NB_STOP_MAX_OUTSTANDING);
}

int main(void) {
    RUN(queries_within_the_lead_are_no_backlog);
    RUN(queries_come_early_with_their_usual_times);
    RUN(later_turns_come_early_too);
}
