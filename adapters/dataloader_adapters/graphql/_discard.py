"""Giving up values that no field will use."""

import asyncio
from contextlib import suppress
from types import CoroutineType
from typing import Any

from dataloader import Handle
from dataloader_adapters.graphql._no_loop import LooplessTask


def discard(value: Any, cancel: bool) -> None:
    """Leave nothing in `value` to be logged as never awaited, or as never retrieved.

    Without `cancel`, an unfinished future is left to finish.
    """
    if type(value) in (list, tuple):
        for each in value:
            discard(each, cancel)
    elif type(value) is CoroutineType:
        value.close()
    elif isinstance(value, (asyncio.Future, Handle, LooplessTask)):
        if value.done():
            with suppress(Exception, asyncio.CancelledError):
                discard(value.result(), cancel)
            return
        if cancel:
            value.cancel()
        if isinstance(value, asyncio.Future):
            value.add_done_callback(lambda done: discard(done, cancel))
