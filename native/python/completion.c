/* QuerySamplesComplete and FirstTokenComplete. They keep the GIL: letting go would cost more than they do. */
#include "python/python.h"

#include "issue/system.h"

enum { ON_THE_STACK = 16 };

typedef struct {
    PyObject *items; /* a list or tuple of QuerySampleResponse */
    PyObject *callback;
    nb_response *responses;
} answer;

static nb_response to_response(PyObject *object) {
    const nb_python_response *response = (const nb_python_response *)object;
    return (nb_response){response->id, (const void *)response->data, response->size, response->tokens};
}

static int read_arguments(answer *self, PyObject *const *arguments, Py_ssize_t positional, PyObject *names) {
    PyObject *responses = positional > 0 ? arguments[0] : NULL;
    self->callback = positional > 1 ? arguments[1] : NULL;
    bool is_wrong = positional > 2;
    for (Py_ssize_t i = 0; names && i < Py_SIZE(names); i++) {
        PyObject *name = PyTuple_GetItem(names, i);
        PyObject **target = PyUnicode_CompareWithASCIIString(name, "responses") == 0     ? &responses
                            : PyUnicode_CompareWithASCIIString(name, "response_cb") == 0 ? &self->callback
                                                                                         : NULL;
        is_wrong = is_wrong || !target || *target;
        if (target) *target = arguments[positional + i];
    }
    if (self->callback == Py_None) self->callback = NULL;
    if (is_wrong || !responses || !(PyList_CheckExact(responses) || PySequence_Check(responses)) ||
        (self->callback && !PyCallable_Check(self->callback))) {
        PyErr_SetString(
            PyExc_TypeError,
            "expected (responses, response_cb=None): a list of QuerySampleResponse and a function");
        return -1;
    }
    /* A callback could change a list under us, so it gets a copy. */
    self->items =
        PyList_CheckExact(responses) && !self->callback ? Py_NewRef(responses) : PySequence_Tuple(responses);
    return self->items ? 0 : -1;
}

static int read_responses(const answer *self, Py_ssize_t count) {
    bool is_list = PyList_CheckExact(self->items);
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = is_list ? PyList_GetItem(self->items, i) : PyTuple_GetItem(self->items, i);
        if (!PyObject_TypeCheck(item, nb_python_response_type)) {
            PyErr_Format(PyExc_TypeError, "responses must be QuerySampleResponse, not %R", Py_TYPE(item));
            return -1;
        }
        self->responses[i] = to_response(item);
    }
    return 0;
}

/* The callback's purpose is to fetch the data and point the response at it. */
static void call_back(void *context, size_t position) {
    answer *self = context;
    nb_response *response = &self->responses[position];
    PyObject *item = PyTuple_GetItem(self->items, (Py_ssize_t)position);
    PyObject *result = self->callback ? PyObject_CallFunctionObjArgs(self->callback, item, NULL) : NULL;
    if (result) {
        Py_DECREF(result);
        *response = to_response(item);
        return;
    }
    response->size = 0; /* its address may mean nothing yet */
    if (self->callback) nb_python_fail();
    self->callback = NULL;
}

static inline PyObject *give_answer(PyObject *const *arguments, Py_ssize_t positional, PyObject *names,
                                    bool is_first_token) {
    answer self;
    if (read_arguments(&self, arguments, positional, names) < 0) return NULL;
    nb_response few[ON_THE_STACK];
    size_t count = (size_t)Py_SIZE(self.items);
    self.responses = count <= ON_THE_STACK ? few : nb_allocate_dense(count * sizeof(nb_response));
    PyObject *result = NULL;
    if (!self.responses) {
        PyErr_NoMemory();
    } else if (read_responses(&self, (Py_ssize_t)count) == 0) {
        bool is_running = is_first_token ? nb_first_token(self.responses, count)
                                         : nb_complete_prepared(self.responses, count,
                                                                self.callback ? call_back : NULL, &self);
        if (is_running || count == 0) {
            result = Py_NewRef(Py_None);
        } else {
            PyErr_Format(
                PyExc_RuntimeError,
                "id %llu was answered after its test had ended, or in another process than the test's",
                (unsigned long long)self.responses[0].id);
        }
    }
    if (self.responses != few) free(self.responses);
    Py_DECREF(self.items);
    return result;
}

static PyObject *complete(PyObject *module, PyObject *const *arguments, Py_ssize_t positional,
                          PyObject *names) {
    (void)module;
    return give_answer(arguments, positional, names, false);
}

static PyObject *first_token(PyObject *module, PyObject *const *arguments, Py_ssize_t positional,
                             PyObject *names) {
    (void)module;
    return give_answer(arguments, positional, names, true);
}

int nb_python_add_completion(PyObject *module) {
    static PyMethodDef functions[] = {
        {"QuerySamplesComplete", (PyCFunction)(void (*)(void))complete, METH_FASTCALL | METH_KEYWORDS,
         "QuerySamplesComplete(responses, response_cb=None)\n--\n\nAnswers samples, from any thread."},
        {"FirstTokenComplete", (PyCFunction)(void (*)(void))first_token, METH_FASTCALL | METH_KEYWORDS,
         "FirstTokenComplete(responses, response_cb=None)\n--\n\nMarks samples' first tokens, from any "
         "thread."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
