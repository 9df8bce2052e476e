/* Datasets: their buffers, tensor descriptions and gears. */
#include <stdlib.h>
#include <string.h>

#include "sim/models.h"

nb_acl_buffer *nb_sim_aclCreateDataBuffer(void *address, size_t bytes) {
    nb_acl_buffer *buffer = nb_sim_new(sizeof *buffer);
    if (buffer) *buffer = (nb_acl_buffer){.address = address, .bytes = bytes};
    return buffer;
}

nb_acl_status nb_sim_aclDestroyDataBuffer(const nb_acl_buffer *buffer) {
    if (!buffer) return nb_sim_refuse(NB_ACL_BAD_PARAMETER, "the buffer is NULL");
    nb_sim_delete(buffer);
    return NB_ACL_OK;
}

nb_acl_dataset *nb_sim_aclmdlCreateDataset(void) { return nb_sim_new(sizeof(nb_acl_dataset)); }

nb_acl_status nb_sim_aclmdlAddDatasetBuffer(nb_acl_dataset *dataset, nb_acl_buffer *buffer) {
    if (!dataset || !buffer) return nb_sim_refuse(NB_ACL_BAD_PARAMETER, "the dataset or the buffer is NULL");
    nb_acl_buffer *buffers = realloc(dataset->buffers, (dataset->count + 1) * sizeof *buffers);
    if (!buffers) return NB_ACL_NO_HOST_MEMORY;
    buffers[dataset->count++] = *buffer;
    dataset->buffers = buffers;
    return NB_ACL_OK;
}

nb_acl_status nb_sim_aclmdlDestroyDataset(const nb_acl_dataset *dataset) {
    if (!dataset) return nb_sim_refuse(NB_ACL_BAD_PARAMETER, "the dataset is NULL");
    free(dataset->buffers);
    nb_sim_delete(dataset);
    return NB_ACL_OK;
}

nb_acl_tensor *nb_sim_aclCreateTensorDesc(int type, int rank, const int64_t *dims, int format) {
    (void)format;
    if (rank < 0 || rank > NB_SIM_MAX_RANK || (rank > 0 && !dims)) return NULL;
    nb_acl_tensor *tensor = nb_sim_new(sizeof *tensor);
    if (!tensor) return NULL;
    *tensor = (nb_acl_tensor){.type = type, .rank = (size_t)rank};
    for (int axis = 0; axis < rank; axis++) tensor->axes[axis] = dims[axis];
    return tensor;
}

void nb_sim_aclDestroyTensorDesc(const nb_acl_tensor *tensor) {
    if (tensor) nb_sim_delete(tensor);
}

size_t nb_sim_aclGetTensorDescNumDims(const nb_acl_tensor *tensor) { return tensor ? tensor->rank : 0; }

nb_acl_status nb_sim_aclGetTensorDescDimV2(const nb_acl_tensor *tensor, size_t axis, int64_t *size) {
    if (!tensor || axis >= tensor->rank) return nb_sim_refuse(NB_ACL_BAD_PARAMETER, "there is no such axis");
    *size = tensor->axes[axis];
    return NB_ACL_OK;
}

static nb_acl_status check_idle(const nb_acl_dataset *dataset) {
    const nb_sim_device *device = nb_sim_current_device();
    if (!device || dataset->busy_ns <= nb_sim_now(device)) return NB_ACL_OK;
    return nb_sim_refuse(NB_ACL_BAD_GRAPH_PARAMETER, "the dataset is in flight");
}

/* The dataset keeps a copy. */
nb_acl_status nb_sim_aclmdlSetDatasetTensorDesc(nb_acl_dataset *dataset, nb_acl_tensor *tensor,
                                                size_t index) {
    if (!dataset || !tensor || index >= dataset->count) {
        return nb_sim_refuse(NB_ACL_BAD_PARAMETER, "there is no description, or no buffer %zu", index);
    }
    nb_acl_status status = check_idle(dataset);
    if (status != NB_ACL_OK) return status;
    dataset->buffers[index].tensor = *tensor;
    dataset->buffers[index].is_described = true;
    return NB_ACL_OK;
}

nb_acl_tensor *nb_sim_aclmdlGetDatasetTensorDesc(const nb_acl_dataset *dataset, size_t index) {
    if (!dataset || index >= dataset->count || !dataset->buffers[index].is_described) return NULL;
    return &dataset->buffers[index].tensor;
}

/* `wanted` is a gear's own values, or for dims the axes of all inputs. */
static bool is_gear(const nb_sim_program *program, const nb_sim_gear *gear, const nb_acl_dims *wanted) {
    if (program->varies != NB_SIM_DIMS) {
        return memcmp(gear->values, wanted->dims, wanted->count * sizeof *wanted->dims) == 0;
    }
    nb_acl_dims all = nb_sim_gear_dims(program, gear);
    return all.count == wanted->count && memcmp(all.dims, wanted->dims, all.count * sizeof *all.dims) == 0;
}

static nb_acl_status set_gear(uint32_t id, nb_acl_dataset *inputs, size_t index, nb_sim_varies kind,
                              const nb_acl_dims *wanted) {
    nb_sim_model *model = nb_sim_find_model(id);
    if (!nb_sim_is_own_model(model)) return nb_sim_wrong_model(id);
    const nb_sim_program *program = &model->program;
    if (!inputs || !wanted || !nb_sim_has_gears_of(program, kind) || index != program->input_count ||
        index >= inputs->count) {
        return nb_sim_refuse(NB_ACL_BAD_PARAMETER, "input %zu does not hold a gear of this kind", index);
    }
    size_t gear = 0;
    while (gear < program->gear_count && !is_gear(program, &program->gears[gear], wanted)) gear++;
    if (gear == program->gear_count) return nb_sim_refuse(NB_ACL_NO_SUCH_GEAR, "the model has no such gear");
    nb_acl_status status = check_idle(inputs);
    if (status == NB_ACL_OK) model->last_gear = inputs->gear = gear + 1;
    return status;
}

nb_acl_status nb_sim_aclmdlSetDynamicBatchSize(uint32_t id, nb_acl_dataset *inputs, size_t index,
                                               uint64_t batch) {
    return set_gear(id, inputs, index, NB_SIM_BATCH, &(nb_acl_dims){.count = 1, .dims = {(int64_t)batch}});
}

nb_acl_status nb_sim_aclmdlSetDynamicHWSize(uint32_t id, nb_acl_dataset *inputs, size_t index,
                                            uint64_t height, uint64_t width) {
    nb_acl_dims wanted = {.count = 2, .dims = {(int64_t)height, (int64_t)width}};
    return set_gear(id, inputs, index, NB_SIM_IMAGE, &wanted);
}

nb_acl_status nb_sim_aclmdlSetInputDynamicDims(uint32_t id, nb_acl_dataset *inputs, size_t index,
                                               const nb_acl_dims *dims) {
    return set_gear(id, inputs, index, NB_SIM_DIMS, dims);
}
