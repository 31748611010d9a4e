cimport cython

from dataloader._core.batch cimport Batch
from dataloader._core.table cimport Table

@cython.locals(
    payloads=list, expiries=list, values=list, waiters=dict, index=Py_ssize_t, count=Py_ssize_t,
    ttl=double,
)
cpdef serve_all(Table table, Batch batch, keys, list answers, codec, double now, double longest_ttl)
