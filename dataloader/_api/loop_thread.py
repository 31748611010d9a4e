"""The event loop that synchronous code loads on: one for the process, while anyone uses it.

Were there one for each `BlockingLoader`, their loaders could neither share a `Limiter` nor load
from each other.
"""

import asyncio
import contextlib
import os
import threading
import weakref
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import Any, Final

from dataloader._dispatch import tracing
from dataloader._runtime.current import current_runtime
from dataloader.errors import LoaderClosed

# Not for ever, as the ending loop may be waiting for a thread that waits for the new one.
HANDOVER_SECONDS: Final = 1.0


class _Errand:
    """One caller's work on the loop.

    The two threads share no lock that Python code holds: Ctrl-C in the caller could leave it held,
    and so stop the loop for everyone.
    """

    def __init__(self, start: Callable[[], Awaitable[Any]]) -> None:
        self._start = start
        self._task: asyncio.Task[None] | None = None
        # An error crosses as a value, as a future would replace or overlook some kinds.
        self.reply: SimpleQueue[tuple[Any, Exception | None]] = SimpleQueue()

    def begin(self) -> None:
        self._task = asyncio.create_task(self._work())
        self._task.add_done_callback(self.turn_away)

    async def _work(self) -> None:
        try:
            self.reply.put((await self._start(), None))
        except Exception as error:
            self.reply.put((None, error))

    def turn_away(self, task: object = None) -> None:
        """The caller reads only the first reply, so this counts only if there was no other."""
        self._task = None
        self.reply.put((None, LoaderClosed("the BlockingLoader was closed during this call")))

    def cancel(self) -> None:
        if self._task is not None:
            self._task.cancel()


class LoopThread(threading.Thread):
    def __init__(self, predecessor: threading.Thread | None = None) -> None:
        super().__init__(name="dataloader", daemon=True)
        self.users = 0
        self._predecessor = predecessor
        self._errands: set[_Errand] = set()
        self._loop = asyncio.new_event_loop()
        # Not a task, which a callback could find and cancel.
        self._stopped: asyncio.Future[None] = self._loop.create_future()
        self._loop.call_soon(self._begin_serving)
        self.start()

    def run(self) -> None:
        try:
            # A loader or a `Limiter` can move to this loop only once its last one has closed.
            if self._predecessor is not None:
                self._predecessor.join(HANDOVER_SECONDS)
                self._predecessor = None
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                while not self._stopped.done():
                    # A callback that raised these has failed its items. Others need the loop.
                    with contextlib.suppress(SystemExit, KeyboardInterrupt):
                        runner.get_loop().run_until_complete(self._stopped)
        finally:
            for errand in self._errands.copy():
                errand.turn_away()

    def _begin_serving(self) -> None:
        current_runtime().serves_threads = True

    def _admit(self, errand: _Errand) -> None:
        # An ending loop cancels its tasks only once, so a later one could be left unfinished.
        if self._stopped.done():
            errand.turn_away()
        else:
            errand.begin()

    def call(self, start: Callable[[], Awaitable[Any]], timeout: float | None) -> Any:
        """Await `start()` on the loop. If this thread stops waiting, that is cancelled."""
        errand, context, is_answered = _Errand(start), copy_context(), False
        if tracing.recorders:
            context.run(tracing.asked_from.set, tracing.find_origin())
        try:
            self._errands.add(errand)
            try:
                self._loop.call_soon_threadsafe(self._admit, errand, context=context)
            except RuntimeError:  # the loop has closed
                errand.turn_away()
            value, error = errand.reply.get(timeout=timeout)
            is_answered = True
        except Empty:
            raise TimeoutError(f"the loader gave no answer in {timeout:g} seconds") from None
        finally:
            self._errands.discard(errand)
            if not is_answered:
                with contextlib.suppress(RuntimeError):
                    self._loop.call_soon_threadsafe(errand.cancel)
        if error is not None:
            raise error
        return value

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._stopped.set_result, None)


# Reentrant, as the collector may release a user while this thread holds it.
_lock = threading.RLock()
_shared: LoopThread | None = None
_ending: weakref.ref[LoopThread] | None = None


def acquire() -> LoopThread:
    global _shared
    with _lock:
        thread = _shared or LoopThread(_ending() if _ending else None)
        thread.users += 1
        _shared = thread
        return thread


def release(thread: LoopThread) -> bool:
    """True if that was its last user, so that it is now ending."""
    global _shared, _ending
    with _lock:
        thread.users -= 1
        if thread.users or thread is not _shared:
            return False
        _shared, _ending = None, weakref.ref(thread)
        thread.stop()
        return True


def is_current() -> bool:
    return isinstance(threading.current_thread(), LoopThread)


def _forget_thread() -> None:
    """A forked child has none of its parent's threads, and one of them may have held the lock."""
    global _lock, _shared, _ending
    _lock, _shared, _ending = threading.RLock(), None, None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_thread)
