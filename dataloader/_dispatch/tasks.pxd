cimport cython

from dataloader._dispatch.call cimport Call
from dataloader._dispatch.dispatcher cimport Dispatcher
from dataloader._dispatch.job cimport Job

cdef object run

@cython.locals(ticker=Ticker)
cpdef Call launch(Dispatcher dispatcher, Job job)
cpdef start_ticking(Dispatcher dispatcher)

@cython.final
cdef class Ticker:
    cdef readonly Call call
    cdef Dispatcher _dispatcher
    cdef bint _is_free
    cdef object _task

    cdef bint adopt(self, Call call) except -1
