cimport cython

from dataloader._dispatch.job cimport Job

cpdef lane_of(group, bint background)

@cython.final
cdef class Window:
    cdef Py_ssize_t _max_size, _quiet_turns, _turns
    cdef object _max_weight
    cdef dict _open, _held

    cpdef Py_ssize_t room(self, Job job) except? -1
    cpdef bint fits(self, Job job, weight) except -1
    cpdef Job open_job(self, group, bint background)
    cpdef open(self, Job job)
    cpdef hold(self, Job job)
    cpdef seal(self, Job job)
    cpdef let_go(self, Job job)
    cpdef bint holds_any(self) except -1
    cpdef list turn(self, Py_ssize_t patience)
