cimport cython

cdef dict _NEEDS

@cython.locals(chosen=dict)
cpdef configure(dict given)
