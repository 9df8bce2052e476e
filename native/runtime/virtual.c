/* Steps every device on the issuing thread, for the virtual clock. */
#include "runtime/executor.h"

static bool enter(nb_device *device) {
    if (device->executor->current == device) return true;
    device->executor->current = device;
    return NB_CALL(device, aclrtSetCurrentContext, device->context);
}

static int64_t sooner(int64_t a, int64_t b) { return a < b ? a : b; }

/* The end of a batch's compute matters only to samples that wait; a later poll will find it anyway. */
static int64_t next_event_ns(const nb_device *device, bool has_waiting_samples) {
    const nb_executor *executor = device->executor;
    int64_t next = NB_NEVER;
    for (size_t i = 0; i < executor->options.streams; i++) {
        nb_lane *lane = &device->lanes[i];
        if (lane->finished < lane->launched) {
            next =
                sooner(next, executor->acl.event_time(nb_slot_of(lane, lane->finished)->ended[NB_COPY_OUT]));
        }
        if (has_waiting_samples && lane->computed < lane->launched) {
            next =
                sooner(next, executor->acl.event_time(nb_slot_of(lane, lane->computed)->ended[NB_COMPUTE]));
        }
    }
    return next;
}

int64_t nb_executor_step(void *self) {
    nb_executor *executor = self;
    size_t devices = executor->options.device_count;
    if (nb_executor_has_failed(executor)) return NB_NEVER;
    for (size_t i = 0; i < devices; i++) {
        nb_device *device = &executor->devices[i];
        if (enter(device)) nb_device_poll(device, executor->options.clock->virtual_ns);
    }
    int64_t next = NB_NEVER;
    while (nb_backlog_count(&executor->backlog) > 0) {
        nb_device *device = nb_next_device(executor);
        if (!enter(device) || !nb_device_dispatch(device, &next)) break;
    }
    if (nb_executor_has_failed(executor)) return NB_NEVER;
    bool has_waiting_samples = nb_backlog_count(&executor->backlog) > 0;
    for (size_t i = 0; i < devices; i++) {
        next = sooner(next, next_event_ns(&executor->devices[i], has_waiting_samples));
    }
    return next;
}
