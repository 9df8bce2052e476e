/* span() and mark(). */
#include "base/clock.h"
#include "python/python.h"
#include "python/tracing.h"

/* One entry into a span. */
typedef struct opening {
    uint32_t period; /* 0 when it is not recorded */
    pthread_t thread;
    int64_t sample;
    int64_t name;
    nb_domain domain;
    uint64_t mstx_range;
    int64_t start_ns;
    struct opening *earlier;
} opening;

/* A span that is kept in a variable may be entered again, from any thread, before it is left. */
typedef struct {
    PyObject ob_base;
    PyObject *name; /* both are exact strs, so a span is never in a cycle */
    PyObject *domain;
    opening *latest; /* a list; `first` is on it unless `first_is_free` */
    bool first_is_free;
    opening first;
} span;

static PyTypeObject *span_type;
static PyObject *decorate;

static PyObject *exact_text(PyObject *value, const char *function, const char *what) {
    if (PyUnicode_CheckExact(value)) return Py_NewRef(value);
    if (PyUnicode_Check(value)) return PyUnicode_FromObject(value);
    return PyErr_Format(PyExc_TypeError, "the %s must be a str, as in %s(\"load\", domain=\"io\"), not %R",
                        what, function, (PyObject *)Py_TYPE(value));
}

static bool take_keywords(PyObject *const *values, PyObject *keywords, PyObject *given[2]) {
    for (Py_ssize_t i = 0; i < Py_SIZE(keywords); i++) {
        PyObject *keyword = PyTuple_GetItem(keywords, i);
        bool is_domain = PyUnicode_CompareWithASCIIString(keyword, "domain") == 0;
        if (given[is_domain] || (!is_domain && PyUnicode_CompareWithASCIIString(keyword, "name") != 0))
            return false;
        given[is_domain] = values[i];
    }
    return true;
}

/* Parses (name, domain=None) into new references. */
static inline bool parse(const char *function, PyObject *const *arguments, Py_ssize_t count,
                         PyObject *keywords, PyObject **name, PyObject **domain) {
    PyObject *given[2] = {count > 0 ? arguments[0] : NULL, count > 1 ? arguments[1] : NULL};
    if (count > 2 || (keywords && !take_keywords(arguments + count, keywords, given)) || !given[0]) {
        PyErr_Format(PyExc_TypeError, "%s() takes a name and, optionally, a domain", function);
        return false;
    }
    *name = exact_text(given[0], function, "name");
    if (!*name) return false;
    *domain = exact_text(given[1] && given[1] != Py_None ? given[1] : nb_default_domain, function, "domain");
    if (!*domain) Py_DECREF(*name);
    return *domain != NULL;
}

static PyObject *span_new(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count,
                          PyObject *keywords) {
    span *self = PyObject_Malloc(sizeof *self);
    if (!self) return PyErr_NoMemory();
    if (!parse("span", arguments, count, keywords, &self->name, &self->domain)) {
        PyObject_Free(self);
        return NULL;
    }
    self->latest = NULL;
    self->first_is_free = true;
    return PyObject_Init((PyObject *)self, span_type);
}

static void drop(span *self, opening **link) {
    opening *dropped = *link;
    *link = dropped->earlier;
    if (dropped == &self->first) {
        self->first_is_free = true;
    } else {
        PyMem_Free(dropped);
    }
}

static void span_dealloc(span *self) {
    while (self->latest) drop(self, &self->latest);
    Py_DECREF(self->name);
    Py_DECREF(self->domain);
    PyObject_Free(self);
    Py_DECREF(span_type);
}

static bool begin(const span *self, opening *entry) {
    entry->sample = nb_current_sample();
    if (!nb_domain_find(self->domain, &entry->domain)) return false;
    if (entry->domain.id == 0) return true;
    entry->name = nb_name_id(self->name);
    if (entry->name < 0 || !nb_mstx_begin(entry->domain.mstx, self->name, &entry->mstx_range)) return false;
    entry->period = nb_tracing.period;
    entry->start_ns = nb_real_now();
    return true;
}

static PyObject *span_enter(span *self, PyObject *Py_UNUSED(none)) {
    opening *entry = self->first_is_free ? &self->first : PyMem_Malloc(sizeof *entry);
    if (!entry) return PyErr_NoMemory();
    self->first_is_free = false;
    entry->period = 0;
    entry->thread = pthread_self();
    entry->sample = -1;
    entry->earlier = self->latest;
    self->latest = entry;
    if (!nb_is_tracing() || begin(self, entry)) return Py_NewRef((PyObject *)self);
    drop(self, &self->latest);
    return NULL;
}

