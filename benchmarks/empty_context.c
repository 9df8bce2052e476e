/* The floor for `with span(name)`: a context manager in C that takes a name and does nothing. */
#define Py_LIMITED_API 0x030A0000
#include <Python.h>

static PyObject *enter(PyObject *self, PyObject *Py_UNUSED(none)) { return Py_NewRef(self); }

static PyObject *leave(PyObject *Py_UNUSED(self), PyObject *const *Py_UNUSED(exception),
                       Py_ssize_t Py_UNUSED(count)) {
    Py_RETURN_NONE;
}

PyMODINIT_FUNC PyInit_empty_context(void) {
    static PyMethodDef methods[] = {
        {"__enter__", enter, METH_NOARGS, NULL},
        {"__exit__", (PyCFunction)(void (*)(void))leave, METH_FASTCALL, NULL},
        {0},
    };
    static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "empty_context", .m_size = -1};
    PyType_Slot slots[] = {{Py_tp_new, (void *)PyType_GenericNew}, {Py_tp_methods, methods}, {0}};
    PyType_Spec spec = {"empty_context.Empty", sizeof(PyObject), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE, slots};
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddObject(module, "Empty", PyType_FromSpec(&spec)) < 0) Py_CLEAR(module);
    return module;
}
