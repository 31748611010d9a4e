cimport cython

from dataloader._dispatch.dispatcher cimport Dispatcher

cdef class Request:
    cdef readonly Dispatcher dispatcher
    cdef readonly list keys
    cdef readonly object caller
    cdef public Py_ssize_t remaining
    cdef bint _is_linked

    cpdef new_promise(self)
    cpdef release_caller(self)

@cython.final
cdef class Single(Request):
    cdef readonly object promise

@cython.final
cdef class Gather(Request):
    cdef readonly object promise
    cdef list _asked
    cdef dict _values
    cdef bint _return_exceptions

    cpdef finish(self)
