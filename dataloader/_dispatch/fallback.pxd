cimport cython

from dataloader._base cimport primitives

@cython.final
cdef class Multiplexing:
    cdef readonly bint forced, on
    cdef object _next_probe

cdef bint _from_environment() except -1
