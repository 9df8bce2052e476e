#include "log/encoder.h"

#include "log/format.h"

/* For a thread record and any other, without its blob. */
#define RECORD_ROOM (2 + (NB_MAX_FIELDS + 2) * NB_MAX_VARINT)
#define HEADER_ROOM (128 + NB_RECORD_KINDS * (NB_MAX_FIELDS + 1) * (NB_MAX_NAME + 3))

static char *put_name(char *at, const char *name) {
    size_t size = strlen(name);
    return mempcpy(nb_put_varint(at, size), name, size);
}

void nb_encoder_start(nb_encoder *encoder, nb_sink *sink, const nb_log_origin *origin) {
    *encoder = (nb_encoder){.sink = sink};
    char *at = nb_sink_begin(sink, HEADER_ROOM);
    if (!at) return;
    at = mempcpy(at, NB_EVENTS_MAGIC, NB_EVENTS_MAGIC_SIZE);
    at = nb_put_varint(at, NB_EVENTS_VERSION);
    at = nb_put_varint(at, origin->virtual_clock);
    at = nb_put_varint(at, (uint64_t)origin->pid);
    at = nb_put_varint(at, (uint64_t)origin->real_ns);
    at = nb_put_varint(at, (uint64_t)origin->unix_ns);
    at = nb_put_varint(at, NB_RECORD_KINDS);
    for (int k = 0; k < NB_RECORD_KINDS; k++) {
        const nb_kind *kind = &nb_kinds[k];
        at = nb_put_varint(nb_put_varint(put_name(at, kind->name), kind->flags), kind->field_count);
        for (unsigned i = 0; i < kind->field_count; i++) {
            bool is_delta = nb_field_is_delta(kind, i);
            at = nb_put_varint(put_name(at, nb_record_field_name(k, (int)i)), is_delta);
            encoder->delta_masks[k][i] = is_delta ? UINT64_MAX : 0;
        }
    }
    nb_sink_commit(sink, at);
}

static inline char *put_fields(nb_encoder *encoder, char *at, nb_record_kind kind, const int64_t *fields) {
    *at++ = (char)(kind + 1); /* never 0, so that a hole in a file is not taken for records */
    uint64_t *bases = encoder->bases[kind];
    const uint64_t *masks = encoder->delta_masks[kind];
    for (unsigned i = 0, count = nb_kinds[kind].field_count; i < count; i++) {
        uint64_t value = (uint64_t)fields[i];
        uint64_t coded = nb_zigzag(value - bases[i]);
        bases[i] = value & masks[i];
        at = nb_put_varint(at, coded);
    }
    return at;
}

void nb_encoder_write(nb_encoder *encoder, const nb_record *record) {
    char *at = nb_sink_begin(encoder->sink, RECORD_ROOM + record->blob_size);
    if (!at) return;
    if (record->thread != encoder->thread) {
        encoder->thread = record->thread;
        int64_t thread_fields[NB_MAX_FIELDS] = {record->thread};
        at = put_fields(encoder, at, NB_RECORD_THREAD, thread_fields);
    }
    at = put_fields(encoder, at, record->kind, record->fields);
    if (nb_kinds[record->kind].flags & NB_KIND_HAS_BLOB) {
        at = mempcpy(nb_put_varint(at, record->blob_size), record->blob, record->blob_size);
    }
    nb_sink_commit(encoder->sink, at);
}
