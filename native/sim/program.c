/* Reads a program, and answers questions about it. */
#include "sim/program.h"

#include <stdlib.h>
#include <string.h>

/* Far beyond any device or run, and small enough that sums of such sizes and times cannot overflow. */
#define LARGEST_NUMBER (UINT64_C(1) << 56)

struct nb_acl_description {
    nb_sim_program program;
};

/* Whether the line is `word` and then exactly `count` numbers. */
static bool matches(const char *line, const char *word, uint64_t *numbers, int count) {
    if (strncmp(line, word, strlen(word)) != 0) return false;
    line += strlen(word);
    for (int i = 0; i < count; i++) {
        if (line[0] != ' ' || line[1] < '0' || line[1] > '9') return false;
        char *end = NULL;
        numbers[i] = strtoull(line, &end, 10);
        if (numbers[i] > LARGEST_NUMBER) return false;
        line = end;
    }
    return *line == '\0';
}

static bool parse_line(nb_sim_program *program, const char *line) {
    uint64_t numbers[2];
    if (matches(line, "weights", &program->weight_bytes, 1)) return true;
    if (matches(line, "workspace", &program->workspace_bytes, 1)) return true;
    if (matches(line, "input", numbers, 1) && program->input_count < NB_SIM_MAX_TENSORS) {
        program->input_bytes[program->input_count++] = numbers[0];
        return true;
    }
    if (matches(line, "output", numbers, 1) && program->output_count < NB_SIM_MAX_TENSORS) {
        program->output_bytes[program->output_count++] = numbers[0];
        return true;
    }
    if (!matches(line, "gear", numbers, 2) || program->gear_count == NB_ACL_MAX_GEARS) return false;
    if (numbers[0] <= (program->gear_count ? nb_sim_largest_batch(program) : 0)) return false;
    program->gear_batch[program->gear_count] = numbers[0];
    program->gear_ns[program->gear_count++] = numbers[1];
    return true;
}

static bool sizes_fit(const uint64_t *sample_bytes, size_t count, uint64_t batch) {
    for (size_t i = 0; i < count; i++) {
        if (sample_bytes[i] > LARGEST_NUMBER / batch) return false;
    }
    return true;
}

nb_acl_status nb_sim_parse_program(nb_sim_program *program, const char *text, size_t bytes) {
    size_t number = 1;
    for (size_t start = 0; start < bytes; number++) {
        const char *newline = memchr(text + start, '\n', bytes - start);
        size_t length = newline ? (size_t)(newline - text) - start : bytes - start;
        char line[80] = "";
        if (length < sizeof line) memcpy(line, text + start, length);
        if (number == 1 ? strcmp(line, "npubench-program 1") != 0 : !parse_line(program, line)) {
            return nb_sim_refuse(NB_ACL_UNREADABLE_MODEL, "line %zu is not part of a simulated program",
                                 number);
        }
        start += length + 1;
    }
    if (program->gear_count == 0) return nb_sim_refuse(NB_ACL_UNREADABLE_MODEL, "the program has no gear");
    if (!sizes_fit(program->input_bytes, program->input_count, nb_sim_largest_batch(program)) ||
        !sizes_fit(program->output_bytes, program->output_count, nb_sim_largest_batch(program))) {
        return nb_sim_refuse(NB_ACL_OUT_OF_MEMORY, "a tensor is larger than any device");
    }
    return NB_ACL_OK;
}

nb_acl_description *nb_sim_aclmdlCreateDesc(void) { return nb_sim_new(sizeof(nb_acl_description)); }

nb_acl_status nb_sim_aclmdlDestroyDesc(nb_acl_description *description) {
    if (!description) return nb_sim_refuse(NB_ACL_BAD_PARAMETER, "the description is NULL");
    nb_sim_delete(description);
    return NB_ACL_OK;
}

nb_acl_status nb_sim_aclmdlGetDesc(nb_acl_description *description, uint32_t id) {
    const nb_sim_program *program = nb_sim_program_of(id);
    if (!program) return nb_sim_refuse(NB_ACL_BAD_MODEL_ID, "model %u is not loaded", id);
    description->program = *program;
    return NB_ACL_OK;
}

size_t nb_sim_aclmdlGetNumInputs(nb_acl_description *description) {
    return description->program.input_count + nb_sim_has_gears(&description->program);
}

size_t nb_sim_aclmdlGetNumOutputs(nb_acl_description *description) {
    return description->program.output_count;
}

size_t nb_sim_aclmdlGetInputSizeByIndex(nb_acl_description *description, size_t index) {
    return nb_sim_input_size(&description->program, index);
}

size_t nb_sim_aclmdlGetOutputSizeByIndex(nb_acl_description *description, size_t index) {
    return nb_sim_output_size(&description->program, index);
}

nb_acl_status nb_sim_aclmdlGetDynamicBatch(const nb_acl_description *description, nb_acl_gears *gears) {
    const nb_sim_program *program = &description->program;
    gears->count = nb_sim_has_gears(program) ? program->gear_count : 0;
    memcpy(gears->batch, program->gear_batch, gears->count * sizeof *gears->batch);
    return NB_ACL_OK;
}

nb_acl_status nb_sim_aclmdlGetInputIndexByName(const nb_acl_description *description, const char *name,
                                               size_t *index) {
    if (!nb_sim_has_gears(&description->program) || strcmp(name, NB_ACL_GEAR_INPUT) != 0) {
        return nb_sim_refuse(NB_ACL_BAD_PARAMETER, "the model has no input named %s", name);
    }
    *index = description->program.input_count;
    return NB_ACL_OK;
}
