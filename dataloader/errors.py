"""The errors that a loader raises, and the log for those that have no recipient."""

import asyncio
import logging
import math
import reprlib

logger = logging.getLogger("dataloader")

# What a user's plain function can raise. Reading a cancelled future's result raises the second.
USER_ERRORS = (Exception, asyncio.CancelledError)

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 120


def show(item: object) -> str:
    """An item as it appears in a message: its repr, cut short if it is huge."""
    return _brief.repr(item)


class DataLoaderError(Exception):
    """The base of the loader's own errors. A callback's exceptions are not wrapped in it."""


class NotFound(DataLoaderError, LookupError):
    """The source has no such item: the callback returned without emitting it."""

    def __init__(self, item: object) -> None:
        super().__init__(item)
        self.item = item

    def __str__(self) -> str:
        return f"{show(self.item)} was not found"


class Overloaded(DataLoaderError):
    """The call would pass `max_pending`. It queued nothing."""


class LoaderClosed(DataLoaderError):
    """The loader was closed before the call, or while it waited."""


class ContractError(DataLoaderError):
    """The callback misused `emit`."""


class LoadCycle(DataLoaderError):
    """A callback waited for an item that cannot arrive until the same callback goes on."""


class MultiplexUnsupported(DataLoaderError):
    """Raise this from a callback when the source refuses batches; the items are resent singly."""


class RetryAfter(DataLoaderError):
    """Raise this from a callback when the source asks for a wait; the items go again after it."""

    def __init__(self, seconds: float) -> None:
        if not isinstance(seconds, (int, float)) or isinstance(seconds, bool):
            raise TypeError(f"RetryAfter needs a number of seconds, not {show(seconds)}")
        if not seconds < math.inf:
            raise ValueError(f"RetryAfter needs a finite number of seconds, not {seconds}")
        super().__init__(seconds)
        # A time that was worked out from a date may have passed already.
        self.seconds = max(seconds, 0)

    def __str__(self) -> str:
        return f"the source asked for a wait of {self.seconds:g} s"


class SourceDown(DataLoaderError):
    """The breaker is open, so the source was not called. The cause is its last failure."""


class StoreError(DataLoaderError):
    """The shared store failed. A load never raises this: it goes to the source instead."""


def deliverable(error: BaseException) -> Exception:
    """The error itself, unless raising it in a caller would pass for the caller's own ending."""
    if isinstance(error, Exception) and not isinstance(error, StopIteration | StopAsyncIteration):
        return error
    kind = type(error).__name__
    what = "was cancelled" if kind in ("CancelledError", "Cancelled") else f"ended with {kind}"
    wrapper = DataLoaderError(f"the callback {what} before it emitted this item")
    wrapper.__cause__ = error
    return wrapper
