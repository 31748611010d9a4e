cimport cython

@cython.final
cdef class Counters:
    cdef public long long hits, coalesced, misses, batches, retries, splits, items_fetched, errors
    cdef public long long store_hits, store_errors
    cdef public double waited
