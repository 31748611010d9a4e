"""`BlockingLoader`: a loader for synchronous code."""

import os
import threading
import weakref
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import CancelledError, Future
from typing import Any, Final, Generic, Literal, Self, TypeVar, overload

from dataloader import loop_thread
from dataloader.checks import check_seconds, check_type
from dataloader.errors import LoaderClosed
from dataloader.keys import keys_of
from dataloader.loader import DataLoader
from dataloader.loop_thread import LoopThread, Outcome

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
        self._thread: LoopThread | None = None
        self._release: weakref.finalize[Any, Any] | None = None
        self._closing: Future[Outcome] | None = None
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
        """Close the loader and wait for its calls to end. The last to close ends the thread."""
        with self._lock:
            thread = self._thread_to_call()
            if self._closing is None:
                self._closing = thread.submit(self._loader.aclose)
            closing = self._closing
        try:
            _unwrap(closing.result())
        finally:
            if self._release is not None and self._release():
                thread.join()

    def _call(self, start: Callable[[], Awaitable[Result]], timeout: float | None) -> Result:
        if timeout is not None:
            check_seconds("timeout", timeout)
            timeout = min(timeout, threading.TIMEOUT_MAX)
        with self._lock:
            if self._closing is not None:
                raise LoaderClosed("the BlockingLoader is closed")
            future = self._thread_to_call().submit(start)
        try:
            outcome = future.result(timeout)
        except TimeoutError:
            raise TimeoutError(f"the loader gave no answer in {timeout:g} seconds") from None
        except CancelledError:
            raise LoaderClosed("the BlockingLoader was closed during this call") from None
        finally:
            future.cancel()
        result: Result = _unwrap(outcome)
        return result

    def _thread_to_call(self) -> LoopThread:
        if loop_thread.is_current():
            raise RuntimeError(
                "a BlockingLoader cannot be called from its own event loop, which would wait for "
                "itself: in an async callback, await the loader that it wraps"
            )
        if self._thread is None:
            self._thread = loop_thread.acquire()
            self._release = weakref.finalize(self, loop_thread.release, self._thread)
            self._release.atexit = False
        return self._thread

    def _forget_thread(self) -> None:
        self._lock = threading.Lock()
        if self._closing is None:
            self._thread = None
        else:  # the parent's to finish
            self._closing = Future()
            self._closing.set_result((None, None))


def _unwrap(outcome: Outcome) -> Any:
    value, error = outcome
    if error is not None:
        raise error
    return value


_instances: Final[weakref.WeakSet[BlockingLoader[Any, Any]]] = weakref.WeakSet()


def _after_fork() -> None:
    for instance in _instances:
        instance._forget_thread()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
