cimport cython

from dataloader._dispatch.job cimport Job

cdef class Gate:
    cdef readonly dict lines
    cdef dict _turns
    cdef Py_ssize_t _passed_over

    cpdef bint admits(self, Job job) except -1
    cpdef enter(self, Job job)
    @cython.locals(job=Job, line=Line, gate=Gate)
    cpdef serve(self)
    @cython.locals(line=Line)
    cdef tuple _whose_turn(self)
    cdef note_turn(self, rank, Line line, Job job)

@cython.final
cdef class Line:
    cdef readonly tuple gates
    cdef dict _queues, _ranks

    cdef Job first(self, rank)
    cpdef add(self, Job job, bint is_returning)
    cpdef remove(self, Job job)
    cpdef join_rank(self, rank, Job job)
    cdef leave_rank(self, rank, Job job)
    @cython.locals(gate=Gate)
    cdef bint other_gates_admit(self, Gate asking, Job job) except -1
