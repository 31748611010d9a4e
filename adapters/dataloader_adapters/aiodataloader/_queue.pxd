cimport cython

from dataloader_adapters.aiodataloader._entries cimport Origin

cdef object Entry, NO_LOOP, UNCACHED, _UNSET, new_engine

@cython.final
cdef class Queue:
    cdef readonly object given_loop
    cdef object _loop, _engine, _is_running, _is_stale, _load
    cdef Origin _open

    @cython.locals(origin=Origin)
    cpdef load(self, loader, key, cache_key, held)
    @cython.locals(origin=Origin, futures=list, waiting=list)
    cpdef load_many(self, loader, keys)
    cdef Origin _origin(self, loader)
    cdef bint _bind(self, loop) except -1
