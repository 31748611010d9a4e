cimport cython

from dataloader._dispatch cimport outcome
from dataloader._dispatch.dispatcher cimport Dispatcher
from dataloader._dispatch.emit cimport Emitter
from dataloader._dispatch.job cimport Job

cdef object current_call
cdef list recorders

@cython.final
cdef class Call:
    cdef readonly Dispatcher dispatcher
    cdef readonly Job job
    cdef readonly object task
    cdef readonly bint holds_slot
    cdef bint _in_thread, _interrupted, _check_due
    cdef Emitter _emitter
    cdef object _deadline, _observation
    cdef dict _waits

    cpdef set_task(self, task)
    cpdef bint begin(self) except -1
    cpdef invoke(self)
    cpdef end(self, error)
    cdef _exit(self, bint cancelled)
    cdef _release_slot(self)
    cdef Emitter _stop_emits(self, bint interrupted)
