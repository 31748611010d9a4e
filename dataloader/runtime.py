"""The seam between the engine and the event loop that it runs on."""

from __future__ import annotations

import asyncio
import contextlib
import math
import os
import sys
import threading
import time
import types
import weakref
from collections.abc import Awaitable, Callable, Collection, Coroutine, Generator
from contextvars import Context
from threading import get_ident
from typing import Any, Final, Protocol, TypeVar

from dataloader.keys import Key
from dataloader.waiter import Waiter

Result = TypeVar("Result")

# A task that is cancelled from outside mostly means that its loop is shutting down. One started at
# once would miss that cancellation and be destroyed while pending, so the next waits this long.
SHUTDOWN_GRACE: Final = 0.02


class Cancellable(Protocol):
    def cancel(self) -> object: ...


class Task(Cancellable, Protocol):
    def cancelling(self) -> int: ...

    def add_done_callback(self, callback: Callable[[Any], object], /) -> None: ...

    def remove_done_callback(self, callback: Callable[[Any], object], /) -> int: ...


class PromiseOwner(Protocol):
    def abandon(self, promise: Promise) -> None: ...


class Promise(asyncio.Future[Any], Waiter):
    """One caller's future. It tells its owner the moment it is cancelled, with no callback."""

    __slots__ = ("key", "owner")

    key: Key
    owner: PromiseOwner | None

    def cancel(self, msg: Any = None) -> bool:
        if not super().cancel(msg):
            return False
        owner, self.owner = self.owner, None
        if owner is not None:
            owner.abandon(self)
        return True

    def resolve(self, key: Key, value: Any) -> None:
        self.owner = None
        if not self.done():
            self.set_result(value)

    def reject(self, key: Key, error: Exception) -> None:
        self.owner = None
        if not self.done():
            self.set_exception(error)
            self.exception()  # a caller that has left must cause no "never retrieved" line


class Probe(Protocol):
    """Has the id of the thread in which the loop is running now, else `None`.

    asyncio's own loops have this attribute. Comparing it to `get_ident()` is several times cheaper
    than `get_running_loop()`, which makes a system call on Python 3.11.
    """

    @property
    def _thread_id(self) -> int | None: ...


class _NotRunning:
    _thread_id = None


class _ForeignLoopProbe:
    __slots__ = ("_is_running", "_thread")

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._is_running = loop.is_running
        self._thread = get_ident()

    @property
    def _thread_id(self) -> int | None:
        return self._thread if self._is_running() else None


NOT_RUNNING: Final = _NotRunning()
UNKNOWN: Final[Any] = object()
# From Python 3.12, asking for the running loop makes no system call, and beats a `Probe`.
LOOP_LOOKUP_IS_CHEAP: Final = sys.version_info >= (3, 12)


@types.coroutine
def _yield_once() -> Generator[None, None, None]:
    yield


def _raise(error: BaseException) -> None:
    raise error


