/* Asks a loaded .om file what it takes and gives, so that Python can choose its layout. */
#include <stdlib.h>
#include <string.h>

#include "runtime/executor.h"

_Static_assert(sizeof((nb_shape){0}).axes == sizeof((nb_acl_dims){0}).dims, "a shape holds any dims");

static void copy_dims(nb_shape *shape, const nb_acl_dims *dims) {
    shape->rank = dims->count < NB_ACL_MAX_DIMS ? dims->count : NB_ACL_MAX_DIMS;
    memcpy(shape->axes, dims->dims, shape->rank * sizeof *shape->axes);
}

bool nb_inspect_model(nb_executor *executor, nb_model_facts *facts) {
    nb_device *device = &executor->devices[0];
    if (!nb_describe(device, device->lanes[0].model, &executor->description)) return false;
    facts->input_count = executor->acl.aclmdlGetNumInputs(executor->description);
    facts->output_count = executor->acl.aclmdlGetNumOutputs(executor->description);
    size_t available = 0;
    /* A chip without HBM answers for its DDR. */
    return NB_TRY(device, aclrtGetMemInfo, NB_ACL_HBM, &available, &facts->device_memory_bytes) ||
           !nb_executor_has_failed(executor);
}

bool nb_inspect_input(nb_executor *executor, size_t index, nb_tensor_facts *facts) {
    const nb_acl *acl = &executor->acl;
    nb_acl_description *description = executor->description;
    nb_acl_dims dims = {0};
    if (!NB_CALL(&executor->devices[0], aclmdlGetInputDims, description, index, &dims)) return false;
    *facts = (nb_tensor_facts){.name = acl->aclmdlGetInputNameByIndex(description, index),
                               .type = acl->aclmdlGetInputDataType(description, index),
                               .format = acl->aclmdlGetInputFormat(description, index),
                               .bytes = acl->aclmdlGetInputSizeByIndex(description, index)};
    copy_dims(&facts->shape, &dims);
    return true;
}

bool nb_inspect_output(nb_executor *executor, size_t index, nb_tensor_facts *facts) {
    const nb_acl *acl = &executor->acl;
    nb_acl_description *description = executor->description;
    nb_acl_dims dims = {0};
    if (!NB_CALL(&executor->devices[0], aclmdlGetOutputDims, description, index, &dims)) return false;
    *facts = (nb_tensor_facts){.name = acl->aclmdlGetOutputNameByIndex(description, index),
                               .type = acl->aclmdlGetOutputDataType(description, index),
                               .bytes = acl->aclmdlGetOutputSizeByIndex(description, index)};
    copy_dims(&facts->shape, &dims);
    return true;
}

static bool read_batches(nb_device *device, nb_gear_facts *facts) {
    nb_acl_gears gears = {0};
    if (!NB_CALL(device, aclmdlGetDynamicBatch, device->executor->description, &gears)) return false;
    facts->shaping = NB_BATCH_GEARS;
    for (; facts->count < gears.count && facts->count < NB_ACL_MAX_GEARS; facts->count++) {
        facts->gears[facts->count] = (nb_shape){.rank = 1, .axes = {(int64_t)gears.batch[facts->count]}};
    }
    return true;
}

static bool read_image_sizes(nb_device *device, nb_gear_facts *facts) {
    nb_acl_image_sizes sizes = {0};
    if (!NB_CALL(device, aclmdlGetDynamicHW, device->executor->description, SIZE_MAX, &sizes)) return false;
    facts->shaping = NB_IMAGE_GEARS;
    for (; facts->count < sizes.count && facts->count < NB_ACL_MAX_GEARS; facts->count++) {
        const uint64_t *size = sizes.height_and_width[facts->count];
        facts->gears[facts->count] = (nb_shape){.rank = 2, .axes = {(int64_t)size[0], (int64_t)size[1]}};
    }
    return true;
}

static bool read_dims(nb_device *device, nb_gear_facts *facts) {
    nb_executor *executor = device->executor;
    size_t count = 0;
    if (!NB_CALL(device, aclmdlGetInputDynamicGearCount, executor->description, SIZE_MAX, &count))
        return false;
    if (count == 0 || count > sizeof facts->gears / sizeof *facts->gears) {
        return nb_executor_fail(executor, "the model has an input for its gear, and lists %zu gears", count);
    }
    nb_acl_dims *gears = nb_executor_allocate(executor, count, sizeof *gears);
    bool is_read =
        gears && NB_CALL(device, aclmdlGetInputDynamicDims, executor->description, SIZE_MAX, gears, count);
    facts->shaping = NB_DIMS_GEARS;
    for (; is_read && facts->count < count; facts->count++) {
        copy_dims(&facts->gears[facts->count], &gears[facts->count]);
    }
    free(gears);
    return is_read;
}

bool nb_inspect_gears(nb_executor *executor, nb_gear_facts *facts) {
    nb_device *device = &executor->devices[0];
    facts->count = 0;
    return read_batches(device, facts) && (facts->count > 0 || read_image_sizes(device, facts)) &&
           (facts->count > 0 || read_dims(device, facts));
}

bool nb_inspect_layout(nb_executor *executor, const nb_layout *layout) {
    nb_device *device = &executor->devices[0];
    nb_lane *lane = &device->lanes[0];
    executor->options.layout = layout;
    return nb_adopt_layout(executor) && NB_CALL(device, aclrtCreateStream, &lane->streams[NB_COMPUTE]) &&
           nb_slot_open(device, lane, &lane->slots[0]);
}

bool nb_read_output_shape(nb_device *device, const nb_batch_slot *slot, size_t output, nb_shape *shape) {
    nb_executor *executor = device->executor;
    const nb_acl_tensor *tensor = executor->acl.aclmdlGetDatasetTensorDesc(slot->outputs.handle, output);
    /* An unknown rank is a number beyond any real one. */
    shape->rank = tensor ? executor->acl.aclGetTensorDescNumDims(tensor) : SIZE_MAX;
    if (shape->rank > NB_ACL_MAX_DIMS) {
        return nb_executor_fail(executor, "AscendCL ran the model, but gave no shape for output %zu", output);
    }
    for (size_t axis = 0; axis < shape->rank; axis++) {
        if (!NB_CALL(device, aclGetTensorDescDimV2, tensor, axis, &shape->axes[axis])) return false;
    }
    return true;
}

bool nb_inspect_gear_outputs(nb_executor *executor, size_t gear, nb_shape *shapes) {
    nb_device *device = &executor->devices[0];
    nb_lane *lane = &device->lanes[0];
    nb_batch_slot *slot = &lane->slots[0];
    bool is_free = executor->shaping == NB_FREE_SHAPES;
    /* The "current" dims are those of the gear that was set last. */
    if (!(is_free ? nb_run_gear(device, lane, gear) : nb_choose_gear(device, lane, slot, gear))) return false;
    for (size_t i = 0; i < executor->tensor_count - executor->input_count; i++) {
        nb_acl_dims dims = {0};
        if (is_free) {
            if (!nb_read_output_shape(device, slot, i, &shapes[i])) return false;
        } else {
            if (!NB_CALL(device, aclmdlGetCurOutputDims, executor->description, i, &dims)) return false;
            copy_dims(&shapes[i], &dims);
        }
    }
    return true;
}
