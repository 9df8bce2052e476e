/* A table from code objects, by address, to their roles and names. It holds a reference to each, so that no
 * address is reused, and is emptied when half full, since a program can compile code without end. */
#include "python/tracing.h"

enum { TABLE_BITS = 16, TABLE_SIZE = 1 << TABLE_BITS };

static nb_code table[TABLE_SIZE];
static size_t used;
static PyObject *classifier;

void nb_codes_reset(PyObject *classify) {
    if (classify) {
        Py_XDECREF(classifier);
        classifier = Py_NewRef(classify);
    }
    /* Freeing code can run Python, and so another thread: the table is empty before any is freed. */
    PyObject *codes = used ? PyList_New(0) : NULL;
    for (nb_code *entry = table; used && entry < table + TABLE_SIZE; entry++) {
        if (!entry->code) continue;
        if (codes && PyList_Append(codes, entry->code) == 0) Py_DECREF(entry->code); /* or else it leaks */
        entry->code = NULL;
        used--;
    }
    PyErr_Clear();
    Py_XDECREF(codes);
}

static nb_code *place_of(const PyObject *code) {
    size_t at = ((uintptr_t)code * UINT64_C(0x9E3779B97F4A7C15)) >> (64 - TABLE_BITS);
    while (table[at].code && table[at].code != code) at = (at + 1) % TABLE_SIZE;
    return &table[at];
}

static nb_code *add(PyObject *code) {
    if (used >= TABLE_SIZE / 2) nb_codes_reset(NULL);
    PyObject *role = PyObject_CallFunctionObjArgs(classifier, code, NULL);
    if (!role) return NULL;
    nb_code *entry = place_of(code); /* only now: other threads may have run meanwhile */
    if (!entry->code) {
        *entry = (nb_code){.code = Py_NewRef(code), .role = (nb_code_role)PyLong_AsLong(role)};
        used++;
    }
    Py_DECREF(role);
    return entry;
}

nb_code *nb_code_find(PyObject *code) {
    nb_code *entry = place_of(code);
    return entry->code ? entry : add(code);
}

int64_t nb_code_name(nb_code *entry) {
    if (entry->name > 0) return entry->name;
    bool has_qualified_name = PyObject_HasAttrString(entry->code, "co_qualname"); /* from Python 3.11 */
    PyObject *name = PyObject_GetAttrString(entry->code, has_qualified_name ? "co_qualname" : "co_name");
    PyObject *file = name ? PyObject_GetAttrString(entry->code, "co_filename") : NULL;
    PyObject *line = file ? PyObject_GetAttrString(entry->code, "co_firstlineno") : NULL;
    PyObject *text = line ? PyUnicode_FromFormat("%U (%U:%S)", name, file, line) : NULL;
    entry->name = text ? nb_name_id(text) : -1;
    Py_XDECREF(name);
    Py_XDECREF(file);
    Py_XDECREF(line);
    Py_XDECREF(text);
    return entry->name;
}
