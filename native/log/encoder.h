/* Writes events.bin. */
#pragma once
#include "log/kinds.h"
#include "log/sink.h"

typedef struct {
    nb_sink *sink;
    uint32_t thread;
    uint64_t delta_masks[NB_RECORD_KINDS][NB_MAX_FIELDS]; /* all ones for a delta-coded field, else 0 */
    uint64_t bases[NB_RECORD_KINDS][NB_MAX_FIELDS];       /* the last value of a delta-coded field, else 0 */
} nb_encoder;

void nb_encoder_start(nb_encoder *encoder, nb_sink *sink, const nb_log_origin *origin);
void nb_encoder_write(nb_encoder *encoder, const nb_record *record);
