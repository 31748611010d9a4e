cimport cython

from dataloader_adapters.aiodataloader._entries cimport Origin

@cython.final
cdef class _InContext:
    cdef object _context, _call

@cython.locals(origin=Origin)
cdef list _keys_of(list entries, list origins)
@cython.locals(origin=Origin)
cdef _fail(list entries, list origins, emit, failure)
cdef _hand_out(engine, list entries, list values, emit)
cdef list _one_for_each(returned, Py_ssize_t count)
