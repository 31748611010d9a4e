cimport cython

from dataloader._core.eviction cimport Policy

cdef object ABSENT, NOT_FOUND

@cython.final
cdef class Cache:
    cdef readonly dict values, deadlines, missing
    cdef readonly list uses
    cdef readonly object now, measurer, bytes
    cdef readonly Py_ssize_t room
    cdef Py_ssize_t _capacity, _longest_log
    cdef object _eviction, _max_bytes, _failures
    cdef dict _sizes
    cdef Policy _policy

    cpdef hit(self, key)
    cpdef list hit_all(self, list keys)
    @cython.locals(found=dict, stale=list)
    cpdef tuple split(self, list keys, grace)
    cpdef bint is_past(self, deadline) except -1
    cpdef bint has_expired(self, key, grace=*) except -1
    cpdef follow_clock(self, now)
    cpdef size_of(self, value)
    cpdef put(self, key, value, ttl, size=*, bint missing=*, now=*)
    cpdef forget_failures(self, keys)
    cpdef forget(self, key)
    cdef _remove(self, key)
    @cython.locals(count=Py_ssize_t)
    cdef note_use(self, key)
    cdef _note_uses(self, keys)
    cdef _digest_uses(self)
    @cython.locals(policy=Policy)
    cdef _evict(self)
    cdef Policy _start_policy(self)
