/* Tracing Python's calls. Each thread has a stack of the calls that began while it was traced, and a call is
 * logged when it ends. A generator or coroutine makes one call each time it is resumed. */
#include <dlfcn.h>

#include "base/clock.h"
#include "python/python.h"
#include "python/tracing.h"

typedef struct {
    const PyObject *code; /* only compared */
    int64_t name;         /* 0 if the call is left out */
    int64_t shapes;
    int64_t start_ns;
    int64_t callees_ns;
} call;

typedef struct {
    uint32_t period; /* its calls are stale in any other */
    size_t depth;
    size_t capacity;
    call calls[];
} call_stack;

static struct {
    bool is_on;
    int64_t room; /* for more calls; below 0 it counts those left out */
    PyObject *describe_module;
    PyObject *hook; /* adopt_thread, as Python sees it */
} tracer;

static NB_THREAD_LOCAL call_stack *own_stack;
static pthread_key_t stack_key;

static void free_stack(void *stack) {
    own_stack = NULL;
    free(stack);
}

static call_stack *stack_with_room(void) {
    call_stack *stack = own_stack;
    if (stack && stack->period != nb_tracing.period) stack->depth = 0;
    if (!stack || stack->depth == stack->capacity) {
        size_t depth = stack ? stack->depth : 0;
        size_t capacity = depth ? 2 * depth : 64;
        stack = realloc(stack, sizeof *stack + capacity * sizeof(call));
        if (!stack) return (call_stack *)PyErr_NoMemory();
        stack->depth = depth;
        stack->capacity = capacity;
        own_stack = stack;
        pthread_setspecific(stack_key, stack);
    }
    stack->period = nb_tracing.period;
    return stack;
}

/* For a call whose callers began before tracing did. 1 if the nearest that is no library's is the user's, 0
 * if it is npubench's or there is none, and -1 with an exception. */
static int is_called_by_user(void) {
    PyObject *frame = Py_XNewRef((PyObject *)PyEval_GetFrame());
    int role = NB_CODE_LIBRARY;
    while (frame && frame != Py_None && role == NB_CODE_LIBRARY) {
        PyObject *code = (PyObject *)PyFrame_GetCode((PyFrameObject *)frame);
        const nb_code *entry = nb_code_find(code);
        role = entry ? (int)entry->role : -1;
        PyObject *caller = entry ? PyObject_GetAttrString(frame, "f_back") : NULL;
        Py_DECREF(code);
        Py_DECREF(frame);
        frame = caller;
    }
    Py_XDECREF(frame);
    return PyErr_Occurred() ? -1 : role == NB_CODE_USER || role == NB_CODE_MODULE;
}

static bool name_module(call *entered) {
    PyObject *texts = PyObject_CallFunctionObjArgs(tracer.describe_module, PyEval_GetFrame(), NULL);
    PyObject *name = NULL;
    PyObject *shapes = NULL;
    bool is_well = texts && PyArg_ParseTuple(texts, "UU", &name, &shapes);
    if (is_well) entered->name = nb_name_id(name);
    if (is_well && entered->name > 0 && PyUnicode_GetLength(shapes)) entered->shapes = nb_name_id(shapes);
    Py_XDECREF(texts);
    return is_well && entered->name > 0 && entered->shapes >= 0;
}

static bool name_call(PyObject *code, const call_stack *stack, call *entered) {
    nb_code *entry = nb_code_find(code);
    if (!entry) return false;
    if (entry->role == NB_CODE_USER && entry->name > 0) { /* nearly every call */
        entered->name = entry->name;
        return true;
    }
    if (entry->role == NB_CODE_OWN) return true;
    if (entry->role == NB_CODE_MODULE) return name_module(entered);
    if (entry->role == NB_CODE_LIBRARY && stack->depth) {
        if (!stack->calls[stack->depth - 1].name) return true;
    } else if (entry->role == NB_CODE_LIBRARY) {
        int is_wanted = is_called_by_user();
        if (is_wanted <= 0) return is_wanted == 0;
        if (!(entry = nb_code_find(code))) return false;
    }
    entered->name = nb_code_name(entry);
    return entered->name > 0;
}

/* Neither asks whether the log is still open: it refuses the record if not. */
static bool enter(PyObject *code) {
    if (!tracer.is_on || !nb_tracing.session) return true;
    call_stack *stack = stack_with_room();
    if (!stack) return false;
    call *entered = &stack->calls[stack->depth]; /* it stays put: what runs inside a hook is not traced */
    *entered = (call){.code = code};
    if (!name_call(code, stack, entered)) return false;
    stack->depth++;
    if (entered->name) entered->start_ns = nb_real_now();
    return true;
}

