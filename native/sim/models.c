/* Loading and unloading simulated models. */
#include "sim/models.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_MODELS 4096
/* No program is longer, so the start of a longer file is enough to refuse it. */
#define MAX_FILE_BYTES ((size_t)1 << 19)

static nb_sim_model *models[MAX_MODELS]; /* by id; 0 is never one */

nb_sim_model *nb_sim_find_model(uint32_t id) { return id < MAX_MODELS ? models[id] : NULL; }

nb_acl_status nb_sim_wrong_model(uint32_t id) {
    if (!nb_sim_current_device()) return nb_sim_no_context();
    if (!nb_sim_find_model(id)) return nb_sim_refuse(NB_ACL_BAD_MODEL_ID, "model %u is not loaded", id);
    return nb_sim_refuse(NB_ACL_FOREIGN_MODEL, "model %u was loaded in another context", id);
}

static uint64_t memory_of(const nb_sim_model *model) {
    return model->program.weight_bytes + model->program.workspace_bytes;
}

static nb_acl_status check_chip(const nb_sim_program *program) {
    const char *chip = nb_sim_aclrtGetSocName();
    if (!*program->soc_name || strcmp(program->soc_name, chip) == 0) return NB_ACL_OK;
    return nb_sim_refuse(NB_ACL_BAD_GRAPH_PARAMETER, "the model was compiled for %s, and this is %s",
                         program->soc_name, chip);
}

nb_acl_status nb_sim_aclmdlLoadFromMem(const void *file, size_t bytes, uint32_t *id) {
    nb_sim_device *device = nb_sim_current_device();
    if (!device) return nb_sim_no_context();
    uint32_t unused = 1;
    while (nb_sim_find_model(unused)) unused++;
    if (unused == MAX_MODELS) return nb_sim_refuse(NB_ACL_BAD_MODEL_ID, "too many models are loaded");
    nb_sim_model *model = nb_sim_new(sizeof *model);
    if (!model) return NB_ACL_NO_HOST_MEMORY;
    nb_acl_status status = nb_sim_parse_program(&model->program, file, bytes);
    if (status == NB_ACL_OK) status = check_chip(&model->program);
    if (status == NB_ACL_OK) {
        status = nb_sim_reserve(device, memory_of(model), "the model's weights and workspace need",
                                NB_ACL_OUT_OF_MEMORY);
    }
    if (status != NB_ACL_OK) {
        nb_sim_delete(model);
        return status;
    }
    model->context = nb_sim_context;
    model->context->residents++;
    models[unused] = model;
    *id = unused;
    return NB_ACL_OK;
}

nb_acl_status nb_sim_aclmdlQuerySizeFromMem(const void *file, size_t bytes, size_t *work, size_t *weights) {
    nb_sim_program *program = calloc(1, sizeof *program);
    if (!program) return NB_ACL_NO_HOST_MEMORY;
    nb_acl_status status = nb_sim_parse_program(program, file, bytes);
    *work = program->workspace_bytes;
    *weights = program->weight_bytes;
    free(program);
    return status;
}

/* The caller frees *text, whatever the status. */
static nb_acl_status read_file(const char *path, char **text, size_t *bytes) {
    *text = malloc(MAX_FILE_BYTES);
    if (!*text) return NB_ACL_NO_HOST_MEMORY;
    FILE *file = path ? fopen(path, "rbe") : NULL;
    if (!file) return nb_sim_refuse(NB_ACL_BAD_FILE, "the model file cannot be opened");
    *bytes = fread(*text, 1, MAX_FILE_BYTES, file);
    (void)fclose(file);
    return NB_ACL_OK;
}

nb_acl_status nb_sim_aclmdlLoadFromFile(const char *path, uint32_t *id) {
    char *text = NULL;
    size_t bytes = 0;
    nb_acl_status status = read_file(path, &text, &bytes);
    if (status == NB_ACL_OK) status = nb_sim_aclmdlLoadFromMem(text, bytes, id);
    free(text);
    return status;
}

nb_acl_status nb_sim_aclmdlQuerySize(const char *path, size_t *work, size_t *weights) {
    char *text = NULL;
    size_t bytes = 0;
    nb_acl_status status = read_file(path, &text, &bytes);
    if (status == NB_ACL_OK) status = nb_sim_aclmdlQuerySizeFromMem(text, bytes, work, weights);
    free(text);
    return status;
}

nb_acl_status nb_sim_aclmdlUnload(uint32_t id) {
    nb_sim_model *model = nb_sim_find_model(id);
    if (!nb_sim_is_own_model(model)) return nb_sim_wrong_model(id);
    nb_sim_device *device = model->context->device;
    if (model->busy_ns > nb_sim_now(device)) {
        return nb_sim_refuse(NB_ACL_BAD_GRAPH_PARAMETER, "model %u is still running", id);
    }
    device->used_bytes -= memory_of(model);
    model->context->residents--;
    models[id] = NULL;
    nb_sim_delete(model);
    return NB_ACL_OK;
}
