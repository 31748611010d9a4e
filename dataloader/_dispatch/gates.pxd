cimport cython

from dataloader._dispatch.job cimport Job

cdef class Gate:
    cdef readonly dict lines
    cdef Py_ssize_t _passed_over

    cpdef bint admits(self, Job job) except -1
    cpdef enter(self, Job job)
    @cython.locals(job=Job, line=Line, gate=Gate)
    cpdef serve(self)
    @cython.locals(line=Line)
    cdef list _candidates(self)
    @cython.locals(line=Line)
    cdef count_start(self, Job job)

@cython.final
cdef class Line:
    cdef readonly tuple gates
    cdef readonly object background
    cdef object _needed, _returning, _foreground

    cpdef add(self, Job job, bint first)
    @cython.locals(gate=Gate)
    cpdef remove(self, Job job)
    cdef offer(self, list found, bint is_overdue)
    cdef _offer_first(self, list found, rank, queue)
    @cython.locals(gate=Gate)
    cdef bint is_open_beyond(self, Gate asking, Job job) except -1
