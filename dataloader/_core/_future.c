/* A subclass of asyncio.Future that is cheap to make and to wake.
 *
 * Its state is the base class's own, so every inherited method works unchanged. It takes two
 * shortcuts. It fills in the base's fields itself, which saves __init__ and set_result. And the
 * callbacks of futures that finish one after another share one Handle in the loop's queue, so
 * their order is the same as ever.
 *
 * The base's fields are private to CPython. So this file is built only for the versions that are
 * tested, and importing it checks the fields against a real Future.
 *
 * `Promise` in _runtime/asyncio.py is what the engine uses where this module is absent.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <structmember.h>

enum { PENDING, CANCELLED, FINISHED };

/* How FutureObj starts, in CPython's Modules/_asynciomodule.c. */
typedef struct {
    PyObject_HEAD
    PyObject *loop, *first_callback, *first_context, *more_callbacks;
    PyObject *exception, *exception_traceback, *result, *source_traceback, *cancel_message;
#if PY_VERSION_HEX >= 0x030D0000
    PyObject *cancelled_error;
#endif
#if PY_VERSION_HEX >= 0x030E0000
    PyObject *awaited_by;
#endif
    int state;
} Base;

/* Callbacks that are due, as (callback, context, future) laid flat, and the Handle that runs them. */
typedef struct {
    PyObject_HEAD
    PyObject *loop, *queue, *handle, *due;
    Py_ssize_t next;
    int depth; /* over 1 if a callback has turned the loop from inside */
} Wakeup;

/* Makes the futures of one loop. */
typedef struct {
    PyObject_HEAD
    PyObject *loop;
    PyObject *queue; /* the loop's deque of Handles, or None if they cannot be shared */
    Wakeup *latest;
    char debug;
} Factory;

/* What our futures have after the base's fields. */
typedef struct {
    Factory *factory;
    PyObject *owner, *key;
} Extra;

static PyTypeObject *BaseType, *FutureType;
static Py_ssize_t extra_offset;
static PyObject *base_add_done_callback, *base_cancel, *context_keyword, *no_arguments;
static PyObject *s_call_soon, *s_appendleft, *s_popleft, *s_set_result;

#define BASE(future) ((Base *)(future))
#define EXTRA(future) ((Extra *)((char *)(future) + extra_offset))

/* Turns the result of a call into 0, or -1 if it raised. */
static int status_of(PyObject *result) {
    Py_XDECREF(result);
    return result ? 0 : -1;
}

static PyObject *none_unless(int failed) { return failed ? NULL : Py_NewRef(Py_None); }

/* ---- Waking ---- */

/* Whether this end of the queue holds the handle: 1, 0, or -1 on an error. */
static int queue_holds(PyObject *queue, Py_ssize_t end, PyObject *handle) {
    Py_ssize_t length = PyObject_Length(queue);
    if (length <= 0) return (int)length;
    PyObject *found = PySequence_GetItem(queue, end);
    return status_of(found) < 0 ? -1 : found == handle;
}

/* Gives the loop's handler what a callback raised, as a Handle of its own would. */
static int report(Wakeup *wakeup, PyObject *callback, PyObject *context, PyObject *future) {
    if (PyErr_ExceptionMatches(PyExc_SystemExit) || PyErr_ExceptionMatches(PyExc_KeyboardInterrupt))
        return -1;
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (traceback) PyException_SetTraceback(error, traceback);
    PyObject *handle = PyObject_CallFunction(
        (PyObject *)Py_TYPE(wakeup->handle), "O(O)OO", callback, future, wakeup->loop, context);
    PyObject *message = handle ? PyUnicode_FromFormat("Exception in callback %R", callback) : NULL;
    int status = !message ? -1 : status_of(PyObject_CallMethod(
        wakeup->loop, "call_exception_handler", "({sOsOsO})",
        "message", message, "exception", error, "handle", handle));
    Py_XDECREF(message);
    Py_XDECREF(handle);
    Py_XDECREF(type);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
    return status;
}

/* Takes the next of the due objects, so that each is freed as soon as it has been used. */
static PyObject *take_due(Wakeup *wakeup) {
    PyObject *taken = PyList_GET_ITEM(wakeup->due, wakeup->next);
    PyList_SET_ITEM(wakeup->due, wakeup->next++, Py_NewRef(Py_None));
    return taken;
}

