/* What the simulator loads in place of a .om file. It is text, one fact a line:
 *
 *     npubench-program 1
 *     weights BYTES
 *     workspace BYTES
 *     input BYTES          of one sample; a line for each input, in order
 *     output BYTES         likewise
 *     gear BATCH NS        the compute time of that batch; ascending
 *
 * With more than one gear the model has AscendCL's extra input, after the others. */
#pragma once
#include "sim/sim.h"

#define NB_SIM_MAX_TENSORS 512
#define NB_SIM_GEAR_INPUT_BYTES sizeof(uint64_t)

typedef struct {
    uint64_t weight_bytes;
    uint64_t workspace_bytes;
    size_t input_count; /* without the gear input */
    size_t output_count;
    size_t gear_count;
    uint64_t input_bytes[NB_SIM_MAX_TENSORS];
    uint64_t output_bytes[NB_SIM_MAX_TENSORS];
    uint64_t gear_batch[NB_ACL_MAX_GEARS];
    uint64_t gear_ns[NB_ACL_MAX_GEARS];
} nb_sim_program;

/* Fills a zeroed program, or refuses. */
nb_acl_status nb_sim_parse_program(nb_sim_program *program, const char *text, size_t bytes);

/* The program of a loaded model, or NULL. */
const nb_sim_program *nb_sim_program_of(uint32_t id);

static inline bool nb_sim_has_gears(const nb_sim_program *program) { return program->gear_count > 1; }

static inline uint64_t nb_sim_largest_batch(const nb_sim_program *program) {
    return program->gear_batch[program->gear_count - 1];
}

/* Buffers have the size of the largest gear. */
static inline size_t nb_sim_input_size(const nb_sim_program *program, size_t index) {
    if (index < program->input_count) return program->input_bytes[index] * nb_sim_largest_batch(program);
    return index == program->input_count && nb_sim_has_gears(program) ? NB_SIM_GEAR_INPUT_BYTES : 0;
}

static inline size_t nb_sim_output_size(const nb_sim_program *program, size_t index) {
    return index < program->output_count ? program->output_bytes[index] * nb_sim_largest_batch(program) : 0;
}
