cimport cython

from dataloader._core.batch cimport Batch

@cython.final
cdef class Job(Batch):
    cdef readonly object owner, group, phase, reason, origin, call, links
    cdef readonly bint is_background, is_staged, is_single, is_probe, is_retry
    cdef readonly Py_ssize_t attempt, stalls
    cdef readonly double paused_for
    cdef readonly dict weights, followers
    cdef object _weight, _timer

    cpdef advance(self, phase)
    cpdef set_call(self, call)
    cpdef note_reason(self, reason)
    cpdef weight(self)
