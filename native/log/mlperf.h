/* LoadGen's text logs. MLPerf's scripts depend on their keys, spacing and line layout. */
#pragma once
#include "log/kinds.h"
#include "log/sink.h"

void nb_write_detail_line(nb_sink *sink, const nb_log_origin *origin, const nb_record *entry,
                          bool copy_to_stdout);

void nb_start_accuracy_log(nb_sink *sink);
void nb_write_accuracy_entry(nb_sink *sink, const nb_record *response, bool is_first);

/* Until it is finished, the summary says that it is not a result. */
void nb_start_summary(nb_sink *sink);
void nb_finish_summary(nb_sink *sink, const char *summary, uint64_t warnings, uint64_t errors);