class Runtime:
    """An asyncio loop. All the loaders on a loop share one."""

    __slots__ = ("__weakref__", "call_later", "call_soon", "loop", "now", "probe", "runnable")

    needs_async_with = False
    # The turns with no new item after which a partial batch leaves. A caller that awaits twice
    # between loads may show up only at the third, as the count can come before it in one turn and
    # after it in another.
    quiet_turns = 3
    next_turn: Callable[[], Awaitable[None]] = staticmethod(_yield_once)

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.call_soon: Callable[..., object] = loop.call_soon
        self.call_later: Callable[..., Cancellable] = loop.call_later
        # The loop's queue of callbacks that are ready to run, if it shows one.
        self.runnable: object = getattr(loop, "_ready", UNKNOWN)
        self.probe: Probe
        self.now: Callable[[], float]
        if getattr(loop, "_thread_id", None) == get_ident():
            self.probe, self.now = loop, loop.time  # type: ignore[assignment]
        else:  # uvloop, whose clock stands still while the loop does
            self.probe, self.now = _ForeignLoopProbe(loop), time.monotonic

    def is_current(self) -> bool:
        if self.probe._thread_id == get_ident():
            return True
        if self.probe is NOT_RUNNING or asyncio._get_running_loop() is not self.loop:
            return False
        self.probe = _ForeignLoopProbe(self.loop)  # the loop has moved to this thread
        return True

    def is_running(self) -> bool:
        return self.probe._thread_id is not None

    def is_closed(self) -> bool:
        return self.probe is NOT_RUNNING or self.loop.is_closed()

    async def within(self, seconds: float, work: Awaitable[Result]) -> Result:
        # Not anyio's scope, which would also cancel each wait in a driver's clean-up.
        async with asyncio.timeout(seconds if seconds < math.inf else None):
            return await work

    def may_be_shutting_down(self, cancelled: Task) -> bool:
        """Asked of a task that ended by a cancellation which the loader did not cause."""
        return bool(cancelled.cancelling())

    def tasks(self) -> Collection[object]:
        return asyncio.all_tasks(self.loop)

    def stop_with(self, error: KeyboardInterrupt | SystemExit) -> None:
        """Let it end the loop, as it would from any task, but leave it in none to be logged."""
        self.loop.call_soon(_raise, error)

    def call_from_thread(self, function: Callable[[], None]) -> None:
        self.loop.call_soon_threadsafe(function)

    def promise(self, owner: PromiseOwner | None) -> Promise:
        promise = Promise(loop=self.loop)
        promise.owner = owner
        return promise

    def finished(self, value: Any) -> asyncio.Future[Any]:
        future: asyncio.Future[Any] = asyncio.Future(loop=self.loop)
        future.set_result(value)
        return future

    def spawn(self, work: Coroutine[Any, Any, None], context: Context) -> Task:
        # Not `create_task`: an eager task factory would run the callback inside `load`.
        return asyncio.Task(work, loop=self.loop, context=context)


class Signal:
    """Wakes the tasks that wait at the moment it is sent. They check again what they wait for."""

    __slots__ = ("_runtime", "_sleepers")

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._sleepers: dict[Promise, None] = {}

    def wait(self) -> Promise:
        promise = self._runtime.promise(self)
        self._sleepers[promise] = None
        return promise

    def abandon(self, promise: Promise) -> None:
        del self._sleepers[promise]

    def send(self) -> None:
        if self._sleepers:
            for promise in self._sleepers:
                promise.resolve(None, None)
            self._sleepers.clear()


class _Unbound:
    """Stands in for the runtime of a loader that has none, so that a hit needs just one check."""

    probe = NOT_RUNNING
    loop = UNKNOWN


UNBOUND: Final[Any] = _Unbound()

binding_lock: Final = threading.Lock()
_latest = threading.local()
_all: weakref.WeakSet[Runtime] = weakref.WeakSet()
# Kept in a forked child: freeing its parent's loop and tasks would run their clean-up there, on
# connections that the parent still uses.
_inherited: list[object] = []


def current_runtime() -> Runtime:
    runtime: Runtime = getattr(_latest, "runtime", UNBOUND)
    if runtime.probe._thread_id != get_ident():
        runtime = _latest.runtime = _new_runtime()
        _all.add(runtime)
    return runtime


def _new_runtime() -> Runtime:
    with contextlib.suppress(RuntimeError):
        return Runtime(asyncio.get_running_loop())
    if "trio" in sys.modules:
        from dataloader.trio_runtime import TrioRuntime

        with contextlib.suppress(RuntimeError):
            return TrioRuntime()
    raise RuntimeError(
        "a loader loads only from async code, and no loop is running: "
        "from synchronous code, use BlockingLoader(loader)"
    )


def _after_fork() -> None:
    """The parent's loops still look open in a child, but will never run there."""
    for runtime in _all:
        _inherited.append((runtime, runtime.tasks()))
        runtime.probe = NOT_RUNNING
    binding_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=binding_lock.acquire,
        after_in_parent=binding_lock.release,
        after_in_child=_after_fork,
    )