/* The latest entry by this thread for this sample; failing that the latest, as a generator may change
 * threads.
 */
static opening **entry_to_leave(span *self) {
    if (!self->latest->earlier) return &self->latest;
    int64_t sample = nb_current_sample();
    for (opening **link = &self->latest; *link; link = &(*link)->earlier) {
        const opening *entry = *link;
        if (pthread_equal(entry->thread, pthread_self()) && (!entry->period || entry->sample == sample))
            return link;
    }
    return &self->latest;
}

static PyObject *span_exit(span *self, PyObject *const *Py_UNUSED(exception), Py_ssize_t Py_UNUSED(count)) {
    if (!self->latest) Py_RETURN_NONE;
    opening **link = entry_to_leave(self);
    const opening *entry = *link;
    if (entry->period == nb_tracing.period && nb_is_tracing()) {
        int64_t fields[] = {entry->name, entry->domain.id, entry->start_ns, nb_real_now() - entry->start_ns,
                            entry->sample};
        nb_mstx_end(entry->domain.mstx, entry->mstx_range);
        nb_tracing_log(NB_RECORD_SPAN, fields, sizeof fields);
    }
    drop(self, link);
    Py_RETURN_NONE;
}

static PyObject *span_call(span *self, PyObject *arguments, PyObject *keywords) {
    if (!decorate || Py_SIZE(arguments) != 1 || (keywords && PyDict_Size(keywords)))
        return PyErr_Format(PyExc_TypeError, "a span decorates one function");
    return PyObject_CallFunctionObjArgs(decorate, PyTuple_GetItem(arguments, 0), self->name, self->domain,
                                        NULL);
}

static bool log_mark(PyObject *name, PyObject *domain_name) {
    int64_t time_ns = nb_real_now();
    nb_domain domain;
    if (!nb_domain_find(domain_name, &domain)) return false;
    if (domain.id == 0) return true;
    int64_t fields[] = {nb_name_id(name), domain.id, time_ns, nb_current_sample()};
    if (fields[0] < 0 || !nb_mstx_mark(domain.mstx, name)) return false;
    nb_tracing_log(NB_RECORD_MARK, fields, sizeof fields);
    return true;
}

static PyObject *mark(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count,
                      PyObject *keywords) {
    PyObject *name = NULL;
    PyObject *domain = NULL;
    if (!parse("mark", arguments, count, keywords, &name, &domain)) return NULL;
    bool is_well = !nb_is_tracing() || log_mark(name, domain);
    Py_DECREF(name);
    Py_DECREF(domain);
    return is_well ? Py_NewRef(Py_None) : NULL;
}

static PyObject *set_span_decorator(PyObject *Py_UNUSED(module), PyObject *function) {
    Py_XDECREF(decorate);
    decorate = Py_NewRef(function);
    Py_RETURN_NONE;
}

int nb_python_add_spans(PyObject *module) {
    static PyMethodDef methods[] = {
        {"__enter__", (PyCFunction)span_enter, METH_NOARGS, NULL},
        {"__exit__", NB_AS_METHOD(span_exit), METH_FASTCALL, NULL},
        {0},
    };
    static PyMethodDef functions[] = {
        {"span", NB_AS_METHOD(span_new), METH_FASTCALL | METH_KEYWORDS,
         "span(name, domain='default')\n--\n\n"
         "Times a `with` block, or each call of the function that it decorates, while a profile is on."},
        {"mark", NB_AS_METHOD(mark), METH_FASTCALL | METH_KEYWORDS,
         "mark(name, domain='default')\n--\n\nRecords this moment, while a profile is on."},
        {"set_span_decorator", set_span_decorator, METH_O, NULL},
        {0},
    };
    PyType_Slot slots[] = {
        {Py_tp_dealloc, (void *)span_dealloc},
        {Py_tp_call, (void *)span_call},
        {Py_tp_methods, methods},
        {0},
    };
    PyType_Spec spec = {"npubench.profiler.Span", sizeof(span), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                        slots};
    span_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return span_type && PyModule_AddType(module, span_type) == 0 ? PyModule_AddFunctions(module, functions)
                                                                 : -1;
}
