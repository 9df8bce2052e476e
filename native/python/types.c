/* QuerySample and QuerySampleResponse. Both are a few 64-bit integers, so one set of functions serves them.
 */
#include "python/python.h"

#include "python/cells.h"

typedef struct {
    PyObject_HEAD
    uint64_t fields[];
} record;

enum { SAMPLE_FIELDS = 2, RESPONSE_FIELDS = 4, TOKENS_FIELD = 3 };

static PyTypeObject *sample_type;
PyTypeObject *nb_python_response_type;
static PyObject *zero; /* the data and size of most responses in a performance run */
static nb_cells sample_cells = {.cell_size = sizeof(nb_python_sample)};
static nb_cells response_cells = {.cell_size = sizeof(nb_python_response)};

static Py_ssize_t field_count(PyObject *self) {
    return PyObject_TypeCheck(self, sample_type) ? SAMPLE_FIELDS : RESPONSE_FIELDS;
}

/* Takes any integer, numpy's too. As in LoadGen, one that is out of range is a TypeError. */
static inline int store(PyObject *self, Py_ssize_t field, PyObject *value) {
    if (value == zero) {
        ((record *)self)->fields[field] = 0;
        return 0;
    }
    PyObject *number = PyLong_CheckExact(value) ? Py_NewRef(value) : PyNumber_Index(value);
    if (!number) return -1;
    uint64_t bits = field == TOKENS_FIELD ? (uint64_t)PyLong_AsLong(number) : PyLong_AsUnsignedLong(number);
    Py_DECREF(number);
    if (bits == UINT64_MAX && PyErr_Occurred()) {
        PyErr_Format(PyExc_TypeError, "%R does not fit %s 64-bit integer", value,
                     field == TOKENS_FIELD ? "a" : "an unsigned");
        return -1;
    }
    ((record *)self)->fields[field] = bits;
    return 0;
}

static PyObject *get_field(PyObject *self, void *field) {
    uint64_t bits = ((record *)self)->fields[(intptr_t)field];
    return (intptr_t)field == TOKENS_FIELD ? PyLong_FromLong((long)bits) : PyLong_FromUnsignedLong(bits);
}

static int set_field(PyObject *self, PyObject *value, void *field) {
    if (value) return store(self, (intptr_t)field, value);
    PyErr_SetString(PyExc_AttributeError, "this field cannot be deleted");
    return -1;
}

static inline int initialise(PyObject *self, PyObject *arguments, PyObject *keywords, Py_ssize_t least,
                             Py_ssize_t most, const char *usage) {
    Py_ssize_t count = Py_SIZE(arguments);
    if ((keywords && PyDict_Size(keywords)) || (count && (count < least || count > most))) {
        PyErr_SetString(PyExc_TypeError, usage);
        return -1;
    }
    for (Py_ssize_t field = 0; field < count; field++) {
        if (store(self, field, PyTuple_GetItem(arguments, field)) < 0) return -1;
    }
    return 0;
}

static int initialise_sample(PyObject *self, PyObject *arguments, PyObject *keywords) {
    return initialise(self, arguments, keywords, SAMPLE_FIELDS, SAMPLE_FIELDS,
                      "QuerySample takes () or (id, index), by position");
}

static int initialise_response(PyObject *self, PyObject *arguments, PyObject *keywords) {
    return initialise(
        self, arguments, keywords, RESPONSE_FIELDS - 1, RESPONSE_FIELDS,
        "QuerySampleResponse takes (), (id, data, size) or (id, data, size, n_tokens), by position");
}

static PyObject *as_tuple(PyObject *self) {
    PyObject *fields = PyTuple_New(field_count(self));
    for (Py_ssize_t field = 0; fields && field < field_count(self); field++) {
        PyObject *value = get_field(self, (void *)field);
        if (!value || PyTuple_SetItem(fields, field, value) < 0) Py_CLEAR(fields);
    }
    return fields;
}

static PyObject *reduce(PyObject *self, PyObject *unused) {
    (void)unused;
    return Py_BuildValue("(ON)", Py_TYPE(self), as_tuple(self));
}

static PyObject *describe(PyObject *self) {
    PyObject *fields = as_tuple(self);
    if (!fields) return NULL;
    PyObject *text =
        PyUnicode_FromFormat("QuerySample%s%R", field_count(self) == SAMPLE_FIELDS ? "" : "Response", fields);
    Py_DECREF(fields);
    return text;
}

PyObject *nb_python_sample_new(uint64_t id, uint64_t index) {
    nb_python_sample *sample = nb_cells_take(&sample_cells);
    if (!sample) return PyErr_NoMemory();
    sample->id = id;
    sample->index = index;
    return PyObject_Init((PyObject *)sample, sample_type);
}

/* A subclass's objects are larger, and come from Python's allocator. */
static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    if (type == sample_type) return nb_python_sample_new(0, 0);
    if (type != nb_python_response_type) return PyType_GenericNew(type, arguments, keywords);
    nb_python_response *response = nb_cells_take(&response_cells);
    if (!response) return PyErr_NoMemory();
    response->id = response->data = response->size = response->tokens = 0;
    return PyObject_Init((PyObject *)response, type);
}

static void destroy(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    if (type == sample_type) {
        nb_cells_give_back(&sample_cells, self);
    } else if (type == nb_python_response_type) {
        nb_cells_give_back(&response_cells, self);
    } else {
        ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    }
    Py_DECREF(type);
}

static PyTypeObject *add_type(PyObject *module, const char *name, int size, initproc initialiser,
                              PyGetSetDef *fields) {
    static PyMethodDef methods[] = {{"__reduce__", reduce, METH_NOARGS, NULL}, {0}};
    PyType_Slot slots[] = {
        {Py_tp_new, create},
        {Py_tp_init, initialiser},
        {Py_tp_dealloc, destroy},
        {Py_tp_repr, describe},
        {Py_tp_getset, fields},
        {Py_tp_methods, methods},
        {0},
    };
    /* Immutable also forbids assigning to __class__, which would send an object to the wrong allocator. */
    PyType_Spec spec = {name, size, 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_IMMUTABLETYPE,
                        slots};
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(&spec);
    return type && PyModule_AddType(module, type) == 0 ? type : NULL;
}

#define FIELD(name, position) \
    { name, get_field, set_field, NULL, (void *)(position) }

int nb_python_add_types(PyObject *module) {
    static PyGetSetDef sample_fields[] = {FIELD("id", 0), FIELD("index", 1), {0}};
    static PyGetSetDef response_fields[] = {
        FIELD("id", 0), FIELD("data", 1), FIELD("size", 2), FIELD("n_tokens", TOKENS_FIELD), {0}};
    zero = PyLong_FromLong(0);
    sample_type = add_type(module, "npubench.native.python.QuerySample", sizeof(nb_python_sample),
                           initialise_sample, sample_fields);
    if (!sample_type) return -1;
    nb_python_response_type = add_type(module, "npubench.native.python.QuerySampleResponse",
                                       sizeof(nb_python_response), initialise_response, response_fields);
    return nb_python_response_type ? 0 : -1;
}
