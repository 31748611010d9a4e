/* Method(function, quick): a method that is `function` to whoever inspects it, and `quick` to
 * whoever calls it on an object.
 *
 * `inspect`, `help` and `mock`'s autospec need a real Python function, but going through one would
 * add a third to the time of a hit.
 */
#include <Python.h>
#include <stddef.h>

typedef struct {
    PyObject_HEAD
    PyObject *function, *quick, *weak_references;
    vectorcallfunc call;
} Method;

static PyObject *method_call(PyObject *self, PyObject *const *arguments, size_t count, PyObject *names) {
    return PyObject_Vectorcall(((Method *)self)->quick, arguments, count, names);
}

static PyObject *method_get(Method *self, PyObject *object, PyObject *type) {
    return object && object != Py_None ? PyMethod_New((PyObject *)self, object) : Py_NewRef(self->function);
}

/* Even `__class__` is the function's. */
static PyObject *method_getattr(Method *self, PyObject *name) {
    return PyObject_GetAttr(self->function, name);
}

static PyObject *method_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    PyObject *function, *quick;
    if (!PyArg_ParseTuple(arguments, "OO:Method", &function, &quick)) return NULL;
    Method *self = (Method *)type->tp_alloc(type, 0);
    if (self) {
        self->function = Py_NewRef(function);
        self->quick = Py_NewRef(quick);
        self->call = method_call;
    }
    return (PyObject *)self;
}

static void method_dealloc(Method *self) {
    if (self->weak_references) PyObject_ClearWeakRefs((PyObject *)self);
    Py_DECREF(self->function);
    Py_DECREF(self->quick);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject MethodType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "dataloader._api._method.Method",
    .tp_basicsize = sizeof(Method),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR,
    .tp_new = method_new,
    .tp_dealloc = (destructor)method_dealloc,
    .tp_vectorcall_offset = offsetof(Method, call),
    .tp_weaklistoffset = offsetof(Method, weak_references),
    .tp_call = PyVectorcall_Call,
    .tp_descr_get = (descrgetfunc)method_get,
    .tp_getattro = (getattrofunc)method_getattr,
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "dataloader._api._method", NULL, -1};

PyMODINIT_FUNC PyInit__method(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddType(module, &MethodType) < 0) Py_CLEAR(module);
    return module;
}