static int run_next(Wakeup *wakeup) {
    PyObject *callback = take_due(wakeup), *context = take_due(wakeup), *future = take_due(wakeup);
    int status = PyContext_Enter(context);
    if (status == 0) {
        status = status_of(PyObject_CallOneArg(callback, future));
        status |= PyContext_Exit(context);
    }
    if (status < 0) status = report(wakeup, callback, context, future);
    Py_DECREF(callback);
    Py_DECREF(context);
    Py_DECREF(future);
    return status;
}

/* Puts a new Handle for the wakeup first in the queue. The running one's context is in use. */
static PyObject *requeue(Wakeup *wakeup) {
    PyObject *context = PyContext_New();
    PyObject *handle = !context ? NULL : PyObject_CallFunctionObjArgs(
        (PyObject *)Py_TYPE(wakeup->handle), wakeup, no_arguments, wakeup->loop, context, NULL);
    Py_XDECREF(context);
    if (handle && status_of(PyObject_CallMethodOneArg(wakeup->queue, s_appendleft, handle)) < 0)
        Py_CLEAR(handle);
    return handle;
}

/* While it runs, it stands first in the queue again. So the rest still run, and first, if a callback
 * stops the loop with an exception or turns it from inside. */
static PyObject *wakeup_call(Wakeup *self, PyObject *arguments, PyObject *keywords) {
    if (!self->handle) Py_RETURN_NONE;
    PyObject *requeued = NULL;
    if (PyList_GET_SIZE(self->due) - self->next > 3 && !(requeued = requeue(self))) return NULL;
    self->depth++;
    int status = 0;
    while (status == 0 && self->next < PyList_GET_SIZE(self->due)) status = run_next(self);
    self->depth--;
    if (status == 0 && requeued && (status = queue_holds(self->queue, 0, requeued)) == 1)
        status = status_of(PyObject_CallMethodNoArgs(self->queue, s_popleft));
    Py_XDECREF(requeued);
    if (status >= 0 && !self->depth) {
        Py_CLEAR(self->handle);
        Py_CLEAR(self->due);
    }
    return none_unless(status < 0);
}

static int wakeup_traverse(Wakeup *self, visitproc visit, void *arg) {
    Py_VISIT(self->loop);
    Py_VISIT(self->queue);
    Py_VISIT(self->handle);
    Py_VISIT(self->due);
    return 0;
}

static int wakeup_clear(Wakeup *self) {
    Py_CLEAR(self->handle);
    Py_CLEAR(self->due);
    Py_CLEAR(self->queue);
    Py_CLEAR(self->loop);
    return 0;
}

static void clear_and_free(PyObject *self) {
    PyObject_GC_UnTrack(self);
    Py_TYPE(self)->tp_clear(self);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject WakeupType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "dataloader._core._future.Wakeup",
    .tp_basicsize = sizeof(Wakeup),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_call = (ternaryfunc)wakeup_call,
    .tp_traverse = (traverseproc)wakeup_traverse,
    .tp_clear = (inquiry)wakeup_clear,
    .tp_dealloc = clear_and_free,
};

static Wakeup *new_wakeup(Factory *factory) {
    Wakeup *wakeup = (Wakeup *)WakeupType.tp_alloc(&WakeupType, 0);
    if (!wakeup) return NULL;
    wakeup->loop = Py_NewRef(factory->loop);
    wakeup->queue = Py_NewRef(factory->queue);
    if (!(wakeup->due = PyList_New(0)) ||
        !(wakeup->handle = PyObject_CallMethodOneArg(factory->loop, s_call_soon, (PyObject *)wakeup)))
        Py_CLEAR(wakeup);
    return wakeup;
}

static int shares_handles(Factory *factory) {
    return factory && factory->queue && factory->queue != Py_None && !factory->debug;
}

/* As `loop.call_soon(callback, future, context=context)`. */
static int wake(PyObject *future, PyObject *callback, PyObject *context) {
    Factory *factory = EXTRA(future)->factory;
    Wakeup *wakeup = (Wakeup *)Py_XNewRef(factory->latest);
    int is_last = wakeup && wakeup->handle && !wakeup->next
        ? queue_holds(factory->queue, -1, wakeup->handle) : 0;
    if (is_last != 1) {
        Py_XSETREF(wakeup, is_last < 0 ? NULL : new_wakeup(factory));
        if (!wakeup) return -1;
        Py_XSETREF(factory->latest, (Wakeup *)Py_NewRef(wakeup));
    }
    Py_ssize_t size = PyList_GET_SIZE(wakeup->due);
    int failed = PyList_Append(wakeup->due, callback) < 0 ||
        PyList_Append(wakeup->due, context) < 0 || PyList_Append(wakeup->due, future) < 0;
    if (failed) PyList_SetSlice(wakeup->due, size, size + 3, NULL);
    Py_DECREF(wakeup);
    return failed ? -1 : 0;
}

