cimport cython

from dataloader._dispatch cimport queueing
from dataloader._dispatch.dispatcher cimport Dispatcher
from dataloader._requests.request cimport Gather, Request, Single

cdef object ABSENT, NOT_FOUND, current_call

cpdef load(Dispatcher dispatcher, key, bint bare)
cdef _stale_or_missing(Dispatcher dispatcher, key)
@cython.locals(request=Single)
cdef _load_in_callback(Dispatcher dispatcher, key, caller)
@cython.locals(found=dict, outcomes=dict, absent=list, stale=list, wanted=list, request=Gather)
cpdef load_many(Dispatcher dispatcher, list keys, return_exceptions, background)
cpdef fetch_counted(
    Request request, Py_ssize_t hits, Py_ssize_t absent, list stale, bint background
)
cdef _revalidate(Dispatcher dispatcher, list keys, bint background=*)
