/* Recording what Python does on the host: spans, marks and calls. The GIL guards all of it. */
#pragma once
#include <Python.h>

#include "base/platform.h"
#include "log/log.h"

typedef struct {
    uint32_t session; /* the log that is recorded to, or 0 when off */
    uint32_t period;  /* counts the starts. What began in one period is not recorded in another */
    int64_t lost;     /* records that the log refused in this period */
} nb_tracing_state;

extern nb_tracing_state nb_tracing;

/* A log that has closed, as it has in a forked child, turns tracing off too. */
static inline bool nb_is_tracing(void) {
    return nb_tracing.session && nb_tracing.session == nb_log_session();
}

static inline void nb_tracing_log(nb_record_kind kind, const int64_t *fields, size_t size) {
    int64_t *record = nb_log_begin(nb_tracing.session, kind, 0);
    if (record) {
        memcpy(record, fields, size);
        nb_log_commit();
    } else {
        nb_tracing.lost++;
    }
}

/* Any str as UTF-8 bytes without NULs, cut to `limit` on a character boundary. NULL with an exception. */
PyObject *nb_text_bytes(PyObject *text, Py_ssize_t limit);

/* The id of an exact str, whose name record is logged on first use. -1 with an exception. */
int64_t nb_name_id(PyObject *text);

typedef struct {
    int64_t id; /* of its name; 0 if the filters leave it out */
    void *mstx; /* NULL for mstx's default domain */
} nb_domain;

extern PyObject *nb_default_domain;
bool nb_domain_find(PyObject *name, nb_domain *domain);

/* The sample that this thread's call of the measured function serves, or -1. */
extern NB_THREAD_LOCAL int64_t nb_thread_sample;
/* An event loop's calls share a thread, so there the sample follows the task's context. */
bool nb_set_task_sample(int64_t sample);
int64_t nb_current_sample(void);

/* mstx.c. Without functions to call, the others do nothing. False means that an exception is set. */
bool nb_mstx_connect(PyObject *addresses);
bool nb_mstx_domain(PyObject *name, void **domain);
bool nb_mstx_mark(void *domain, PyObject *name);
bool nb_mstx_begin(void *domain, PyObject *name, uint64_t *range);
void nb_mstx_end(void *domain, uint64_t range);

/* code_names.c: what the call tracer knows of each function. */
typedef enum {
    NB_CODE_USER,
    NB_CODE_OWN,     /* npubench's: never recorded */
    NB_CODE_LIBRARY, /* of a library that npubench uses too: recorded when the user's code calls it */
    NB_CODE_MODULE,  /* torch's Module._call_impl */
} nb_code_role;

typedef struct {
    PyObject *code;
    int64_t name; /* 0 until it is first recorded */
    nb_code_role role;
} nb_code;

/* Forgets every function. `classify(code)` gives a role; it is kept unless NULL. */
void nb_codes_reset(PyObject *classify);
/* The entry lasts until the next lookup, or until Python code runs. NULL with an exception. */
nb_code *nb_code_find(PyObject *code);
int64_t nb_code_name(nb_code *entry);
