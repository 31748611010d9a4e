cimport cython

from dataloader._dispatch cimport tasks
from dataloader._dispatch.dispatcher cimport Dispatcher
from dataloader._dispatch.job cimport Job

cdef list recorders

@cython.locals(job=Job)
cpdef fetch_one(Dispatcher dispatcher, key, waiter)
@cython.locals(job=Job, new=list, groups=dict, weights=dict)
cpdef Py_ssize_t fetch(
    Dispatcher dispatcher, list keys, waiter, bint bounded=*, bint background=*
) except -1
@cython.locals(start=Py_ssize_t, end=Py_ssize_t)
cdef _queue(Dispatcher dispatcher, group, bint background, list keys, waiter)
cdef Job _job_with_room(Dispatcher dispatcher, group, bint background, weight)
@cython.locals(job=Job)
cdef _promote(Dispatcher dispatcher, list keys)
cdef Job _new_job(Dispatcher dispatcher, group, bint background)
cdef Job _open(Dispatcher dispatcher, group, bint background)
cdef _send_if_full(Dispatcher dispatcher, Job job)
cdef _send_full(Dispatcher dispatcher, Job job)
