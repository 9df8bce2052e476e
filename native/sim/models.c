/* Simulated models: loading, datasets, gears and execution. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "sim/program.h"

#define MAX_MODELS 4096

struct nb_acl_buffer {
    void *address;
    size_t bytes;
};

struct nb_acl_dataset {
    nb_acl_buffer *buffers; /* copies */
    size_t count;
    uint64_t batch;  /* 0 until a gear is set, which means the largest */
    int64_t busy_ns; /* when its last execution ends */
};

typedef struct {
    nb_acl_context *context;
    const nb_acl_stream *stream; /* where it last ran; only compared */
    int64_t busy_ns;
    nb_sim_program program;
} model;

static model *models[MAX_MODELS]; /* by id; 0 is never one */

static model *find_model(uint32_t id) { return id < MAX_MODELS ? models[id] : NULL; }

static bool is_own(const model *loaded) {
    return loaded && loaded->context == nb_sim_context && loaded->context->device;
}

static nb_acl_status wrong_model(uint32_t id) {
    if (!nb_sim_current_device()) return nb_sim_no_context();
    if (!find_model(id)) return nb_sim_refuse(NB_ACL_BAD_MODEL_ID, "model %u is not loaded", id);
    return nb_sim_refuse(NB_ACL_FOREIGN_MODEL, "model %u was loaded in another context", id);
}

const nb_sim_program *nb_sim_program_of(uint32_t id) { return find_model(id) ? &models[id]->program : NULL; }

static uint64_t memory_of(const model *loaded) {
    return loaded->program.weight_bytes + loaded->program.workspace_bytes;
}

nb_acl_status nb_sim_aclmdlLoadFromMem(const void *file, size_t bytes, uint32_t *id) {
    nb_sim_device *device = nb_sim_current_device();
    if (!device) return nb_sim_no_context();
    uint32_t unused = 1;
    while (find_model(unused)) unused++;
    if (unused == MAX_MODELS) return nb_sim_refuse(NB_ACL_BAD_MODEL_ID, "too many models are loaded");
    model *loaded = nb_sim_new(sizeof *loaded);
    if (!loaded) return NB_ACL_NO_HOST_MEMORY;
    nb_acl_status status = nb_sim_parse_program(&loaded->program, file, bytes);
    if (status == NB_ACL_OK) {
        status = nb_sim_reserve(device, memory_of(loaded), "the model's weights and workspace need",
                                NB_ACL_OUT_OF_MEMORY);
    }
    if (status != NB_ACL_OK) {
        nb_sim_delete(loaded);
        return status;
    }
    loaded->context = nb_sim_context;
    models[unused] = loaded;
    *id = unused;
    return NB_ACL_OK;
}

nb_acl_status nb_sim_aclmdlQuerySizeFromMem(const void *file, size_t bytes, size_t *work, size_t *weights) {
    nb_sim_program program = {0};
    nb_acl_status status = nb_sim_parse_program(&program, file, bytes);
    *work = program.workspace_bytes;
    *weights = program.weight_bytes;
    return status;
}

nb_acl_status nb_sim_aclmdlUnload(uint32_t id) {
    model *loaded = find_model(id);
    if (!is_own(loaded)) return wrong_model(id);
    nb_sim_device *device = loaded->context->device;
    if (loaded->busy_ns > nb_sim_now(device)) {
        return nb_sim_refuse(NB_ACL_BAD_GRAPH_PARAMETER, "model %u is still running", id);
    }
    device->used_bytes -= memory_of(loaded);
    models[id] = NULL;
    nb_sim_delete(loaded);
    return NB_ACL_OK;
}

