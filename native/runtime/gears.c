/* Tells AscendCL which shapes an input dataset has. Some of these calls block, so none is made in a phase. */
#include <string.h>

#include "runtime/executor.h"

static bool describe_inputs(nb_device *device, nb_acl_dataset *dataset, const int64_t *axes) {
    const nb_executor *executor = device->executor;
    for (size_t i = 0; i < executor->input_count; i++) {
        const nb_tensor_layout *input = &executor->options.layout->tensors[i];
        nb_acl_tensor *tensor =
            executor->acl.aclCreateTensorDesc(input->type, (int)input->rank, axes, input->format);
        if (!tensor) return nb_call_failed(device, "aclCreateTensorDesc", NB_ACL_NO_HOST_MEMORY);
        bool is_set = NB_CALL(device, aclmdlSetDatasetTensorDesc, dataset, tensor, i);
        executor->acl.aclDestroyTensorDesc(tensor); /* the dataset has a copy */
        if (!is_set) return false;
        axes += input->rank;
    }
    return true;
}

bool nb_choose_gear(nb_device *device, const nb_lane *lane, const nb_batch_slot *slot, size_t gear) {
    const nb_executor *executor = device->executor;
    nb_acl_dataset *dataset = slot->inputs[gear].handle;
    size_t index = executor->gear_input;
    if (executor->shaping == NB_STATIC) return true;
    if (executor->shaping == NB_BATCH_GEARS) {
        return NB_CALL(device, aclmdlSetDynamicBatchSize, lane->model, dataset, index,
                       executor->gears.batch[gear]);
    }
    const nb_layout *layout = executor->options.layout;
    const int64_t *axes = layout->gear_axes + gear * layout->axes_per_gear;
    if (executor->shaping == NB_FREE_SHAPES) return describe_inputs(device, dataset, axes);
    if (executor->shaping == NB_IMAGE_GEARS) {
        return NB_CALL(device, aclmdlSetDynamicHWSize, lane->model, dataset, index, (uint64_t)axes[0],
                       (uint64_t)axes[1]);
    }
    nb_acl_dims dims = {.count = layout->axes_per_gear};
    memcpy(dims.dims, axes, dims.count * sizeof *axes);
    return NB_CALL(device, aclmdlSetInputDynamicDims, lane->model, dataset, index, &dims);
}

bool nb_run_gear(nb_device *device, const nb_lane *lane, size_t gear) {
    const nb_batch_slot *slot = &lane->slots[0];
    return NB_CALL(device, aclmdlExecuteAsync, lane->model, slot->inputs[gear].handle, slot->outputs.handle,
                   lane->streams[NB_COMPUTE]) &&
           nb_stream_wait(device, lane->streams[NB_COMPUTE], device->executor->options.patience_ns);
}
