"""The event loop that synchronous code loads on: one for the process, while anyone uses it.

Were there one for each `BlockingLoader`, their loaders could neither share a `Limiter` nor load
from each other.
"""

import asyncio
import concurrent.futures
import contextlib
import os
import threading
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

from dataloader.runtime import UNKNOWN, current_runtime

# An error crosses as a value, as a future would replace or overlook some kinds.
Outcome: TypeAlias = tuple[Any, Exception | None]


class LoopThread(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="dataloader", daemon=True)
        self.users = 0
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._serving = self._loop.create_task(self._serve())
        self.start()

    def run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            while not self._serving.done():
                # A callback that raised one of these has failed its items. Others need the loop.
                with contextlib.suppress(SystemExit, KeyboardInterrupt):
                    runner.get_loop().run_until_complete(self._serving)

    async def _serve(self) -> None:
        # Callers come from other threads, so an idle loop does not mean that none is on its way.
        current_runtime().runnable = UNKNOWN
        await self._stopping.wait()

    def submit(self, start: Callable[[], Awaitable[Any]]) -> concurrent.futures.Future[Outcome]:
        async def work() -> Outcome:
            try:
                return await start(), None
            except Exception as error:
                return None, error

        return asyncio.run_coroutine_threadsafe(work(), self._loop)

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)


# Reentrant, as the collector may release a user while this thread holds it.
_lock = threading.RLock()
_shared: LoopThread | None = None


def acquire() -> LoopThread:
    global _shared
    with _lock:
        thread = _shared or LoopThread()
        thread.users += 1
        _shared = thread
        return thread


def release(thread: LoopThread) -> bool:
    """True if that was its last user, so that it is now ending."""
    global _shared
    with _lock:
        thread.users -= 1
        if thread.users or thread is not _shared:
            return False
        _shared = None
        thread.stop()
        return True


def is_current() -> bool:
    return isinstance(threading.current_thread(), LoopThread)


def _forget_thread() -> None:
    """A forked child has none of its parent's threads, and one of them may have held the lock."""
    global _lock, _shared
    _lock, _shared = threading.RLock(), None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_thread)
