"""Running a resolver's coroutine with no event loop. It may await loads, and nothing else."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import Context
from typing import Any

from dataloader import Handle

_ONLY_LOADS = (
    "with no event loop, a resolver can await only loads: use `load_many` in place of "
    "`asyncio.gather`, or execute the operation on an event loop"
)


class LooplessTask:
    """As much of `asyncio.Task` as a `Wait` uses. `soon` queues a step, to run in a context."""

    def __init__(
        self, coroutine: Coroutine[Any, Any, Any], context: Context, soon: Callable[..., None]
    ) -> None:
        self._coroutine = coroutine
        self._context = context
        self._soon = soon
        self._callbacks: list[Callable[[Any], None]] = []
        self._done = False
        self._value: Any = None
        self._error: Exception | None = None
        self.awaited: Any = None
        soon(context, self._step)

    def done(self) -> bool:
        return self._done

    def result(self) -> Any:
        if self._error is not None:
            raise self._error
        return self._value

    def add_done_callback(self, callback: Callable[[Any], None]) -> None:
        self._callbacks.append(callback)

    def cancel(self) -> None:
        if not self._done:
            self._done = True
            if self.awaited is not None:
                self.awaited.cancel()
            with suppress(Exception):  # nobody is left to report it to
                self._context.run(self._coroutine.close)

    def resume(self, handle: object) -> None:
        if handle is self.awaited:
            self.awaited = None
            self._soon(self._context, self._step)

    def _step(self) -> None:
        if self._done:
            return
        try:
            awaited = self._coroutine.send(None)
            while not isinstance(awaited, Handle):
                if asyncio.isfuture(awaited):
                    awaited.cancel()
                awaited = self._coroutine.throw(RuntimeError(_ONLY_LOADS))
        except StopIteration as returned:
            self._value = returned.value
        except Exception as error:
            self._error = _explained(error)
        else:
            self.awaited = awaited
            awaited.add_done_callback(self.resume)
            return
        self._done = True
        for callback in self._callbacks:
            callback(self)


def _explained(error: Exception) -> Exception:
    """Most of asyncio fails before it yields anything, for want of a loop."""
    lacks_loop = ("no running event loop", "There is no current event loop")
    if (type(error) is RuntimeError and str(error).startswith(lacks_loop)) or (
        isinstance(error, AttributeError) and error.name == "create_future"  # a lock or a queue
    ):
        explained = RuntimeError(_ONLY_LOADS)
        explained.__cause__ = error
        return explained
    return error
