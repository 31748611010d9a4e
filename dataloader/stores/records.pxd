cimport cython

cdef object crc32, _unpack_header, _INTACT, RECORD_FORMAT, VALUE

@cython.locals(payloads=list, expiries=list, start=Py_ssize_t, end=Py_ssize_t)
cpdef tuple unpack_values(list answers, now)
