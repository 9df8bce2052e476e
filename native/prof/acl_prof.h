/* The part of AscendCL that a profiling session uses. As in runtime/acl.h, the declarations are ours. */
#pragma once
#include "runtime/acl.h"

typedef struct nb_prof_config nb_prof_config;
typedef struct nb_prof_events nb_prof_events;

enum {
    NB_PROF_INVALID_CONFIG = 100010,
    NB_PROF_ALREADY_RUNNING = 100042,
    NB_PROF_NOT_RUNNING = 100043,
    NB_PROF_REPEATED_DUMP = 100044,
    NB_PROF_DUMP_NOT_RUNNING = 100045,
    NB_PROF_API_CONFLICT = 148047,
    NB_PROF_UNSUPPORTED = 200006,
    NB_PROF_UNKNOWN_MODULE = 200007,
};

/* The bits of a config's mask. */
enum {
    NB_PROF_ACL_API = 0x1,
    NB_PROF_TASK_TIME = 0x2,
    NB_PROF_AICORE_METRICS = 0x4,
    NB_PROF_AICPU = 0x8,
    NB_PROF_L2CACHE = 0x10,
    NB_PROF_HCCL_TRACE = 0x20,
    NB_PROF_TRAINING_TRACE = 0x40,
    NB_PROF_MSPROFTX = 0x80,
    NB_PROF_RUNTIME_API = 0x100,
    NB_PROF_GE_API_L0 = 0x200,
    NB_PROF_TASK_TIME_L0 = 0x800,
    NB_PROF_TASK_MEMORY = 0x1000,
    NB_PROF_TASK_TIME_L2 = 0x2000,
    NB_PROF_OP_ATTR = 0x4000,
    NB_PROF_TASK_TIME_L3 = 0x8000,
    NB_PROF_GE_API_L1 = 0x1000000,
};

/* aclprofAicoreMetrics counts up from 0 to the last. */
enum { NB_PROF_LAST_METRICS = 8, NB_PROF_NO_METRICS = 0xFF };

/* aclprofConfigType */
enum {
    NB_PROF_MEMORY_FREQUENCY = 3,
    NB_PROF_IO_FREQUENCY = 5,
    NB_PROF_INTERCONNECT_FREQUENCY = 6,
    NB_PROF_HOST_SYS = 8,
    NB_PROF_CONFIG_TYPES = 17,
};

enum { NB_PROF_DUMP_OP_ARGS = 1 };

/* What the feature query gives: a C++ object, whose two tables of virtual functions are never read. */
typedef struct {
    void *virtual_functions;
    char name[64];
    void *info_virtual_functions;
    char compatibility[16], version[16], component[16], component_version[16], log[128];
} nb_prof_feature;

// clang-format off
#define NB_PROF_STATUS_FUNCTIONS(X) \
    X(nb_acl_status, aclprofInit, (const char *folder, size_t length), (folder, length)) \
    X(nb_acl_status, aclprofFinalize, (void), ()) \
    X(nb_acl_status, aclprofStart, (const nb_prof_config *config), (config)) \
    X(nb_acl_status, aclprofStop, (const nb_prof_config *config), (config)) \
    X(nb_acl_status, aclprofDestroyConfig, (const nb_prof_config *config), (config)) \
    X(nb_acl_status, aclprofSetConfig, (int type, const char *value, size_t length), (type, value, length)) \
    X(nb_acl_status, aclopStartDumpArgs, (uint32_t type, const char *folder), (type, folder)) \
    X(nb_acl_status, aclopStopDumpArgs, (uint32_t type), (type)) \
    X(nb_acl_status, aclrtGetDevice, (int32_t *id), (id)) \
    X(nb_acl_status, aclrtGetCurrentContext, (nb_acl_context **context), (context)) \
    X(nb_acl_status, aclrtSynchronizeDevice, (void), ())

#define NB_PROF_VALUE_FUNCTIONS(X) \
    X(nb_prof_config *, aclprofCreateConfig, \
      (uint32_t *devices, uint32_t count, int metrics, const nb_prof_events *events, uint64_t mask), \
      (devices, count, metrics, events, mask))

/* libmsprofiler.so exports these, but no public header declares them. */
#define NB_PROF_UNDECLARED_FUNCTIONS(X) \
    X(nb_acl_status, aclprofWarmup, (const nb_prof_config *config), (config)) \
    X(nb_acl_status, aclprofRegisterDeviceCallback, (void), ()) \
    X(nb_acl_status, aclprofGetSupportedFeatures, (size_t *count, void **records), (count, records)) \
    X(nb_acl_status, aclprofGetSupportedFeaturesV2, (size_t *count, void **records), (count, records))
// clang-format on

#define NB_PROF_FUNCTIONS(X) \
    NB_PROF_STATUS_FUNCTIONS(X) NB_PROF_VALUE_FUNCTIONS(X) NB_PROF_UNDECLARED_FUNCTIONS(X)
