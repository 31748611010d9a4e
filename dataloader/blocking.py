"""`BlockingLoader`: a loader for synchronous code, on an event loop in a thread of its own."""

import asyncio
import concurrent.futures
import os
import threading
import weakref
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Final, Generic, Literal, Self, TypeVar, overload

from dataloader.checks import check_seconds, check_type
from dataloader.errors import LoaderClosed
from dataloader.keys import keys_of
from dataloader.loader import DataLoader

Item = TypeVar("Item")
Value = TypeVar("Value")
Result = TypeVar("Result")


class BlockingLoader(Generic[Item, Value]):
    """Plain calls on a loader, from any thread. The threads share its batches and its cache.

    A call that passes its `timeout` raises `TimeoutError`, and is given up as a cancelled one is.
    """

    def __init__(self, loader: DataLoader[Item, Value]) -> None:
        check_type("loader", loader, DataLoader)
        self._loader = loader
        self._lock = threading.Lock()
        self._thread: _LoopThread | None = None
        self._closed = False
        _instances.add(self)

    def load(self, item: Item, *, timeout: float | None = None) -> Value:
        return self._call(lambda: self._loader.load(item), timeout)

    @overload
    def load_many(
        self,
        items: Iterable[Item],
        *,
        return_exceptions: Literal[False] = False,
        timeout: float | None = None,
    ) -> list[Value]: ...
    @overload
    def load_many(
        self, items: Iterable[Item], *, return_exceptions: bool, timeout: float | None = None
    ) -> list[Value | Exception]: ...
    def load_many(
        self,
        items: Iterable[Item],
        *,
        return_exceptions: bool = False,
        timeout: float | None = None,
    ) -> list[Any]:
        # Listed in the caller's thread: a lazy query may block, or refuse to run on a loop.
        listed = keys_of(items, None)
        return self._call(
            lambda: self._loader.load_many(listed, return_exceptions=return_exceptions), timeout
        )

    def invalidate(self, items: Iterable[Item], *, timeout: float | None = None) -> None:
        listed = keys_of(items, None)
        self._call(lambda: self._loader.invalidate(listed), timeout)

    def refresh(self, items: Iterable[Item] | None = None, *, timeout: float | None = None) -> None:
        listed = None if items is None else keys_of(items, None)
        self._call(lambda: self._loader.refresh(listed), timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the loader, wait for its calls to end, and end the thread."""
        with self._lock:
            if self._closed:
                return
            thread = self._running_thread()
            self._closed = True
        try:
            thread.submit(self._loader.aclose).result()
        finally:
            thread.stop()
            thread.join()

    def _call(self, start: Callable[[], Awaitable[Result]], timeout: float | None) -> Result:
        if timeout is not None:
            check_seconds("timeout", timeout)
            timeout = min(timeout, threading.TIMEOUT_MAX)
        with self._lock:
            if self._closed:
                raise LoaderClosed("the BlockingLoader is closed")
            future = self._running_thread().submit(start)
        try:
            try:
                future.exception(timeout)
            except TimeoutError:
                raise TimeoutError(f"the loader gave no answer in {timeout:g} seconds") from None
            return future.result()
        except concurrent.futures.CancelledError:
            raise LoaderClosed("the BlockingLoader was closed during this call") from None
        finally:
            future.cancel()

    def _running_thread(self) -> "_LoopThread":
        if self._thread is None:
            self._thread = _LoopThread()
            weakref.finalize(self, self._thread.stop).atexit = False
        elif self._thread is threading.current_thread():
            raise RuntimeError(
                "a BlockingLoader cannot be called from its own event loop, which would wait for "
                "itself: in an async callback, await the loader that it wraps"
            )
        return self._thread


class _LoopThread(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="dataloader", daemon=True)
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._process = os.getpid()
        self.start()

    def run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._stopping.wait())

    def submit(self, start: Callable[[], Awaitable[Result]]) -> concurrent.futures.Future[Result]:
        async def work() -> Result:
            return await start()

        return asyncio.run_coroutine_threadsafe(work(), self._loop)

    def stop(self) -> None:
        if self._process == os.getpid() and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._stopping.set)


_instances: Final[weakref.WeakSet[BlockingLoader[Any, Any]]] = weakref.WeakSet()
# Never freed: tidying up the parent's loop would act on descriptors that the parent still uses.
_inherited: Final[list[_LoopThread]] = []


def _forget_threads() -> None:
    """A forked child has none of its parent's threads, and one of them may have held a lock."""
    for instance in _instances:
        if instance._thread is not None:
            _inherited.append(instance._thread)
        instance._lock, instance._thread = threading.Lock(), None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
