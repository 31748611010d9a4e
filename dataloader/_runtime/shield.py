"""Keeps anyio's and Trio's cancel scopes, which cancel every wait inside them, off a clean-up."""

import sys
from contextlib import AbstractContextManager, nullcontext


def shield() -> AbstractContextManager[object]:
    if "anyio" not in sys.modules and "trio" not in sys.modules:
        return nullcontext()
    import anyio

    return anyio.CancelScope(shield=True)