/* ---- Awaiting a future that has its result ---- */

/* As the base's iterator, for half the cost. It holds the future until it has given the result. */
typedef struct {
    PyObject_HEAD
    PyObject *future;
    PyStopIterationObject *stop; /* what it raised, which is used again if nobody else kept it */
} Answer;

static Answer *spare_answer;
static PyStopIterationObject *spare_stop;

static PySendResult answer_send(Answer *self, PyObject *sent, PyObject **result) {
    PyObject *value = self->future ? BASE(self->future)->result : NULL;
    *result = Py_NewRef(value ? value : Py_None);
    Py_CLEAR(self->future);
    return PYGEN_RETURN;
}

static PyObject *answer_next(Answer *self) {
    /* Filled in by hand: calling the class, as raising it would, takes a tenth of a hit's time. */
    PyTypeObject *type = (PyTypeObject *)PyExc_StopIteration;
    if (!self->future) return NULL;
    PyStopIterationObject *stop = spare_stop;
    spare_stop = NULL;
    if (!stop && !(stop = (PyStopIterationObject *)type->tp_alloc(type, 0))) return NULL;
    Py_XSETREF(stop->args, Py_NewRef(no_arguments));
    Py_XSETREF(self->stop, stop);
    answer_send(self, NULL, &stop->value);
    PyErr_Restore(Py_NewRef(type), Py_NewRef(stop), NULL);
    return NULL;
}

/* `send`, `throw` and `close` are rare, so the base's iterator stands in for them. */
static PyObject *answer_getattr(Answer *self, PyObject *name) {
    PyObject *found = PyObject_GenericGetAttr((PyObject *)self, name);
    if (found || !self->future || !PyErr_ExceptionMatches(PyExc_AttributeError)) return found;
    PyErr_Clear();
    PyObject *usual = BaseType->tp_as_async->am_await(self->future);
    found = usual ? PyObject_GetAttr(usual, name) : NULL;
    Py_XDECREF(usual);
    return found;
}

static void answer_dealloc(Answer *self) {
    PyStopIterationObject *stop = self->stop;
    if (stop && Py_REFCNT(stop) == 1 && !stop->traceback && !stop->context && !stop->cause &&
        !stop->dict && !stop->notes) {
        Py_CLEAR(stop->value);
        Py_XSETREF(spare_stop, stop);
    } else {
        Py_XDECREF(stop);
    }
    Py_CLEAR(self->future);
    if (spare_answer) PyObject_Free(self);
    else spare_answer = self;
}

static PyAsyncMethods answer_async = {.am_send = (sendfunc)answer_send};

static PyTypeObject AnswerType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "dataloader._core._future.Answer",
    .tp_basicsize = sizeof(Answer),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_as_async = &answer_async,
    .tp_iter = PyObject_SelfIter,
    .tp_iternext = (iternextfunc)answer_next,
    .tp_getattro = (getattrofunc)answer_getattr,
    .tp_dealloc = (destructor)answer_dealloc,
};

static PyObject *future_await(PyObject *self) {
    if (!BASE(self)->result) return BaseType->tp_as_async->am_await(self);
    Answer *answer = spare_answer ? spare_answer : PyObject_Malloc(sizeof(Answer));
    spare_answer = NULL;
    if (!answer) return PyErr_NoMemory();
    answer->future = Py_NewRef(self);
    answer->stop = NULL;
    return PyObject_Init((PyObject *)answer, &AnswerType);
}

/* ---- The future ---- */

/* Calls a method of asyncio.Future itself, with the arguments of a METH_FASTCALL call. */
static PyObject *call_base(
    PyObject *method, PyObject *self, PyObject *const *arguments, Py_ssize_t count, PyObject *names
) {
    PyObject *bound = PyMethod_New(method, self);
    PyObject *result = bound ? PyObject_Vectorcall(bound, arguments, count, names) : NULL;
    Py_XDECREF(bound);
    return result;
}

