/* The simulator keeps AscendCL's rules, and its devices have finite memory and shared engines. */
#include <string.h>

#include "base/clock.h"
#include "base/platform.h"
#include "check.h"
#include "runtime/acl.h"
#include "sim/api.h"

#define OK(call) CHECK_EQUAL(call, NB_ACL_OK)

static const char PROGRAM[] =
    "npubench-program 1\nweights 3000\nworkspace 1000\ninput 64\noutput 64\ngear 1 1000\ngear 4 2500\n";

static nb_clock virtual_clock;
static const nb_acl *acl;
static nb_acl_context *context;
static nb_acl_stream *streams[2];
static nb_acl_event *events[2];

static void set_up(void) {
    virtual_clock = (nb_clock){.is_virtual = true};
    acl = nb_sim_open(&(nb_sim_options){.clock = &virtual_clock,
                                        .device_count = 2,
                                        .memory_bytes = 10000,
                                        .link_bytes_per_second = 1e9,
                                        .copy_overhead_ns = 10});
    CHECK(acl);
    OK(acl->aclrtCreateContext(&context, 0));
    for (int i = 0; i < 2; i++) {
        OK(acl->aclrtCreateStream(&streams[i]));
        OK(acl->aclrtCreateEventExWithFlag(&events[i], NB_ACL_EVENT_TIME_LINE));
    }
}

static void tear_down(void) {
    for (int i = 0; i < 2; i++) {
        OK(acl->aclrtDestroyEvent(events[i]));
        OK(acl->aclrtDestroyStream(streams[i]));
    }
    OK(acl->aclrtDestroyContext(context));
    CHECK_EQUAL(nb_sim_close(), 0);
}

static int64_t end_of(nb_acl_stream *stream) {
    OK(acl->aclrtRecordEvent(events[0], stream));
    return acl->event_time(events[0]);
}

static void *use_stream_without_context(void *unused) {
    CHECK_EQUAL(acl->aclrtRecordEvent(events[0], streams[0]), NB_ACL_NO_CONTEXT);
    return unused;
}

static void contexts_belong_to_threads_and_own_their_streams(void) {
    set_up();
    CHECK(!nb_sim_open(&(nb_sim_options){.link_bytes_per_second = 1}));
    CHECK_EQUAL(acl->aclInit(NULL), NB_ACL_REPEATED_INIT);
    CHECK_EQUAL(acl->aclrtSetDevice(2), NB_ACL_BAD_DEVICE);
    CHECK(strstr(acl->aclGetRecentErrMsg(), "no device 2"));
    CHECK(!acl->aclGetRecentErrMsg());
    pthread_t thread;
    CHECK_EQUAL(nb_thread_start(&thread, "other", use_stream_without_context, NULL), 0);
    pthread_join(thread, NULL);
    OK(acl->aclrtSetDevice(1));
    CHECK_EQUAL(acl->aclrtRecordEvent(events[0], streams[0]), NB_ACL_FOREIGN_STREAM);
    OK(acl->aclrtResetDevice(1));
    OK(acl->aclrtSetCurrentContext(context));
    tear_down();
}

static void memory_is_finite_and_padded(void) {
    set_up();
    void *address = NULL;
    uint32_t model = 0;
    CHECK_EQUAL(acl->aclrtMalloc(&address, 0, 0), NB_ACL_BAD_PARAMETER);
    CHECK_EQUAL(acl->aclrtMalloc(&address, 9953, 0), NB_ACL_ALLOCATION_FAILED);
    OK(acl->aclrtMalloc(&address, 9952, 0));
    CHECK_EQUAL(acl->aclmdlLoadFromMem(PROGRAM, strlen(PROGRAM), &model), NB_ACL_OUT_OF_MEMORY);
    OK(acl->aclrtFree(address));
    CHECK_EQUAL(acl->aclrtFree(address), NB_ACL_BAD_RUNTIME_PARAMETER);
    OK(acl->aclmdlLoadFromMem(PROGRAM, strlen(PROGRAM), &model));
    OK(acl->aclmdlUnload(model));
    CHECK_EQUAL(acl->aclmdlUnload(model), NB_ACL_BAD_MODEL_ID);
    tear_down();
}

static void copies_share_an_engine_each_way_and_block_unless_pinned(void) {
    set_up();
    uint8_t *device = NULL;
    void *pinned = NULL;
    uint8_t pageable[100] = {0};
    OK(acl->aclrtMalloc((void **)&device, 128, 0));
    OK(acl->aclrtMallocHost(&pinned, 100));
    memset(pinned, 7, 100);
    int in = NB_ACL_HOST_TO_DEVICE;
    int out = NB_ACL_DEVICE_TO_HOST;
    CHECK_EQUAL(acl->aclrtMemcpyAsync(device + 8, 100, pinned, 100, in, streams[0]), NB_ACL_UNALIGNED);
    CHECK_EQUAL(acl->aclrtMemcpyAsync(device, 99, pinned, 100, in, streams[0]), NB_ACL_BAD_PARAMETER);
    CHECK_EQUAL(acl->aclrtMemcpyAsync(device + 64, 100, pinned, 100, in, streams[0]),
                NB_ACL_BAD_RUNTIME_PARAMETER);
    OK(acl->aclrtMemcpyAsync(device, 100, pinned, 100, in, streams[0]));
    OK(acl->aclrtMemcpyAsync(device, 100, pinned, 100, in, streams[1]));
    CHECK_EQUAL(end_of(streams[1]), 220);
    OK(acl->aclrtMemcpyAsync(pinned, 100, device, 50, out, streams[0]));
    CHECK_EQUAL(end_of(streams[0]), 170);
    OK(acl->aclrtMemcpyAsync(pageable, 100, device, 100, out, streams[0]));
    CHECK_EQUAL(end_of(streams[0]), virtual_clock.virtual_ns);
    CHECK_EQUAL(pageable[99], 7);
    OK(acl->aclrtFreeHost(pinned));
    OK(acl->aclrtFree(device));
    tear_down();
}

