/* Learns a model's tensors and batch gears from its description. */
#include <stdlib.h>

#include "runtime/executor.h"

static int compare_gears(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static bool read_gears(nb_device *device, nb_acl_description *description) {
    nb_executor *executor = device->executor;
    nb_acl_gears *gears = &executor->gears;
    size_t batch = executor->options.batch;
    if (!NB_CALL(device, aclmdlGetDynamicBatch, description, gears)) return false;
    if (gears->count == 0) {
        *gears = (nb_acl_gears){.count = 1, .batch = {batch}};
        executor->buffer_batch = batch;
        executor->gear_input = SIZE_MAX;
        return true;
    }
    qsort(gears->batch, gears->count, sizeof *gears->batch, compare_gears);
    executor->buffer_batch = gears->batch[gears->count - 1];
    if (batch > executor->buffer_batch) {
        return nb_executor_fail(executor, "a batch of %zu exceeds the model's largest gear, %zu", batch,
                                executor->buffer_batch);
    }
    while (gears->count > 1 && gears->batch[gears->count - 2] >= batch) gears->count--;
    if (!NB_CALL(device, aclmdlGetInputIndexByName, description, NB_ACL_GEAR_INPUT, &executor->gear_input)) {
        return false;
    }
    executor->gear_input_bytes = executor->acl.aclmdlGetInputSizeByIndex(description, executor->gear_input);
    return true;
}

static bool add_tensor(nb_executor *executor, const char *role, size_t index, size_t bytes) {
    if (bytes == 0 || bytes % executor->buffer_batch != 0) {
        return nb_executor_fail(executor, "the model's %s %zu has %zu bytes, which is not a batch of %zu",
                                role, index, bytes, executor->buffer_batch);
    }
    executor->tensors[executor->tensor_count++].sample_bytes = bytes / executor->buffer_batch;
    return true;
}

static bool read_tensors(nb_executor *executor, nb_acl_description *description) {
    const nb_acl *acl = &executor->acl;
    size_t inputs = acl->aclmdlGetNumInputs(description);
    size_t outputs = acl->aclmdlGetNumOutputs(description);
    executor->tensors = nb_executor_allocate(executor, inputs + outputs, sizeof *executor->tensors);
    if (!executor->tensors) return false;
    for (size_t i = 0; i < inputs; i++) {
        if (i == executor->gear_input) continue;
        if (!add_tensor(executor, "input", i, acl->aclmdlGetInputSizeByIndex(description, i))) return false;
    }
    executor->input_count = executor->tensor_count;
    for (size_t i = 0; i < outputs; i++) {
        if (!add_tensor(executor, "output", i, acl->aclmdlGetOutputSizeByIndex(description, i))) return false;
        executor->output_bytes += executor->tensors[executor->tensor_count - 1].sample_bytes;
    }
    return true;
}

bool nb_read_layout(nb_device *device, uint32_t model) {
    nb_acl_description *description = device->executor->acl.aclmdlCreateDesc();
    if (!description) return nb_call_failed(device, "aclmdlCreateDesc", NB_ACL_NO_HOST_MEMORY);
    bool is_read = NB_CALL(device, aclmdlGetDesc, description, model) && read_gears(device, description) &&
                   read_tensors(device->executor, description);
    return NB_CALL(device, aclmdlDestroyDesc, description) && is_read;
}
