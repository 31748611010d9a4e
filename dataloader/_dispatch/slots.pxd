from dataloader._dispatch.gates cimport Gate
from dataloader._dispatch.job cimport Job
from dataloader._runtime.runtime cimport Runtime

cpdef Slots slots_for(limit, Runtime runtime)

cdef class Slots(Gate):
    cdef readonly Py_ssize_t running
    cdef Py_ssize_t _limit, _lent
    cdef bint _calls_overlap
    cdef dict _borrowers

    cpdef bint admits(self, Job job) except -1
    cpdef enter(self, Job job)
    cpdef release(self, Job job)
