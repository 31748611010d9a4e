cdef class Runtime:
    cdef public object now, call_soon, call_later
    cdef readonly object promise, finished
    cdef public bint has_loop, needs_async_with, serves_threads
    cdef readonly bint has_ended
    cdef object _offset, __weakref__

    cpdef bint is_current(self) except -1
    cpdef note_new_loader(self)
    cpdef Py_ssize_t patience(self) except -1
    cpdef spawn(self, work, context)
