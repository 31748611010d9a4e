cimport cython

cdef dict _NEEDS, _OPTIONS
cdef object _WithDefaults

@cython.locals(chosen=dict)
cpdef configure(dict given)
