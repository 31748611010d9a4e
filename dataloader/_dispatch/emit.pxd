cimport cython

from dataloader._base cimport primitives
from dataloader._core.table cimport Table
from dataloader._dispatch.dispatcher cimport Dispatcher
from dataloader._dispatch.job cimport Job

@cython.final
cdef class Emitter:
    cdef readonly list sent
    cdef readonly dict unprocessed
    cdef Dispatcher _dispatcher
    cdef Job _job
    cdef object _identify
    cdef dict _unemitted
    cdef list _mail
    cdef unsigned long _thread
    cdef bint _ended, _dropping, _mail_announced

    cpdef build(self)
    @cython.locals(table=Table)
    cdef _emit_function(self, usual_ttl)
    cdef _take(self, item)
    cdef _note_settled(self)
    cpdef end(self, bint interrupted)
