/* A second module in the extension, for the calls made per query: cffi costs five times as much for each. */
#include "python/python.h"

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "npubench.native._calls",
                                        .m_size = -1};

PyMODINIT_FUNC PyInit__calls(void) {
    PyObject *module = PyModule_Create(&definition);
    if (!module) return NULL;
    if (nb_python_add_types(module) || nb_python_add_completion(module) || nb_python_add_failure(module) ||
        nb_python_add_function_runner(module) || nb_python_add_tracing(module) ||
        nb_python_add_spans(module) || nb_python_add_calls(module)) {
        Py_DECREF(module);
        return NULL;
    }
    return module;
}
