/* Takes device and pinned memory, and keeps an account of the first for the event log. */
#include <stdlib.h>

#include "runtime/executor.h"

static bool note(nb_device *device, const nb_lane *lane, nb_purpose purpose, uint64_t address, size_t bytes) {
    nb_executor *executor = device->executor;
    if (executor->allocation_count == executor->allocation_room) {
        size_t room = 2 * executor->allocation_room + 64;
        nb_allocation *grown = realloc(executor->allocations, room * sizeof *grown);
        if (!grown) return nb_executor_fail(executor, "the host is out of memory");
        executor->allocations = grown;
        executor->allocation_room = room;
    }
    nb_pool_statistics pool;
    nb_pool_read_statistics(device->pool, &pool);
    executor->allocations[executor->allocation_count++] = (nb_allocation){
        .time_ns = nb_clock_now(executor->options.clock),
        .device = device->id,
        .stream = lane - device->lanes,
        .purpose = purpose,
        .address = (int64_t)address,
        .bytes = (int64_t)bytes,
        .live_bytes = (int64_t)(device->model_bytes + pool.live_bytes),
        .reserved_bytes = (int64_t)(device->model_bytes + pool.reserved_bytes),
    };
    return true;
}

/* A buffer passes between its lane's three streams, ordered by events, so the pool is told of none. */
uint8_t *nb_device_allocate(nb_device *device, const nb_lane *lane, nb_purpose purpose, size_t bytes) {
    uint64_t address = 0;
    nb_pool_status status = nb_pool_malloc(device->pool, nb_acl_padded(bytes), 0, 0, &address);
    if (status != NB_POOL_OK) {
        nb_executor_fail(device->executor, "cannot allocate %zu bytes on device %d: %s", bytes, device->id,
                         nb_pool_status_text(status));
        return NULL;
    }
    return note(device, lane, purpose, address, nb_acl_padded(bytes)) ? (uint8_t *)(uintptr_t)address : NULL;
}

static bool note_outside_pool(nb_device *device, const nb_lane *lane, nb_purpose purpose, size_t bytes) {
    device->model_bytes += bytes;
    return bytes == 0 || note(device, lane, purpose, 0, bytes);
}

bool nb_device_note_model(nb_device *device, const nb_lane *lane) {
    const nb_executor_options *options = &device->executor->options;
    size_t work = 0;
    size_t weights = 0;
    /* A model with free shapes takes its memory as it runs, and may refuse to say how much. */
    bool is_known =
        options->model_path
            ? NB_TRY(device, aclmdlQuerySize, options->model_path, &work, &weights)
            : NB_TRY(device, aclmdlQuerySizeFromMem, options->model, options->model_bytes, &work, &weights);
    if (!is_known) return !nb_executor_has_failed(device->executor);
    return note_outside_pool(device, lane, NB_FOR_WEIGHTS, weights) &&
           note_outside_pool(device, lane, NB_FOR_WORKSPACE, work);
}

bool nb_pin(nb_device *device, nb_pinned *memory, size_t bytes) {
    void *block = NULL;
    if (!NB_CALL(device, aclrtMallocHost, &block, bytes + NB_ACL_ALIGNMENT)) return false;
    size_t skipped = nb_round_up((uintptr_t)block, NB_ACL_ALIGNMENT) - (uintptr_t)block;
    *memory = (nb_pinned){.block = block, .bytes = (uint8_t *)block + skipped};
    return true;
}

void nb_unpin(nb_device *device, nb_pinned *memory) {
    if (memory->block) NB_CALL(device, aclrtFreeHost, memory->block);
    *memory = (nb_pinned){0};
}

const nb_allocation *nb_executor_allocations(const nb_executor *executor, size_t *count) {
    *count = executor->allocation_count;
    return executor->allocations;
}
