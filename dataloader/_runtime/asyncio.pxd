from dataloader._base cimport primitives
from dataloader._runtime.runtime cimport Runtime

cdef object _get_running_loop

cdef class AsyncioRuntime(Runtime):
    cdef object _loop, _ready, _factory
    cdef bint _compares_threads

    cpdef bint is_current(self) except -1
    cpdef note_new_loader(self)
    cpdef Py_ssize_t patience(self) except -1
    cpdef spawn(self, work, context)
