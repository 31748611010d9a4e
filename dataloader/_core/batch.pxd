cimport cython

cdef object NOBODY

cdef class Batch:
    cdef readonly dict waiters
    cdef readonly bint begun

    cdef begin(self)
    cpdef join(self, key, waiter)

@cython.final
cdef class Crowd:
    cdef readonly dict members
