/* Sets one device up and tears it down, in the order that AscendCL requires. */
#include <stdlib.h>

#include "runtime/executor.h"

/* A lane has at most three batches left to run, so only a hung stream takes this long. */
#define DRAIN_TIMEOUT_MS 60000

static uint64_t reserve_segment(void *context, uint64_t bytes) {
    nb_device *device = context;
    void *address = NULL;
    return NB_CALL(device, aclrtMalloc, &address, bytes, NB_ACL_HUGE_PAGES_FIRST) ? (uintptr_t)address : 0;
}

static void release_segment(void *context, uint64_t address, uint64_t bytes) {
    (void)bytes;
    NB_CALL((nb_device *)context, aclrtFree, (void *)(uintptr_t)address);
}

/* One model must not run on two streams at once, so each lane loads its own. */
static bool open_lane(nb_device *device, nb_lane *lane) {
    const nb_executor *executor = device->executor;
    const nb_executor_options *options = &executor->options;
    lane->has_model = NB_CALL(device, aclmdlLoadFromMem, options->model, options->model_bytes, &lane->model);
    if (!lane->has_model || !nb_device_note_model(device, lane)) return false;
    if (!executor->tensors && !nb_read_layout(device, lane->model)) return false;
    for (int stage = 0; stage < NB_STAGES; stage++) {
        if (!NB_CALL(device, aclrtCreateStream, &lane->streams[stage])) return false;
    }
    for (int i = 0; i < NB_SLOTS_PER_LANE; i++) {
        if (!nb_slot_open(device, lane, &lane->slots[i])) return false;
    }
    return true;
}

bool nb_device_open(nb_device *device) {
    nb_executor *executor = device->executor;
    device->is_set = NB_CALL(device, aclrtSetDevice, device->id);
    if (!device->is_set || !NB_CALL(device, aclrtCreateContext, &device->context, device->id)) return false;
    nb_pool_backing backing = {.context = device, .reserve = reserve_segment, .release = release_segment};
    device->pool = nb_pool_create(&(nb_pool_options){.policy = executor->options.allocator}, &backing);
    if (!device->pool) return nb_executor_fail(executor, "the host is out of memory");
    device->lanes = nb_executor_allocate(executor, executor->options.streams, sizeof *device->lanes);
    if (!device->lanes) return false;
    for (size_t i = 0; i < executor->options.streams; i++) {
        if (!open_lane(device, &device->lanes[i])) return false;
    }
    device->responses = nb_executor_allocate(executor, executor->options.batch, sizeof *device->responses);
    device->joined_outputs = nb_executor_allocate(executor, executor->output_bytes, 1);
    device->shortest_compute_ns = nb_executor_allocate(executor, executor->gears.count, sizeof(int64_t));
    return !nb_executor_has_failed(executor);
}

static size_t lane_count(const nb_device *device) {
    return device->lanes ? device->executor->options.streams : 0;
}

void nb_device_drain(nb_device *device) {
    NB_CALL(device, aclrtSetCurrentContext, device->context);
    for (size_t i = 0; i < lane_count(device); i++) {
        nb_lane *lane = &device->lanes[i];
        for (int stage = 0; stage < NB_STAGES; stage++) {
            NB_CALL(device, aclrtSynchronizeStreamWithTimeout, lane->streams[stage], DRAIN_TIMEOUT_MS);
        }
        lane->launched = lane->computed = lane->finished = lane->last_ticket = 0;
    }
    device->last_ticket = 0;
}

static void free_memory(nb_device *device) {
    for (size_t i = 0; i < lane_count(device); i++) {
        nb_lane *lane = &device->lanes[i];
        if (lane->has_model) NB_CALL(device, aclmdlUnload, lane->model);
        for (int slot = 0; slot < NB_SLOTS_PER_LANE; slot++) nb_slot_free_buffers(device, &lane->slots[slot]);
    }
    nb_pool_destroy(device->pool);
}

static void destroy_events_and_streams(nb_device *device) {
    for (size_t i = 0; i < lane_count(device); i++) {
        nb_lane *lane = &device->lanes[i];
        for (int slot = 0; slot < NB_SLOTS_PER_LANE; slot++)
            nb_slot_destroy_events(device, &lane->slots[slot]);
        for (int stage = 0; stage < NB_STAGES; stage++) {
            if (lane->streams[stage]) NB_CALL(device, aclrtDestroyStream, lane->streams[stage]);
        }
    }
}

void nb_device_close(nb_device *device) {
    if (device->context) {
        NB_CALL(device, aclrtSetCurrentContext, device->context);
        free_memory(device);
        destroy_events_and_streams(device);
        NB_CALL(device, aclrtDestroyContext, device->context);
    }
    if (device->is_set) NB_CALL(device, aclrtResetDevice, device->id);
    free(device->lanes);
    free(device->responses);
    free(device->joined_outputs);
    free(device->shortest_compute_ns);
}
