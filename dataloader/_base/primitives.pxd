# Stands in for primitives.py, which is not compiled.

from cpython.long cimport PyLong_AsUnsignedLongMask
from libc.stdlib cimport getenv

cdef extern from "pythread.h":
    unsigned long thread_id "PyThread_get_thread_ident" ()

cdef inline bint is_this_thread(ident) except -1:
    return ident is not None and PyLong_AsUnsignedLongMask(ident) == thread_id()

cdef inline bint is_in_environment(const char *name) noexcept:
    return getenv(name) != NULL