static void leave(const PyObject *code) {
    call_stack *stack = own_stack;
    if (!stack || !tracer.is_on || stack->period != nb_tracing.period || !nb_tracing.session) return;
    /* It is on top, unless it began before tracing did or a library such as greenlet has switched stacks. */
    size_t depth = stack->depth;
    while (depth && stack->calls[depth - 1].code != code) depth--;
    if (depth == 0) return;
    stack->depth = --depth;
    const call *left = &stack->calls[depth];
    int64_t duration_ns = left->name ? nb_real_now() - left->start_ns : left->callees_ns;
    if (depth) stack->calls[depth - 1].callees_ns += duration_ns;
    if (!left->name || tracer.room-- <= 0) return;
    int64_t fields[] = {left->name, left->start_ns, duration_ns, duration_ns - left->callees_ns,
                        left->shapes};
    nb_tracing_log(NB_RECORD_CALL, fields, sizeof fields);
}

/* sys.monitoring's callbacks, from Python 3.12. The first argument of each is the code. */

static PyObject *on_enter(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count) {
    return count == 0 || enter(arguments[0]) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *on_leave(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count) {
    if (count) leave(arguments[0]);
    Py_RETURN_NONE;
}

/* Python 3.10 and 3.11. sys.setprofile reaches only the thread that calls it, and the limited API has nothing
 * better. Those two versions no longer change, so the function behind it is looked up by name. */

enum { EVENT_CALL = 0, EVENT_RETURN = 3 }; /* PyTrace_CALL and PyTrace_RETURN */
typedef int profile_function(PyObject *hook, PyFrameObject *frame, int event, PyObject *argument);

static struct {
    int (*set_profile)(PyThreadState *thread, profile_function *function, PyObject *hook);
    PyThreadState *(*first_thread)(PyInterpreterState *interpreter);
    PyThreadState *(*next_thread)(PyThreadState *thread);
} cpython;

static int on_event(PyObject *Py_UNUSED(hook), PyFrameObject *frame, int event, PyObject *Py_UNUSED(value)) {
    /* Each thread takes its own hook off, which spares any profiler that has replaced it. */
    if (!tracer.is_on) return cpython.set_profile(PyThreadState_Get(), NULL, NULL);
    if (event != EVENT_CALL && event != EVENT_RETURN) return 0;
    PyObject *code = (PyObject *)PyFrame_GetCode(frame);
    bool is_well = event == EVENT_RETURN || enter(code);
    if (event == EVENT_RETURN) leave(code);
    Py_DECREF(code);
    return is_well ? 0 : -1;
}

/* A hook for sys.setprofile and threading.setprofile, which puts on_event in its own place. */
static PyObject *adopt_thread(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *frame = NULL;
    const char *event = NULL;
    PyObject *value = NULL;
    if (!PyArg_ParseTuple(arguments, "OsO", &frame, &event, &value)) return NULL;
    if (cpython.set_profile(PyThreadState_Get(), on_event, tracer.hook) < 0) return NULL;
    if (strcmp(event, "call") == 0 && on_event(NULL, (PyFrameObject *)frame, EVENT_CALL, NULL) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *hook_threads(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    *(void **)&cpython.set_profile = dlsym(RTLD_DEFAULT, "_PyEval_SetProfile");
    *(void **)&cpython.first_thread = dlsym(RTLD_DEFAULT, "PyInterpreterState_ThreadHead");
    *(void **)&cpython.next_thread = dlsym(RTLD_DEFAULT, "PyThreadState_Next");
    if (!cpython.set_profile || !cpython.first_thread || !cpython.next_thread) Py_RETURN_FALSE;
    PyThreadState *thread = cpython.first_thread(PyInterpreterState_Get());
    for (; thread; thread = cpython.next_thread(thread)) {
        if (cpython.set_profile(thread, on_event, tracer.hook) < 0) return NULL;
    }
    Py_RETURN_TRUE;
}

static PyObject *start_calls(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *classify = NULL;
    PyObject *describe_module = NULL;
    long long room = 0;
    if (!PyArg_ParseTuple(arguments, "OOL", &classify, &describe_module, &room)) return NULL;
    nb_codes_reset(classify);
    Py_XDECREF(tracer.describe_module);
    tracer.describe_module = Py_NewRef(describe_module);
    tracer.room = room;
    tracer.is_on = true;
    Py_RETURN_NONE;
}

static PyObject *stop_calls(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    tracer.is_on = false;
    nb_codes_reset(NULL);
    return PyLong_FromLongLong(tracer.room);
}

int nb_python_add_calls(PyObject *module) {
    static PyMethodDef functions[] = {
        {"start_calls", start_calls, METH_VARARGS, NULL},
        {"stop_calls", stop_calls, METH_NOARGS, NULL},
        {"on_enter", NB_AS_METHOD(on_enter), METH_FASTCALL, NULL},
        {"on_leave", NB_AS_METHOD(on_leave), METH_FASTCALL, NULL},
        {"adopt_thread", adopt_thread, METH_VARARGS, NULL},
        {"hook_threads", hook_threads, METH_NOARGS, NULL},
        {0},
    };
    pthread_key_create(&stack_key, free_stack);
    if (PyModule_AddFunctions(module, functions) < 0) return -1;
    tracer.hook = PyObject_GetAttrString(module, "adopt_thread");
    return tracer.hook ? 0 : -1;
}
