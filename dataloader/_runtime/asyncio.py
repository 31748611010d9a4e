"""The seam, on asyncio. Every private attribute of asyncio that Python code reads is here."""

import asyncio
import inspect
import math
import sys
import time
from asyncio import _get_running_loop
from collections.abc import Awaitable, Collection, Coroutine
from contextvars import Context
from typing import Any, Final, TypeVar

from dataloader._base import primitives
from dataloader._runtime.promises import WatchedPromise
from dataloader._runtime.protocol import Promise, Task, Watcher
from dataloader._runtime.runtime import Runtime

try:
    from dataloader._core._future import Factory
except ImportError:
    from dataloader._runtime.promises import Factory  # type: ignore[assignment]

Result = TypeVar("Result")

# `asyncio.run` ends by cancelling every task, and then runs these.
_LAST_TASKS: Final = ("shutdown_asyncgens", "shutdown_default_executor")


def running_loop() -> asyncio.AbstractEventLoop | None:
    return _get_running_loop()


class AsyncioRuntime(Runtime):
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop: Any = loop
        is_standard = isinstance(loop, asyncio.BaseEventLoop)
        # The callbacks that are ready to run, where the loop shows them.
        self._ready = loop._ready if is_standard else None  # type: ignore[attr-defined]
        # On Python 3.11, asking for the running loop is a system call. Comparing threads is not.
        self._compares_threads = is_standard and sys.version_info < (3, 12)
        queues_as_usual = type(loop).call_soon is asyncio.BaseEventLoop.call_soon
        factory = self._factory = Factory(loop, self._ready if queues_as_usual else None)
        # A clock in Python may be a test's virtual one. uvloop's stands still while the loop does.
        now = loop.time if inspect.isfunction(type(loop).time) else time.monotonic
        Runtime.__init__(
            self, now, loop.call_soon, loop.call_later, factory.promise, factory.finished
        )

    def is_current(self) -> bool:
        if self.has_ended:
            return False
        if self._compares_threads and primitives.is_this_thread(self._loop._thread_id):
            return True
        return _get_running_loop() is self._loop

    def is_running(self) -> bool:
        return not self.has_ended and bool(self._loop.is_running())

    def is_closed(self) -> bool:
        return self.has_ended or bool(self._loop.is_closed())

    def note_new_loader(self) -> None:
        self._factory.debug = bool(self._loop.get_debug())

    def patience(self) -> int:
        # When nothing else is ready to run, no caller is on its way, unless from another thread.
        if self._ready is None or self._ready or self.serves_threads:
            return Runtime.patience(self)
        return 0

    def next_turn(self) -> Awaitable[object]:
        return asyncio.sleep(0)

    def watched_promise(self, watcher: Watcher) -> Promise:
        return WatchedPromise(self._loop, watcher)

    def spawn(self, work: Coroutine[Any, Any, None], context: Context) -> Task:
        # Not `create_task`: an eager task factory would run the callback inside `load`.
        return asyncio.Task(work, loop=self._loop, context=context)

    def call_from_thread(self, function: Any) -> None:
        self._loop.call_soon_threadsafe(function)

    async def within(self, seconds: float, work: Awaitable[Result]) -> Result:
        # Not anyio's scope, which would also cancel each wait in a driver's clean-up.
        async with asyncio.timeout(seconds if seconds < math.inf else None):
            return await work

    def may_be_shutting_down(self, cancelled: Task) -> bool:
        return bool(cancelled.cancelling())

    def shows_signs_of_shutdown(self) -> bool:
        return any(
            task.cancelling() or getattr(task.get_coro(), "__name__", "") in _LAST_TASKS
            for task in asyncio.all_tasks(self._loop)
        )

    def tasks(self) -> Collection[object]:
        return asyncio.all_tasks(self._loop)

    def escalate(self, error: BaseException) -> None:
        # Let it end the loop, as it would from any task, but leave it in none to be logged.
        if isinstance(error, (KeyboardInterrupt, SystemExit)):
            self._loop.call_soon(_raise, error)


def _raise(error: BaseException) -> None:
    raise error
