cimport cython

@cython.final
cdef class Origin:
    cdef readonly object loader, queue, engine, context
    cdef dict keys, cache_keys

    cdef claim(self, entry, key, cache_key)
    cdef evict(self, entry)

cpdef bint adopt(held, Origin origin, key, cache_key, loop) except -1
