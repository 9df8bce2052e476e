/* Outputs that a test can predict, and that change with every byte of the inputs. stand_in.py has the same
 * function in Python.
 *
 * If all tensors share their first axis, each row is computed alone; otherwise everything is one row. With
 * S the Adler-32 of a row's inputs, one after another, element J of output K is
 * (byte J % 4 of S, + J / 4 + K) % 128. Every type holds that exactly, except bool, which takes its last bit.
 */
#include <string.h>

#include "sim/models.h"

enum { FLOAT = 0, FLOAT16 = 1, DOUBLE = 11, BOOL = 12, BFLOAT16 = 27 };

static uint32_t adler32(uint32_t sum, const uint8_t *bytes, size_t count) {
    uint64_t low = sum & 0xFFFF;
    uint64_t high = sum >> 16;
    for (size_t done = 0; done < count; low %= 65521, high %= 65521) {
        size_t end = count - done < 65536 ? count : done + 65536; /* too few to overflow */
        for (; done < end; done++) high += low += bytes[done];
    }
    return (uint32_t)(high << 16 | low);
}

static uint64_t encode(uint32_t value, int type) {
    uint32_t single = 0;
    uint64_t wide = 0;
    memcpy(&single, &(float){(float)value}, sizeof single);
    memcpy(&wide, &(double){value}, sizeof wide);
    switch (type) {
        case FLOAT:
            return single;
        case FLOAT16:
            return value ? (single >> 13) - ((127 - 15) << 10) : 0; /* a smaller exponent bias */
        case BFLOAT16:
            return single >> 16;
        case DOUBLE:
            return wide;
        case BOOL:
            return value & 1;
        default:
            return value;
    }
}

static const nb_acl_tensor *tensor_at(const nb_sim_program *program, size_t index) {
    size_t inputs = program->input_count;
    return index < inputs ? &program->inputs[index].tensor : &program->outputs[index - inputs].tensor;
}

static size_t count_rows(const nb_sim_program *program, const nb_sim_gear *gear) {
    int64_t rows = 0;
    for (size_t i = 0; i < program->input_count + program->output_count; i++) {
        const nb_acl_tensor *tensor = tensor_at(program, i);
        if (tensor->rank == 0 || (i > 0 && nb_sim_axis(tensor, 0, gear) != rows)) return 1;
        rows = nb_sim_axis(tensor, 0, gear);
    }
    return (size_t)rows;
}

/* Both processors that Ascend hosts have are little-endian. */
static void write_row(uint8_t *to, size_t bytes, int type, uint32_t sum, size_t output) {
    size_t width = nb_sim_element_bytes(type);
    for (size_t j = 0; j * width < bytes; j++) {
        uint64_t element = encode((uint32_t)((sum >> (j % 4 * 8)) + j / 4 + output) % 128, type);
        memcpy(to + j * width, &element, width);
    }
}

void nb_sim_write_checksums(const nb_sim_program *program, const nb_sim_gear *gear, void **tensors) {
    size_t rows = count_rows(program, gear);
    for (size_t row = 0; row < rows; row++) {
        uint32_t sum = 1;
        for (size_t i = 0; i < program->input_count + program->output_count; i++) {
            const nb_acl_tensor *tensor = tensor_at(program, i);
            size_t bytes = nb_sim_tensor_bytes(tensor, gear) / rows;
            uint8_t *start = (uint8_t *)tensors[i] + row * bytes;
            if (i < program->input_count) {
                sum = adler32(sum, start, bytes);
            } else {
                write_row(start, bytes, tensor->type, sum, i - program->input_count);
            }
        }
    }
}