static nb_acl_dataset *dataset_of(void *address, size_t bytes, int count) {
    nb_acl_dataset *dataset = acl->aclmdlCreateDataset();
    nb_acl_buffer *buffer = acl->aclCreateDataBuffer(address, bytes);
    while (count--) OK(acl->aclmdlAddDatasetBuffer(dataset, buffer));
    OK(acl->aclDestroyDataBuffer(buffer));
    return dataset;
}

static void a_model_runs_one_gear_on_one_stream_at_a_time(void) {
    set_up();
    uint32_t model = 0;
    void *memory = NULL;
    float ms = 0;
    OK(acl->aclmdlLoadFromMem(PROGRAM, strlen(PROGRAM), &model));
    OK(acl->aclrtMalloc(&memory, 256, 0));
    nb_acl_dataset *inputs = dataset_of(memory, 256, 2);
    nb_acl_dataset *outputs = dataset_of(memory, 256, 1);
    CHECK_EQUAL(acl->aclmdlExecuteAsync(model, outputs, outputs, streams[0]), NB_ACL_BAD_GRAPH_PARAMETER);
    CHECK_EQUAL(acl->aclmdlSetDynamicBatchSize(model, inputs, 1, 3), NB_ACL_NO_SUCH_GEAR);

    OK(acl->aclrtRecordEvent(events[1], streams[0]));
    OK(acl->aclmdlExecuteAsync(model, inputs, outputs, streams[0]));
    CHECK_EQUAL(end_of(streams[0]), 2500);
    CHECK_EQUAL(acl->aclrtEventElapsedTime(&ms, events[1], events[0]), NB_ACL_NO_TIMESTAMP);
    CHECK_EQUAL(acl->aclrtStreamWaitEvent(streams[1], events[0]), NB_ACL_BAD_RUNTIME_PARAMETER);
    CHECK_EQUAL(acl->aclmdlExecuteAsync(model, inputs, outputs, streams[1]), NB_ACL_EXECUTION_FAILED);
    CHECK_EQUAL(acl->aclmdlSetDynamicBatchSize(model, inputs, 1, 1), NB_ACL_BAD_GRAPH_PARAMETER);
    CHECK_EQUAL(acl->aclmdlUnload(model), NB_ACL_BAD_GRAPH_PARAMETER);

    virtual_clock.virtual_ns = 2500;
    OK(acl->aclrtEventElapsedTime(&ms, events[1], events[0]));
    CHECK(ms == 0.0025F);
    OK(acl->aclmdlSetDynamicBatchSize(model, inputs, 1, 1));
    OK(acl->aclmdlExecuteAsync(model, inputs, outputs, streams[1]));
    CHECK_EQUAL(end_of(streams[1]), 3500);
    OK(acl->aclrtSynchronizeStreamWithTimeout(streams[1], -1));
    OK(acl->aclmdlUnload(model));
    OK(acl->aclmdlDestroyDataset(inputs));
    OK(acl->aclmdlDestroyDataset(outputs));
    OK(acl->aclrtFree(memory));
    tear_down();
}

static void other_files_are_not_programs(void) {
    static const char *const FILES[] = {"",
                                        "IMOD",
                                        "npubench-program 2\ngear 1 1\n",
                                        "npubench-program 1\ngear 0 1\n",
                                        "npubench-program 1\ngear 2 1\ngear 1 1\n",
                                        "npubench-program 1\ngear 1 -1\n",
                                        "npubench-program 1\ngear 1 99999999999999999999999\n"};
    set_up();
    for (size_t i = 0; i < sizeof FILES / sizeof *FILES; i++) {
        uint32_t model = 0;
        CHECK_EQUAL(acl->aclmdlLoadFromMem(FILES[i], strlen(FILES[i]), &model), NB_ACL_UNREADABLE_MODEL);
    }
    tear_down();
}

static void closing_counts_what_was_left(void) {
    acl = nb_sim_open(
        &(nb_sim_options){.clock = &virtual_clock, .device_count = 1, .link_bytes_per_second = 1});
    OK(acl->aclrtSetDevice(0));
    nb_acl_dataset *dataset = acl->aclmdlCreateDataset();
    CHECK_EQUAL(nb_sim_close(), 2);
    OK(acl->aclmdlDestroyDataset(dataset));
}

int main(void) {
    RUN(contexts_belong_to_threads_and_own_their_streams);
    RUN(memory_is_finite_and_padded);
    RUN(copies_share_an_engine_each_way_and_block_unless_pinned);
    RUN(a_model_runs_one_gear_on_one_stream_at_a_time);
    RUN(other_files_are_not_programs);
    RUN(closing_counts_what_was_left);
}
