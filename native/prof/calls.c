#include <stdlib.h>
#include <string.h>

#include "prof/acl_prof.h"
#include "prof/api.h"
#include "sim/profiling.h"

/* The executor's table has these too, but a session can outlive the simulator's. */
#define BORROWED_FUNCTIONS(X)                              \
    X(nb_acl_status, aclrtSetDevice, (int32_t id), (id))   \
    X(nb_acl_status, aclrtResetDevice, (int32_t id), (id)) \
    X(const char *, aclGetRecentErrMsg, (void), ())
#define FUNCTIONS(X) NB_PROF_FUNCTIONS(X) BORROWED_FUNCTIONS(X)

struct nb_prof {
#define POINTER(result, name, parameters, arguments) \
    result(*name) parameters;  // NOLINT(bugprone-macro-parentheses): a declarator
    FUNCTIONS(POINTER)
    nb_prof_config *config;
};

#define SIMULATED(result, name, parameters, arguments) .name = nb_sim_##name,
static const nb_prof SIMULATOR = {FUNCTIONS(SIMULATED)};

#define ENTRY(result, name, parameters, arguments) {#name, offsetof(nb_prof, name)},
static const struct {
    const char *name;
    size_t offset;
} ENTRIES[] = {FUNCTIONS(ENTRY)};
enum { ENTRY_COUNT = sizeof ENTRIES / sizeof *ENTRIES };

#define CALL(name, ...) (prof->name ? prof->name(__VA_ARGS__) : NB_PROF_UNKNOWN_MODULE)

nb_prof *nb_prof_open(const nb_cann *cann) {
    nb_prof *prof = malloc(sizeof *prof);
    if (!prof) return NULL;
    *prof = SIMULATOR;
    for (size_t i = 0; cann && i < ENTRY_COUNT; i++) {
        void *address = nb_cann_symbol(cann, ENTRIES[i].name);
        memcpy((char *)prof + ENTRIES[i].offset, (const void *)&address, sizeof address);
    }
    return prof;
}

void nb_prof_free(nb_prof *prof) { free(prof); }

bool nb_prof_has(const nb_prof *prof, const char *function) {
    void *address = NULL;
    for (size_t i = 0; i < ENTRY_COUNT; i++) {
        if (strcmp(ENTRIES[i].name, function) != 0) continue;
        memcpy((void *)&address, (const char *)prof + ENTRIES[i].offset, sizeof address);
    }
    return address != NULL;
}

int nb_prof_init(const nb_prof *prof, const char *folder) {
    return CALL(aclprofInit, folder, strlen(folder));
}

int nb_prof_finalize(const nb_prof *prof) { return CALL(aclprofFinalize, ); }

int nb_prof_set_config(const nb_prof *prof, int type, const char *value) {
    return CALL(aclprofSetConfig, type, value, strlen(value));
}

int nb_prof_register_device_callback(const nb_prof *prof) { return CALL(aclprofRegisterDeviceCallback, ); }

int nb_prof_start_dump(const nb_prof *prof, const char *folder) {
    return CALL(aclopStartDumpArgs, NB_PROF_DUMP_OP_ARGS, folder);
}

int nb_prof_stop_dump(const nb_prof *prof) { return CALL(aclopStopDumpArgs, NB_PROF_DUMP_OP_ARGS); }

int nb_prof_create_config(nb_prof *prof, uint32_t *devices, uint32_t count, int metrics, uint64_t mask) {
    if (!prof->aclprofCreateConfig) return NB_PROF_UNKNOWN_MODULE;
    nb_prof_destroy_config(prof);
    prof->config = prof->aclprofCreateConfig(devices, count, metrics, NULL, mask);
    return prof->config ? NB_ACL_OK : NB_PROF_INVALID_CONFIG;
}

int nb_prof_warm_up(const nb_prof *prof) { return CALL(aclprofWarmup, prof->config); }

int nb_prof_start(const nb_prof *prof) { return CALL(aclprofStart, prof->config); }

int nb_prof_stop(const nb_prof *prof) { return CALL(aclprofStop, prof->config); }

int nb_prof_destroy_config(nb_prof *prof) {
    nb_prof_config *config = prof->config;
    prof->config = NULL;
    return config ? CALL(aclprofDestroyConfig, config) : NB_ACL_OK;
}

bool nb_prof_has_feature(const nb_prof *prof, const char *name) {
    size_t count = 0;
    void *records = NULL; /* CANN refuses anything else, and keeps the array */
    int status = prof->aclprofGetSupportedFeaturesV2 ? prof->aclprofGetSupportedFeaturesV2(&count, &records)
                                                     : CALL(aclprofGetSupportedFeatures, &count, &records);
    const nb_prof_feature *features = records;
    for (size_t i = 0; status == NB_ACL_OK && features && i < count; i++) {
        if (strncmp(features[i].name, name, sizeof features[i].name) == 0) return true;
    }
    return false;
}

int32_t nb_prof_current_device(const nb_prof *prof) {
    int32_t device = -1;
    nb_acl_context *context = NULL;
    if (CALL(aclrtGetCurrentContext, &context) != NB_ACL_OK || !context) return -1;
    return CALL(aclrtGetDevice, &device) == NB_ACL_OK ? device : -1;
}

int nb_prof_set_device(const nb_prof *prof, int32_t device) { return CALL(aclrtSetDevice, device); }

int nb_prof_reset_device(const nb_prof *prof, int32_t device) { return CALL(aclrtResetDevice, device); }

int nb_prof_synchronize_device(const nb_prof *prof) { return CALL(aclrtSynchronizeDevice, ); }

const char *nb_prof_recent_error(const nb_prof *prof) {
    return prof->aclGetRecentErrMsg ? prof->aclGetRecentErrMsg() : NULL;
}
