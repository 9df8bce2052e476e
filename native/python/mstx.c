/* Passing spans and marks on to CANN's own profiler. Without a stream they mark the host alone. */
#include "python/tracing.h"

/* Domains past the limit share the default one. */
enum { LONGEST_MESSAGE = 155, MOST_DOMAINS = 1024 };

/* In the order of tracing.py's MSTX_FUNCTIONS. The first three come together or not at all, as do the rest.
 */
static struct {
    void (*mark)(const char *message, void *stream);
    uint64_t (*begin)(const char *message, void *stream);
    void (*end)(uint64_t range);
    void *(*create_domain)(const char *name);
    void (*domain_mark)(void *domain, const char *message, void *stream);
    uint64_t (*domain_begin)(void *domain, const char *message, void *stream);
    void (*domain_end)(void *domain, uint64_t range);
} mstx;

/* Handles by name. None is destroyed: CANN may export a domain's ranges long after tracing has stopped. */
static PyObject *domains;

bool nb_mstx_connect(PyObject *addresses) {
    void *found[sizeof mstx / sizeof(void *)] = {0};
    for (Py_ssize_t i = 0; i < (Py_ssize_t)(sizeof found / sizeof *found); i++) {
        PyObject *address = PyTuple_GetItem(addresses, i);
        found[i] = address ? PyLong_AsVoidPtr(address) : NULL;
        if (PyErr_Occurred()) return false;
    }
    memcpy(&mstx, (const void *)found, sizeof mstx);
    Py_XDECREF(domains);
    domains = PyDict_New();
    return domains != NULL;
}

bool nb_mstx_domain(PyObject *name, void **domain) {
    *domain = NULL;
    if (!mstx.create_domain || PyUnicode_Compare(name, nb_default_domain) == 0) return true;
    PyObject *known = PyDict_GetItemWithError(domains, name);
    if (known) *domain = PyLong_AsVoidPtr(known);
    if (known || PyDict_Size(domains) >= MOST_DOMAINS) return true;
    PyObject *text = nb_text_bytes(name, LONGEST_MESSAGE);
    if (!text) return false;
    *domain = mstx.create_domain(PyBytes_AsString(text));
    Py_DECREF(text);
    PyObject *handle = PyLong_FromVoidPtr(*domain);
    bool is_kept = handle && PyDict_SetItem(domains, name, handle) == 0;
    Py_XDECREF(handle);
    return is_kept;
}

bool nb_mstx_mark(void *domain, PyObject *name) {
    if (!mstx.mark) return true;
    PyObject *message = nb_text_bytes(name, LONGEST_MESSAGE);
    if (!message) return false;
    if (domain) {
        mstx.domain_mark(domain, PyBytes_AsString(message), NULL);
    } else {
        mstx.mark(PyBytes_AsString(message), NULL);
    }
    Py_DECREF(message);
    return true;
}

bool nb_mstx_begin(void *domain, PyObject *name, uint64_t *range) {
    *range = 0;
    if (!mstx.begin) return true;
    PyObject *message = nb_text_bytes(name, LONGEST_MESSAGE);
    if (!message) return false;
    const char *text = PyBytes_AsString(message);
    *range = domain ? mstx.domain_begin(domain, text, NULL) : mstx.begin(text, NULL);
    Py_DECREF(message);
    return true;
}

void nb_mstx_end(void *domain, uint64_t range) {
    if (range == 0) return; /* also what mstx returns for a range that it did not start */
    if (domain) {
        mstx.domain_end(domain, range);
    } else {
        mstx.end(range);
    }
}