static PyObject *future_add_done_callback(
    PyObject *self, PyObject *const *arguments, Py_ssize_t count, PyObject *names
) {
    Base *base = BASE(self);
    int has_context = names && PyTuple_GET_SIZE(names) == 1 &&
        PyTuple_GET_ITEM(names, 0) == context_keyword;
    int is_usual = count == 1 && (has_context ? PyContext_CheckExact(arguments[1]) : !names);
    /* First, as this may run the collector, and with it any code. */
    PyObject *context = !is_usual ? NULL : has_context ? Py_NewRef(arguments[1]) : PyContext_CopyCurrent();
    if (is_usual && !context) return NULL;
    if (context && base->loop && base->state == PENDING && !base->first_callback && !base->more_callbacks) {
        base->first_callback = Py_NewRef(arguments[0]);
        base->first_context = context;
        Py_RETURN_NONE;
    }
    PyObject *result = context && base->state != PENDING && shares_handles(EXTRA(self)->factory)
        ? none_unless(wake(self, arguments[0], context) < 0)
        : call_base(base_add_done_callback, self, arguments, count, names);
    Py_XDECREF(context);
    return result;
}

static PyObject *future_cancel(
    PyObject *self, PyObject *const *arguments, Py_ssize_t count, PyObject *names
) {
    PyObject *cancelled = call_base(base_cancel, self, arguments, count, names);
    PyObject *owner = EXTRA(self)->owner;
    if (cancelled == Py_True && owner) {
        EXTRA(self)->owner = NULL;
        if (status_of(PyObject_CallMethod(owner, "abandon", "(O)", self)) < 0) Py_CLEAR(cancelled);
        Py_DECREF(owner);
    }
    return cancelled;
}

static int has_arguments(const char *signature, Py_ssize_t expected, Py_ssize_t count) {
    if (count != expected) PyErr_Format(PyExc_TypeError, "expected %s", signature);
    return count == expected;
}

static PyObject *finish(PyObject *self, PyObject *value) {
    Base *base = BASE(self);
    Py_CLEAR(EXTRA(self)->owner);
    Py_CLEAR(EXTRA(self)->key);
    if (base->state != PENDING) Py_RETURN_NONE;
    if (base->more_callbacks || (base->first_callback && !shares_handles(EXTRA(self)->factory)))
        return PyObject_CallMethodOneArg(self, s_set_result, value);
    PyObject *callback = base->first_callback, *context = base->first_context;
    base->first_callback = base->first_context = NULL;
    base->result = Py_NewRef(value);
    base->state = FINISHED;
    int failed = callback && wake(self, callback, context) < 0;
    Py_XDECREF(callback);
    Py_XDECREF(context);
    return none_unless(failed);
}

static PyObject *future_resolve(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    return has_arguments("resolve(key, value)", 2, count) ? finish(self, arguments[1]) : NULL;
}

static PyObject *future_excuse(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    return has_arguments("excuse(key, error, stand_in)", 3, count) ? finish(self, arguments[2]) : NULL;
}

static PyObject *future_reject(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    if (!has_arguments("reject(key, error)", 2, count)) return NULL;
    Py_CLEAR(EXTRA(self)->owner);
    if (BASE(self)->state != PENDING) Py_RETURN_NONE;
    /* It is read at once: a caller that has left must cause no "never retrieved" line. */
    return none_unless(
        status_of(PyObject_CallMethod(self, "set_exception", "(O)", arguments[1])) < 0 ||
        status_of(PyObject_CallMethod(self, "exception", NULL)) < 0);
}

static int future_traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(EXTRA(self)->factory);
    Py_VISIT(EXTRA(self)->owner);
    Py_VISIT(EXTRA(self)->key);
    if (!PyType_HasFeature(BaseType, Py_TPFLAGS_HEAPTYPE)) Py_VISIT(Py_TYPE(self));
    return BaseType->tp_traverse(self, visit, arg);
}

static void clear_extra(Extra *extra) {
    Py_CLEAR(extra->factory);
    Py_CLEAR(extra->owner);
    Py_CLEAR(extra->key);
}

static int future_clear(PyObject *self) {
    clear_extra(EXTRA(self));
    return BaseType->tp_clear(self);
}

