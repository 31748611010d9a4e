from dataloader._dispatch.dispatcher cimport Dispatcher
from dataloader._dispatch.job cimport Job

cpdef conclude_return(Dispatcher dispatcher, Job job, Py_ssize_t sent, again)
cpdef settle_missing(Dispatcher dispatcher, Job job, list keys, ttl)
cpdef conclude_error(Dispatcher dispatcher, Job job, Py_ssize_t sent, error)
cpdef log_unreceived(Dispatcher dispatcher, error)
