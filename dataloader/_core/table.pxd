cimport cython

from dataloader._base cimport primitives
from dataloader._core.batch cimport Batch
from dataloader._core.cache cimport Cache

cdef object ABSENT, LOADED, NOT_FOUND, inf

@cython.final
cdef class Table:
    cdef readonly Cache cache
    cdef readonly tuple listeners
    cdef dict _current, _voided
    cdef Py_ssize_t _voided_count
    cdef object _trusted_until, _trust_span, _trust_limit

    cpdef hit(self, key)
    cpdef list hit_all(self, list keys)
    cpdef tuple split(self, list keys, grace)
    cpdef check_trust(self)
    cpdef Py_ssize_t pending(self) except -1
    cpdef batch_of(self, key)
    cpdef list being_fetched(self, list keys)
    cpdef enqueue(self, Batch batch, key, waiter)
    cpdef enqueue_all(self, Batch batch, list keys, waiter)
    cpdef begin(self, Batch batch)
    cpdef settle(self, Batch batch, key, value, ttl, now=*)
    @cython.locals(
        cache=Cache, current=dict, waiters=dict, values=dict, uses=list,
        is_measured=bint,
    )
    cdef quick_emit(self, Batch batch, dict unemitted, usual_ttl, unsigned long thread, emit_slowly)
    cdef bint _release(self, Batch batch, key) except -1
    cpdef shrink(self)
