/* The GIL, signals and exceptions, as the issue loop meets them. */
#include "python/python.h"

#include <unistd.h>

#include "issue/system.h"
#include "python/api.h"

static NB_THREAD_LOCAL struct {
    bool is_held;
    PyGILState_STATE before;
} gil;

static PyObject *first_failure; /* guarded by the GIL */
static pid_t failure_process;   /* the last to take the failure, which every test does as it starts */

void nb_python_acquire(void) {
    if (gil.is_held) return;
    gil.before = PyGILState_Ensure();
    gil.is_held = true;
}

void nb_python_release(void *unused) {
    (void)unused;
    if (!gil.is_held) return;
    gil.is_held = false;
    PyGILState_Release(gil.before);
}

static void report(PyObject *type, PyObject *exception) {
    PyObject *name = PyObject_GetAttrString(type, "__name__");
    PyObject *text = name ? PyUnicode_FromFormat("%U: %S", name, exception) : NULL;
    PyObject *bytes = text ? PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace") : NULL;
    PyErr_Clear();
    nb_fail_system("the system raised %s", bytes ? PyBytes_AsString(bytes) : "an exception");
    Py_XDECREF(name);
    Py_XDECREF(text);
    Py_XDECREF(bytes);
}

void nb_python_fail(void) {
    PyObject *type = NULL;
    PyObject *exception = NULL;
    PyObject *traceback = NULL;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    if (!exception) return;
    if (traceback) PyException_SetTraceback(exception, traceback);
    /* Once the test is stopping, an exception is a consequence of that and not a cause.
     * In a forked child the test is always stopping, and the exception is how the child means to end. */
    if (!nb_should_stop() || getpid() != failure_process) {
        if (!first_failure) first_failure = Py_NewRef(exception);
        report(type, exception);
    }
    Py_XDECREF(type);
    Py_DECREF(exception);
    Py_XDECREF(traceback);
}

void nb_python_check_signals(void) {
    nb_python_acquire();
    if (PyErr_CheckSignals() < 0) nb_python_fail();
    nb_python_release(NULL);
}

static PyObject *take_failure(PyObject *module, PyObject *unused) {
    (void)module;
    (void)unused;
    PyObject *failure = first_failure ? first_failure : Py_NewRef(Py_None);
    first_failure = NULL;
    failure_process = getpid();
    return failure;
}

int nb_python_add_failure(PyObject *module) {
    static PyMethodDef functions[] = {{"take_failure", take_failure, METH_NOARGS, NULL}, {0}};
    return PyModule_AddFunctions(module, functions);
}
