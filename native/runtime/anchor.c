/* Puts a device's timestamps, which count from its boot, on the host's clock.
 *
 * Before each phase an event is recorded and awaited between two readings of the host's clock. The two clocks
 * then drift, so each batch corrects the offset by as little as keeps it inside the time in which the host
 * saw it happen. */
#include "log/log.h"
#include "runtime/executor.h"

#define ATTEMPTS 8

bool nb_device_anchor(nb_device *device) {
    nb_executor *executor = device->executor;
    device->is_anchored = false;
    if (executor->options.clock->is_virtual || !executor->acl.aclrtEventGetTimestamp) return true;
    if (!NB_CALL(device, aclrtSetCurrentContext, device->context)) return false;
    nb_acl_stream *stream = device->lanes[0].streams[NB_COPY_IN];
    nb_acl_event *event = device->lanes[0].slots[0].began[NB_COPY_IN];
    int64_t narrowest_ns = NB_NEVER;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        int64_t before_ns = nb_real_now();
        if (!NB_CALL(device, aclrtRecordEvent, event, stream) ||
            !nb_stream_wait(device, stream, executor->options.patience_ns)) {
            return false;
        }
        int64_t width_ns = nb_real_now() - before_ns;
        uint64_t us = 0;
        if (!NB_TRY(device, aclrtEventGetTimestamp, event, &us)) return !nb_executor_has_failed(executor);
        if (width_ns < narrowest_ns) {
            narrowest_ns = width_ns;
            device->clock_offset_ns = before_ns + width_ns / 2 - (int64_t)us * NB_MICROSECOND;
        }
    }
    device->is_anchored = true;
    return true;
}

bool nb_log_stage_starts(nb_device *device, const nb_batch_slot *slot, int64_t latest_copy_out_ns) {
    int64_t began_ns[NB_STAGES];
    for (int stage = 0; stage < NB_STAGES; stage++) {
        uint64_t us = 0;
        if (!NB_CALL(device, aclrtEventGetTimestamp, slot->began[stage], &us)) return false;
        began_ns[stage] = (int64_t)us * NB_MICROSECOND;
    }
    int64_t most_ns = latest_copy_out_ns - began_ns[NB_COPY_OUT];
    int64_t least_ns = slot->formed_ns - began_ns[NB_COPY_IN];
    if (device->clock_offset_ns > most_ns) device->clock_offset_ns = most_ns;
    if (device->clock_offset_ns < least_ns) device->clock_offset_ns = least_ns;

    int64_t *field = nb_log_begin(nb_log_session(), NB_RECORD_STAGE_STARTS, 0);
    if (!field) return true;
    *field++ = (int64_t)slot->first_sequence;
    for (int stage = 0; stage < NB_STAGES; stage++) *field++ = began_ns[stage] + device->clock_offset_ns;
    nb_log_commit();
    return true;
}
