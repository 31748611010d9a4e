cimport cython

from dataloader_adapters.aiodataloader._entries cimport Origin

cdef object Entry

@cython.locals(origin=Origin, first=Origin, unsettled=list, origins=list, batches=list)
cpdef list split(list entries, emit)

@cython.final
cdef class Batch:
    cdef readonly object loader, context
    cdef object _engine, _emit
    cdef list _entries, _origins

    @cython.locals(origin=Origin, keys=list, index=Py_ssize_t)
    cpdef list keys(self)
    @cython.locals(index=Py_ssize_t)
    cpdef hand_out(self, list values)
    @cython.locals(origin=Origin)
    cpdef fail(self, error)
    cdef _reject(self, entry, error)

@cython.final
cdef class InContext:
    cdef object _context, _call
