/* Switching host tracing on and off, and the names and domains that its records refer to. */
#include "python/tracing.h"

#include "python/python.h"

/* Names may be made per query, so the table is emptied when full. A name met again then gets a new id. */
enum { KEPT_NAMES = 1 << 14, LONGEST_NAME = 1024 };

nb_tracing_state nb_tracing;
PyObject *nb_default_domain;
NB_THREAD_LOCAL int64_t nb_thread_sample = -1;

static struct {
    PyObject *ids; /* by text */
    int64_t last_id;
    uint32_t session; /* whose ids they are */
} names;

static struct {
    PyObject *listed; /* a frozenset */
    int wants_listed; /* or else all the others */
    PyObject *last_name;
    nb_domain last;
} domains;

static struct {
    PyObject *set; /* the methods of a ContextVar */
    PyObject *get;
    bool is_used;
} task_sample;

PyObject *nb_text_bytes(PyObject *text, Py_ssize_t limit) {
    PyObject *head = PyUnicode_Substring(text, 0, limit);
    PyObject *whole = head ? PyUnicode_AsEncodedString(head, "utf-8", "backslashreplace") : NULL;
    Py_XDECREF(head);
    if (!whole) return NULL;
    char *data = PyBytes_AsString(whole); /* new, or one of Python's shared ones if under two bytes */
    Py_ssize_t size = PyBytes_Size(whole);
    if (size <= limit && !memchr(data, 0, (size_t)size)) return whole;
    if (size > limit) size = limit;
    while ((data[size] & 0xC0) == 0x80) size--;
    PyObject *cut = PyBytes_FromStringAndSize(NULL, size);
    char *copy = cut ? PyBytes_AsString(cut) : NULL;
    for (Py_ssize_t i = 0; copy && i < size; i++) copy[i] = (char)(data[i] ? data[i] : '?');
    Py_DECREF(whole);
    return cut;
}

static int64_t add_name(PyObject *text) {
    PyObject *bytes = nb_text_bytes(text, LONGEST_NAME);
    if (!bytes) return -1;
    int64_t id = ++names.last_id;
    nb_tracing.lost += !nb_log_append(nb_tracing.session, NB_RECORD_NAME, &id, PyBytes_AsString(bytes),
                                      (size_t)PyBytes_Size(bytes));
    Py_DECREF(bytes);
    if (PyUnicode_GetLength(text) > LONGEST_NAME) return id; /* too large to keep alive */
    if (PyDict_Size(names.ids) >= KEPT_NAMES) PyDict_Clear(names.ids);
    PyObject *number = PyLong_FromLongLong(id);
    int status = number ? PyDict_SetItem(names.ids, text, number) : -1;
    Py_XDECREF(number);
    return status < 0 ? -1 : id;
}

int64_t nb_name_id(PyObject *text) {
    PyObject *id = PyDict_GetItemWithError(names.ids, text); /* exact strs cannot fail to compare */
    return id ? PyLong_AsLong(id) : add_name(text);
}

bool nb_domain_find(PyObject *name, nb_domain *domain) {
    if (name != domains.last_name) {
        nb_domain found = {0};
        if (PySet_Contains(domains.listed, name) == domains.wants_listed) {
            found.id = nb_name_id(name);
            if (found.id < 0 || !nb_mstx_domain(name, &found.mstx)) return false;
        }
        Py_XDECREF(domains.last_name);
        domains.last_name = Py_NewRef(name);
        domains.last = found;
    }
    *domain = domains.last;
    return true;
}

bool nb_set_task_sample(int64_t sample) {
    task_sample.is_used = true;
    PyObject *token = PyObject_CallFunction(task_sample.set, "L", (long long)sample);
    Py_XDECREF(token);
    return token != NULL;
}

int64_t nb_current_sample(void) {
    if (nb_thread_sample >= 0 || !task_sample.is_used) return nb_thread_sample;
    PyObject *number = PyObject_CallNoArgs(task_sample.get); /* it has a default, so this cannot fail */
    int64_t sample = number ? PyLong_AsLong(number) : -1;
    Py_XDECREF(number);
    return sample;
}

static bool use_context_variable(PyObject *variable) {
    if (!task_sample.set) task_sample.set = PyObject_GetAttrString(variable, "set");
    if (task_sample.set && !task_sample.get) task_sample.get = PyObject_GetAttrString(variable, "get");
    task_sample.is_used = false;
    return task_sample.get != NULL;
}

static PyObject *start_tracing(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *listed = NULL;
    int wants_listed = 0;
    PyObject *mstx = NULL;
    PyObject *variable = NULL;
    if (!PyArg_ParseTuple(arguments, "O!pOO", &PyFrozenSet_Type, &listed, &wants_listed, &mstx, &variable))
        return NULL;
    uint32_t session = nb_log_session();
    if (session == 0 || nb_is_tracing()) Py_RETURN_FALSE;
    if (!nb_mstx_connect(mstx) || !use_context_variable(variable)) return NULL;
    if (names.session != session) {
        PyDict_Clear(names.ids);
        names.last_id = 0;
        names.session = session;
    }
    Py_CLEAR(domains.last_name);
    Py_XDECREF(domains.listed);
    domains.listed = Py_NewRef(listed);
    domains.wants_listed = wants_listed;
    nb_tracing = (nb_tracing_state){.session = session, .period = nb_tracing.period + 1};
    Py_RETURN_TRUE;
}

static PyObject *stop_tracing(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    nb_tracing.session = 0;
    return PyLong_FromLongLong(nb_tracing.lost);
}

int nb_python_add_tracing(PyObject *module) {
    static PyMethodDef functions[] = {
        {"start_tracing", start_tracing, METH_VARARGS, NULL},
        {"stop_tracing", stop_tracing, METH_NOARGS, NULL},
        {0},
    };
    names.ids = PyDict_New();
    nb_default_domain = PyUnicode_InternFromString("default");
    return names.ids && nb_default_domain ? PyModule_AddFunctions(module, functions) : -1;
}