static void future_dealloc(PyObject *self) {
    /* The finalizer only logs an exception that nobody has read. */
    if (BASE(self)->exception && PyObject_CallFinalizerFromDealloc(self) < 0) return;
    PyTypeObject *type = Py_TYPE(self);
    Extra extra = *EXTRA(self);
    *EXTRA(self) = (Extra){0};
    BaseType->tp_dealloc(self);
    clear_extra(&extra);
    if (!PyType_HasFeature(BaseType, Py_TPFLAGS_HEAPTYPE)) Py_DECREF(type);
}

/* The memory of the last future to go, which holds nothing. Hits then need no allocation. */
static PyObject *spare_future;

static void future_free(void *memory) {
    if (spare_future || PyObject_GC_IsFinalized(memory)) PyObject_GC_Del(memory);
    else spare_future = memory;
}

static PyObject *allocate_future(void) {
    PyObject *future = spare_future;
    if (!future) return FutureType->tp_alloc(FutureType, 0);
    spare_future = NULL;
    memset(future, 0, FutureType->tp_basicsize);
    PyObject_GC_Track(PyObject_Init(future, FutureType));
    return future;
}

#define METHOD(name, function, flags) {name, (PyCFunction)(void (*)(void))function, flags, NULL}

static PyMethodDef future_methods[] = {
    METHOD("add_done_callback", future_add_done_callback, METH_FASTCALL | METH_KEYWORDS),
    METHOD("cancel", future_cancel, METH_FASTCALL | METH_KEYWORDS),
    METHOD("resolve", future_resolve, METH_FASTCALL),
    METHOD("reject", future_reject, METH_FASTCALL),
    METHOD("miss", future_reject, METH_FASTCALL),
    METHOD("excuse", future_excuse, METH_FASTCALL),
    {NULL},
};

static PyTypeObject *new_future_type(void) {
    static PyMemberDef members[] = {{"key", T_OBJECT, 0, READONLY, NULL}, {NULL}};
    members[0].offset = extra_offset + offsetof(Extra, key);
    PyType_Slot slots[] = {
        {Py_tp_methods, future_methods},
        {Py_tp_members, members},
        {Py_tp_traverse, future_traverse},
        {Py_tp_clear, future_clear},
        {Py_tp_dealloc, future_dealloc},
        {Py_tp_free, future_free},
        {Py_am_await, future_await},
        {0, NULL},
    };
    PyType_Spec spec = {
        .name = "dataloader._core._future.Future",
        .basicsize = (int)(extra_offset + sizeof(Extra)),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
        .slots = slots,
    };
    PyObject *type = PyType_FromSpecWithBases(&spec, (PyObject *)BaseType);
    if (type && PyObject_SetAttrString(type, "refreshes", Py_False) < 0) Py_CLEAR(type);
    return (PyTypeObject *)type;
}

/* ---- The factory ---- */

static PyObject *new_future(Factory *factory) {
    PyObject *future = allocate_future();
    if (!future) return NULL;
    EXTRA(future)->factory = (Factory *)Py_NewRef(factory);
    BASE(future)->loop = Py_XNewRef(factory->loop);
    if (factory->debug) { /* __init__ then notes where it was made */
        PyObject *keywords = Py_BuildValue("{sO}", "loop", factory->loop);
        if (!keywords || BaseType->tp_init(future, no_arguments, keywords) < 0) Py_CLEAR(future);
        Py_XDECREF(keywords);
    }
    return future;
}

static PyObject *factory_promise(Factory *self, PyObject *const *arguments, Py_ssize_t count) {
    PyObject *future = has_arguments("promise(owner, key)", 2, count) ? new_future(self) : NULL;
    if (future) {
        EXTRA(future)->owner = arguments[0] == Py_None ? NULL : Py_NewRef(arguments[0]);
        EXTRA(future)->key = Py_NewRef(arguments[1]);
    }
    return future;
}

static PyObject *factory_finished(Factory *self, PyObject *value) {
    PyObject *future = new_future(self);
    if (future) {
        BASE(future)->result = Py_NewRef(value);
        BASE(future)->state = FINISHED;
    }
    return future;
}

static PyObject *factory_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    PyObject *loop, *queue;
    if (!PyArg_ParseTuple(arguments, "OO:Factory", &loop, &queue)) return NULL;
    Factory *self = (Factory *)type->tp_alloc(type, 0);
    if (self) {
        self->loop = Py_NewRef(loop);
        self->queue = Py_NewRef(queue);
    }
    return (PyObject *)self;
}

