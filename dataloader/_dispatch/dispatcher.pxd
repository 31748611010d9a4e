cimport cython

from dataloader._base.counters cimport Counters
from dataloader._core.table cimport Table
from dataloader._dispatch.admission cimport Admission
from dataloader._dispatch.fallback cimport Multiplexing
from dataloader._dispatch.job cimport Job
from dataloader._dispatch.window cimport Window
from dataloader._runtime.runtime cimport Runtime

cdef object ENDED, FILLING, QUEUED, REFUSED, RESTING, RETURNED, RUNNING, STAGED, STARTING

@cython.final
cdef class Dispatcher:
    cdef readonly Runtime runtime
    cdef readonly Table table
    cdef readonly Counters counters
    cdef readonly Multiplexing multiplexing
    cdef readonly Window window
    cdef readonly Admission admission
    cdef readonly object request_data, context, settings, stage, ticker, grace
    cdef readonly dict calls
    cdef readonly Py_ssize_t max_pending
    cdef readonly bint groups_or_weighs, is_closed
    cdef object _launch, _idle
    cdef dict _hosts, _on_close

    cpdef set_ticker(self, ticker)
    cpdef release(self, Job job, reason)
    cpdef submit(self, Job job, bint is_returning=*)
    cdef bint _needs_singles(self, Job job) except -1
    cpdef begin_fetch(self, Job job)
    cpdef start(self, Job job)
    cpdef bint begin_call(self, Job job) except -1
    cpdef end_call(self, Job job)
    cpdef retire(self, Job job, dict heirs=*)
    cdef _stop_hosting(self, Job job)
    cpdef call_ended(self, call)
