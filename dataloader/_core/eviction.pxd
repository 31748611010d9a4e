cdef class Policy:
    cdef added(self, key)
    cdef used(self, list keys)
    cdef removed(self, key)
    cdef evict(self)

cdef class LRU(Policy):
    cdef object _order, _move_to_end, _pop

    cdef added(self, key)
    cdef used(self, list keys)
    cdef removed(self, key)
    cdef evict(self)

cdef class S3FIFO(Policy):
    cdef dict _reads
    cdef object _trial, _main, _ghosts

    cdef added(self, key)
    cdef used(self, list keys)
    cdef removed(self, key)
    cdef evict(self)
