cimport cython

from dataloader._runtime.runtime cimport Runtime

cpdef Runtime current_runtime()
@cython.locals(runtime=Runtime)
cpdef Runtime find_runtime()