nb_acl_buffer *nb_sim_aclCreateDataBuffer(void *address, size_t bytes) {
    nb_acl_buffer *buffer = nb_sim_new(sizeof *buffer);
    if (buffer) *buffer = (nb_acl_buffer){address, bytes};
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

/* Gives gear_count if there is no such gear. */
static size_t find_gear(const nb_sim_program *program, uint64_t batch) {
    size_t gear = 0;
    while (gear < program->gear_count && program->gear_batch[gear] != batch) gear++;
    return gear;
}

static nb_acl_status no_such_gear(uint64_t batch) {
    return nb_sim_refuse(NB_ACL_NO_SUCH_GEAR, "the model has no gear for a batch of %" PRIu64, batch);
}

nb_acl_status nb_sim_aclmdlSetDynamicBatchSize(uint32_t id, nb_acl_dataset *inputs, size_t index,
                                               uint64_t batch) {
    const model *loaded = find_model(id);
    if (!is_own(loaded)) return wrong_model(id);
    const nb_sim_program *program = &loaded->program;
    if (!inputs || !nb_sim_has_gears(program) || index != program->input_count || index >= inputs->count) {
        return nb_sim_refuse(NB_ACL_BAD_PARAMETER, "input %zu does not hold the gear", index);
    }
    if (find_gear(program, batch) == program->gear_count) return no_such_gear(batch);
    if (inputs->busy_ns > nb_sim_now(loaded->context->device)) {
        return nb_sim_refuse(NB_ACL_BAD_GRAPH_PARAMETER, "the dataset is in flight");
    }
    inputs->batch = batch;
    return NB_ACL_OK;
}

static bool holds(const nb_sim_device *device, const nb_acl_buffer *buffer, size_t bytes) {
    return buffer->bytes >= bytes && (uintptr_t)buffer->address % NB_ACL_ALIGNMENT == 0 &&
           nb_sim_find_block(device->blocks, buffer->address, bytes);
}

static bool datasets_fit(const nb_sim_device *device, const nb_sim_program *program,
                         const nb_acl_dataset *inputs, const nb_acl_dataset *outputs) {
    if (!inputs || inputs->count != program->input_count + nb_sim_has_gears(program)) return false;
    if (!outputs || outputs->count != program->output_count) return false;
    for (size_t i = 0; i < inputs->count; i++) {
        if (!holds(device, &inputs->buffers[i], nb_sim_input_size(program, i))) return false;
    }
    for (size_t i = 0; i < outputs->count; i++) {
        if (!holds(device, &outputs->buffers[i], nb_sim_output_size(program, i))) return false;
    }
    return true;
}

/* Nothing was copied to a short batch's padding. A card computes on whatever lies there and nobody reads the
 * result, but ONNX Runtime would fail the whole batch over, say, a division by one of those zeros. */
static void repeat_last_sample(uint8_t *rows, size_t row_bytes, size_t samples, size_t batch) {
    for (size_t row = samples; row < batch; row++) {
        memcpy(rows + row * row_bytes, rows + (samples - 1) * row_bytes, row_bytes);
    }
}

__attribute__((noinline)) static nb_acl_status compute(const nb_sim_device *device,
                                                       const nb_sim_program *program,
                                                       const nb_acl_dataset *inputs,
                                                       const nb_acl_dataset *outputs, uint64_t batch) {
    size_t input_count = program->input_count;
    void *tensors[2 * NB_SIM_MAX_TENSORS];
    for (size_t i = 0; i < input_count + outputs->count; i++) {
        void *address = (i < input_count ? inputs->buffers[i] : outputs->buffers[i - input_count]).address;
        tensors[i] = nb_sim_contents(nb_sim_find_block(device->blocks, address, 0), address);
        if (!tensors[i]) return NB_ACL_NO_HOST_MEMORY;
        if (i < input_count)
            repeat_last_sample(tensors[i], program->input_bytes[i], device->carried_samples, batch);
    }
    const char *failure = nb_sim.options.compute(batch, tensors);
    return failure ? nb_sim_refuse(NB_ACL_EXECUTION_FAILED, "%s", failure) : NB_ACL_OK;
}

nb_acl_status nb_sim_aclmdlExecuteAsync(uint32_t id, const nb_acl_dataset *inputs, nb_acl_dataset *outputs,
                                        nb_acl_stream *stream) {
    if (!nb_sim_is_own_stream(stream)) return nb_sim_wrong_stream(stream);
    model *loaded = find_model(id);
    if (!is_own(loaded)) return wrong_model(id);
    nb_sim_device *device = stream->context->device;
    const nb_sim_program *program = &loaded->program;
    if (!datasets_fit(device, program, inputs, outputs)) {
        return nb_sim_refuse(NB_ACL_BAD_GRAPH_PARAMETER,
                             "each input and output needs aligned device memory for the largest gear");
    }
    if (loaded->stream != stream && loaded->busy_ns > nb_sim_now(device)) {
        return nb_sim_refuse(NB_ACL_EXECUTION_FAILED, "model %u is running on another stream", id);
    }
    uint64_t batch = inputs->batch ? inputs->batch : nb_sim_largest_batch(program);
    size_t gear = find_gear(program, batch);
    if (gear == program->gear_count) return no_such_gear(batch);
    if (device->carried_samples > 0 && nb_sim.options.compute) {
        nb_acl_status status = compute(device, program, inputs, outputs, batch);
        if (status != NB_ACL_OK) return status;
    }
    nb_acl_event *before = device->last_event;
    int64_t compute_ns = (int64_t)program->gear_ns[gear];
    if (nb_sim.options.jitter > 0) compute_ns = nb_sim_jittered(device, compute_ns);
    int64_t start_ns = nb_sim_enqueue(stream, NB_SIM_COMPUTE, nb_sim.options.launch_overhead_ns, compute_ns);
    /* An event just ahead of a model marks its start, so waiting for the engine is not counted as compute. */
    if (before && before->stream == stream) before->done_ns = start_ns;
    loaded->stream = stream;
    loaded->busy_ns = ((nb_acl_dataset *)inputs)->busy_ns = stream->done_ns;
    return NB_ACL_OK;
}
