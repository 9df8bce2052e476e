#include "log/kinds.h"

#define NAMES(...) ((const char *const[]){__VA_ARGS__})
#define KIND(name, flags, ...) \
    { name, flags, sizeof NAMES(__VA_ARGS__) / sizeof(char *), NAMES(__VA_ARGS__) }
#define SAMPLE_FIELDS "+seq", "index", "+scheduled_ns", "issue_delay_ns", "+latency_ns"

/* Files describe their own kinds, so kinds and fields may be added or reordered, but never renamed.
 * fields.h follows this order. */
const nb_kind nb_kinds[NB_RECORD_KINDS] = {
    [NB_RECORD_PHASE] = KIND("phase", 0, "start_ns", "first_sample_seq", "first_query_seq",
                             "samples_per_query", "is_accuracy"),
    [NB_RECORD_SAMPLE] = KIND("sample", 0, SAMPLE_FIELDS),
    [NB_RECORD_TOKEN_SAMPLE] = KIND("token_sample", 0, SAMPLE_FIELDS, "first_token_ns", "tokens"),
    [NB_RECORD_FAILED_SAMPLE] = KIND("failed_sample", 0, SAMPLE_FIELDS, "cause"),
    [NB_RECORD_QUERY] = KIND("query", 0, "+first_sample_seq", "+scheduled_ns", "+latency_ns"),
    [NB_RECORD_BATCH] = KIND("batch", 0, "+first_sample_seq", "samples", "padded_to", "device", "stream",
                             "+start_ns", "+copy_in_ns", "device_wait_ns", "+compute_ns", "+copy_out_ns"),
    [NB_RECORD_ACCURACY] = KIND("accuracy", NB_KIND_HAS_BLOB, "seq", "index", "tokens", "first_token_bytes"),
    [NB_RECORD_POOL] = KIND("pool", 0, "device", "policy", "capacity_bytes", "is_simulated"),
    [NB_RECORD_MEMORY] = KIND("memory", 0, "+time_ns", "device", "stream", "purpose", "+address", "bytes",
                              "+live_bytes", "+reserved_bytes"),
    [NB_RECORD_KERNEL_COSTS] = KIND("kernel_costs", NB_KIND_HAS_BLOB, "gear"),
    [NB_RECORD_NAME] = KIND("name", NB_KIND_HAS_BLOB, "+id"),
    [NB_RECORD_SPAN] =
        KIND("span", NB_KIND_REAL_TIME, "name", "domain", "+start_ns", "duration_ns", "+sample_seq"),
    [NB_RECORD_MARK] = KIND("mark", NB_KIND_REAL_TIME, "name", "domain", "+time_ns", "+sample_seq"),
    [NB_RECORD_CALL] =
        KIND("call", NB_KIND_REAL_TIME, "name", "+start_ns", "duration_ns", "self_ns", "shapes"),
    [NB_RECORD_STAGE_STARTS] =
        KIND("stage_starts", 0, "+first_sample_seq", "+copy_in_ns", "+compute_ns", "+copy_out_ns"),
    [NB_RECORD_REQUEST] = KIND("request", 0, "+seq", "replica", "status", "taken_ns", "connected_ns",
                               "sent_ns", "headers_ns", "input_tokens", "cached_tokens", "asked_tokens",
                               "chunks", "reads", "counted_by", "finish", "lag_ns", "held_ns", "early_tokens",
                               "is_repeat", "uncut_tokens", "shared_tokens", "turn", "pause_ns"),
    [NB_RECORD_TOKEN_GAP] = KIND("token_gap", 0, "+seq", "gap_ns"),
    [NB_RECORD_SERVER_METRICS] =
        KIND("server_metrics", 0, "+time_ns", "page", "waiting", "running", "cache_use_ppm", "hit_rate_ppm",
             "preemptions", "prefix_hits", "prefix_queries"),
    [NB_RECORD_SERVED] = KIND("served", 0, "+seq", "queued_ns", "stalled_ns", "preempted_ns", "preemptions",
                              "longest_gap_ns", "stalled_by"),
    [NB_RECORD_SERVER_STEP] = KIND("server_step", 0, "+start_ns", "duration_ns", "replica", "steps",
                                   "decodes", "chunks", "prefill_tokens", "preemptions", "prefill_seq"),
    [NB_RECORD_DISPATCH] = KIND("dispatch", 0, "+seq", "worker"),
    [NB_RECORD_THREAD] = KIND("thread", 0, "+id"),
    [NB_RECORD_DETAIL] =
        KIND("detail", NB_KIND_HAS_BLOB | NB_KIND_REAL_TIME, "+time_ns", "level", "is_json", "key_bytes"),
    [NB_RECORD_GROWTH] = KIND("growth", NB_KIND_REAL_TIME, "+time_ns", "capacity_bytes"),
    [NB_RECORD_IO_TICK] = KIND("io_tick", NB_KIND_REAL_TIME, "+start_ns", "duration_ns", "records"),
};

const char *nb_record_kind_name(int kind) {
    return kind >= 0 && kind < NB_RECORD_KINDS ? nb_kinds[kind].name : NULL;
}

const char *nb_record_field_name(int kind, int field) {
    if (!nb_record_kind_name(kind) || (unsigned)field >= nb_kinds[kind].field_count) return NULL;
    return nb_kinds[kind].fields[field] + nb_field_is_delta(&nb_kinds[kind], (unsigned)field);
}
