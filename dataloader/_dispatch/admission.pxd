cimport cython

from dataloader._base.counters cimport Counters
from dataloader._dispatch.gates cimport Line
from dataloader._dispatch.job cimport Job
from dataloader._dispatch.slots cimport Slots
from dataloader._runtime.runtime cimport Runtime

@cython.final
cdef class Admission:
    cdef readonly Slots slots
    cdef readonly object pace, circuit
    cdef Runtime _runtime
    cdef Counters _counters
    cdef tuple _gates
    cdef dict _queued_at

    cpdef refusal(self, Job job)
    cpdef submit(self, Job job, bint is_returning)
    cpdef bint confirm(self, Job job) except -1
    cpdef note_start(self, Job job)
    cpdef withdraw(self, Job job, bint is_queued)
    @cython.locals(line=Line)
    cdef _join_line(self, Job job, bint is_returning)
