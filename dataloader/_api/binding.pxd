cimport cython

from dataloader._base.counters cimport Counters
from dataloader._core.cache cimport Cache
from dataloader._core.table cimport Table
from dataloader._dispatch.dispatcher cimport Dispatcher
from dataloader._dispatch.fallback cimport Multiplexing
from dataloader._requests cimport load as loading
from dataloader._runtime cimport current
from dataloader._runtime.runtime cimport Runtime

cdef object DEFAULTS, as_async, binding_lock, copy_context, keys_of, launch
cdef list on_build

cdef class Binding:
    cdef public object _options, _identify
    cdef readonly Counters _counters
    cdef readonly Multiplexing _multiplexing
    cdef public bint _closed
    cdef object _request_data, _context
    cdef Cache _cache
    cdef double _primed_until
    cdef Dispatcher _dispatcher, _open_dispatcher

    @cython.final
    cdef Dispatcher _bound(self)
    @cython.final
    cdef Dispatcher _attach_to_runtime(self, Runtime entered_on)
    @cython.final
    cdef Dispatcher _new_dispatcher(self, Runtime runtime)

cdef Cache _new_cache(settings)
