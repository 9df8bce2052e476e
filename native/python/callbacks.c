/* A system made of LoadGen's two Python callbacks. */
#include "python/python.h"

#include "issue/system.h"
#include "python/api.h"

typedef struct {
    nb_system system; /* first, so that freeing it frees the whole */
    PyObject *issue;
    PyObject *flush;
    PyObject *stand_in;
} callbacks;

static PyObject *as_object(const nb_sample *sample) {
    return nb_python_sample_new(sample->id, sample->index);
}
static PyObject *as_id(const nb_sample *sample) { return PyLong_FromUnsignedLong(sample->id); }
static PyObject *as_index(const nb_sample *sample) { return PyLong_FromUnsignedLong(sample->index); }

static inline PyObject *list_of(PyObject *(*convert)(const nb_sample *), const nb_sample *samples,
                                size_t count) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *item = convert(&samples[i]);
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) < 0) Py_CLEAR(list);
    }
    return list;
}

static void check(PyObject *result) {
    if (!result) nb_python_fail();
    Py_XDECREF(result);
}

static void issue_objects(void *context, const nb_sample *samples, size_t count) {
    const callbacks *self = context;
    nb_python_acquire();
    PyObject *query = list_of(as_object, samples, count);
    check(query ? PyObject_CallFunctionObjArgs(self->issue, query, NULL) : NULL);
    Py_XDECREF(query);
}

static void issue_integers(void *context, const nb_sample *samples, size_t count) {
    const callbacks *self = context;
    nb_python_acquire();
    PyObject *ids = list_of(as_id, samples, count);
    PyObject *indices = ids ? list_of(as_index, samples, count) : NULL;
    check(indices ? PyObject_CallFunctionObjArgs(self->issue, ids, indices, NULL) : NULL);
    Py_XDECREF(ids);
    Py_XDECREF(indices);
}

static void flush_queries(void *context) {
    const callbacks *self = context;
    nb_python_acquire();
    check(PyObject_CallNoArgs(self->flush));
}

static void rehearse(void *context) {
    const callbacks *self = context;
    callbacks stand_in = {.issue = self->stand_in};
    issue_objects(&stand_in, &(nb_sample){.id = UINT32_MAX}, 1);
}

struct nb_system *nb_callback_system_create(void *issue, void *flush, void *stand_in, bool fast) {
    callbacks *self = malloc(sizeof(*self));
    if (!self) return NULL;
    *self = (callbacks){.issue = issue, .flush = flush, .stand_in = stand_in};
    self->system = (nb_system){
        .self = self,
        .issue = fast ? issue_integers : issue_objects,
        .flush = flush_queries,
        .rehearse = rehearse,
        .release = nb_python_release,
    };
    return &self->system;
}

void nb_callback_system_free(struct nb_system *system) { free(system); }