static int factory_traverse(Factory *self, visitproc visit, void *arg) {
    Py_VISIT(self->loop);
    Py_VISIT(self->queue);
    Py_VISIT(self->latest);
    return 0;
}

static int factory_clear(Factory *self) {
    Py_CLEAR(self->queue);
    Py_CLEAR(self->latest);
    Py_CLEAR(self->loop);
    return 0;
}

static PyMethodDef factory_methods[] = {
    METHOD("promise", factory_promise, METH_FASTCALL),
    METHOD("finished", factory_finished, METH_O),
    {NULL},
};

static PyMemberDef factory_members[] = {{"debug", T_BOOL, offsetof(Factory, debug), 0, NULL}, {NULL}};

static PyTypeObject FactoryType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "dataloader._core._future.Factory",
    .tp_basicsize = sizeof(Factory),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_new = factory_new,
    .tp_methods = factory_methods,
    .tp_members = factory_members,
    .tp_traverse = (traverseproc)factory_traverse,
    .tp_clear = (inquiry)factory_clear,
    .tp_dealloc = clear_and_free,
};

/* ---- The module ---- */

/* Python code for futures in known states, on a loop that does nothing. */
static const char SAMPLES[] =
    "import _asyncio, contextvars, types\n"
    "loop, context = types.SimpleNamespace(get_debug=bool), contextvars.Context()\n"
    "pending, finished, failed = [_asyncio.Future(loop=loop) for _ in range(3)]\n"
    "pending.add_done_callback(print, context=context)\n"
    "pending.add_done_callback(print, context=context)\n"
    "finished.set_result(context)\n"
    "failed.set_exception(ValueError)\n"
    "error, callback = failed.exception(), print\n";

/* Sets BaseType, or raises ImportError if its fields are not where `Base` says. */
static int find_base_type(void) {
    PyObject *names = PyDict_New();
    if (!names || status_of(PyRun_String(SAMPLES, Py_file_input, names, names)) < 0) {
        Py_XDECREF(names);
        return -1;
    }
#define SAMPLE(name) PyDict_GetItemString(names, name)
    Base *pending = BASE(SAMPLE("pending")), *finished = BASE(SAMPLE("finished"));
    BaseType = (PyTypeObject *)Py_NewRef(Py_TYPE(pending));
    int matches = BaseType->tp_basicsize >= (Py_ssize_t)sizeof(Base) &&
        pending->loop == SAMPLE("loop") && pending->state == PENDING && !pending->result &&
        pending->first_callback == SAMPLE("callback") && pending->first_context == SAMPLE("context") &&
        pending->more_callbacks && !finished->more_callbacks && finished->state == FINISHED &&
        finished->result == SAMPLE("context") && BASE(SAMPLE("failed"))->exception == SAMPLE("error");
    Py_DECREF(names);
    if (!matches) PyErr_SetString(PyExc_ImportError, "this Python lays out asyncio.Future differently");
    return matches ? 0 : -1;
}

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "dataloader._core._future", NULL, -1};

PyMODINIT_FUNC PyInit__future(void) {
    if (find_base_type() < 0) return NULL;
    extra_offset = (BaseType->tp_basicsize + sizeof(void *) - 1) / sizeof(void *) * sizeof(void *);
    if (!(FutureType = new_future_type()) || PyType_Ready(&WakeupType) < 0 ||
        PyType_Ready(&AnswerType) < 0 ||
        !(base_add_done_callback = PyObject_GetAttrString((PyObject *)BaseType, "add_done_callback")) ||
        !(base_cancel = PyObject_GetAttrString((PyObject *)BaseType, "cancel")) ||
        !(context_keyword = PyUnicode_InternFromString("context")) ||
        !(s_call_soon = PyUnicode_InternFromString("call_soon")) ||
        !(s_appendleft = PyUnicode_InternFromString("appendleft")) ||
        !(s_popleft = PyUnicode_InternFromString("popleft")) ||
        !(s_set_result = PyUnicode_InternFromString("set_result")) ||
        !(no_arguments = PyTuple_New(0)))
        return NULL;
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddType(module, &FactoryType) < 0) Py_CLEAR(module);
    return module;
}
