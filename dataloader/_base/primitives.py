"""Steps that the compiled core takes in C. Call them through the module, so that it can.

This file is never compiled: `primitives.pxd` stands in for it.
"""

import os
import threading

thread_id = threading.get_ident


def is_this_thread(ident: int | None) -> bool:
    return ident == thread_id()


def is_in_environment(name: bytes) -> bool:
    return name.decode() in os.environ
