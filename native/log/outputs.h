/* A session's five files, and which records go to which. Only one thread at a time uses them. */
#pragma once
#include <limits.h>

#include "log/encoder.h"
#include "log/trace.h"

typedef struct {
    nb_sink sinks[NB_FILES];
    char paths[NB_FILES][PATH_MAX];
    nb_log_origin origin;
    nb_encoder encoder;
    nb_trace trace;
    bool copy_detail_to_stdout;
    bool has_accuracy_entries;
    bool saw_growth;
} nb_outputs;

/* Returns 0, or an errno value and the file that it is about. A failure leaves existing files as they were.
 */
int nb_outputs_open(nb_outputs *outputs, const nb_log_options *options, nb_log_file *failed_file);

/* Empties the files and writes their beginnings. */
void nb_outputs_start(nb_outputs *outputs, const nb_log_options *options);

void nb_outputs_write(nb_outputs *outputs, const nb_record *record);

/* A detail entry from the IO thread itself, which has no buffers. */
void nb_outputs_write_entry(nb_outputs *outputs, nb_log_level level, const char *key, const char *value,
                            bool is_json);

void nb_outputs_trace_slowest(nb_outputs *outputs, int64_t min_latency_ns, int64_t limit);
void nb_outputs_flush(nb_outputs *outputs);
void nb_outputs_close(nb_outputs *outputs);

/* In a forked child: lets go of the files without writing to them or unlocking them. */
void nb_outputs_abandon(nb_outputs *outputs);
