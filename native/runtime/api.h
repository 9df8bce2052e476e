/* The executor: a system that runs a model on devices, through a table of AscendCL functions. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/api.h"
#include "pool/api.h"

struct nb_acl;
struct nb_system;
typedef struct nb_executor nb_executor;

typedef struct {
    const struct nb_acl *acl; /* its owner calls aclInit before and aclFinalize after */
    const nb_clock *clock;    /* may be virtual only with a simulator's table */
    const void *model;        /* the bytes of a model file; read only by nb_executor_open */
    size_t model_bytes;
    const int32_t *devices; /* read only by nb_executor_open */
    size_t device_count;
    size_t streams; /* per device */
    size_t batch;   /* at most the largest gear; for a model without gears, the batch it was compiled for */
    int64_t batch_wait_ns;
    bool has_outputs; /* false if the device computes nothing: samples then complete without data */
    nb_pool_policy allocator;
} nb_executor_options;

/* events.bin stores these numbers. */
typedef enum { NB_FOR_WEIGHTS, NB_FOR_WORKSPACE, NB_FOR_INPUT, NB_FOR_OUTPUT, NB_FOR_GEAR } nb_purpose;

/* The fields of a memory record; log/api.h explains them. */
typedef struct {
    int64_t time_ns, device, stream, purpose, address, bytes, live_bytes, reserved_bytes;
} nb_allocation;

/* One thread at a time makes these calls, never during a phase. The first failure is final, and
 * nb_executor_error tells it. */

/* Loads the model and allocates everything. Gives NULL only if the host is out of memory; after any other
 * failure the executor has an error, and must still be closed and freed. */
nb_executor *nb_executor_open(const nb_executor_options *options);

/* One sentence, or NULL if nothing has failed. */
const char *nb_executor_error(const nb_executor *executor);
bool nb_executor_ran_out_of_device_memory(const nb_executor *executor);

struct nb_system *nb_executor_system(nb_executor *executor);

/* The model's inputs, without the one that holds the gear, and the size of each for one sample. */
size_t nb_executor_input_count(const nb_executor *executor);
size_t nb_executor_input_bytes(const nb_executor *executor, size_t input);

/* The device memory that opening took, in order. It is kept because no log is open yet, and because it is
 * held, and so belongs in the log of every test, until the executor closes. */
const nb_allocation *nb_executor_allocations(const nb_executor *executor, size_t *count);

/* Makes room in pinned memory for these samples in place of any others, and gets ready for a phase. */
bool nb_executor_load(nb_executor *executor, const uint64_t *indices, size_t count);

/* Where the caller writes one input of a loaded sample. NULL if that sample is not loaded. */
void *nb_executor_sample_input(nb_executor *executor, uint64_t index, size_t input);

/* Drops the samples that wait or are in flight, without completing them, and frees the loaded ones. */
void nb_executor_unload(nb_executor *executor);

/* Gives everything back to the devices, going on past failures. Call it once, then nb_executor_free. */
void nb_executor_close(nb_executor *executor);
void nb_executor_free(nb_executor *executor);

/* A few words for one of AscendCL's error codes. */
const char *nb_acl_meaning(int status);
