"""`BlockingLoader`: a loader for synchronous code."""

import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Final, Generic, Literal, Self, TypeVar, overload

from dataloader._api import loop_thread
from dataloader._api.loader import DataLoader
from dataloader._api.loop_thread import LoopThread
from dataloader._base.checks import check_seconds, check_type
from dataloader._base.keys import keys_of
from dataloader._dispatch.nesting import current_call
from dataloader.errors import LoaderClosed

Item = TypeVar("Item")
Value = TypeVar("Value")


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
        self._closed = False
        _instances.add(self)

    def load(self, item: Item, *, timeout: float | None = None) -> Value:
        value: Value = self._call(lambda: self._loader.load(item), timeout)
        return value

    @overload
    def load_many(
        self,
        items: Iterable[Item],
        *,
        return_exceptions: Literal[False] = False,
        background: bool = False,
        timeout: float | None = None,
    ) -> list[Value]: ...
    @overload
    def load_many(
        self,
        items: Iterable[Item],
        *,
        return_exceptions: bool,
        background: bool = False,
        timeout: float | None = None,
    ) -> list[Value | Exception]: ...
    def load_many(
        self,
        items: Iterable[Item],
        *,
        return_exceptions: bool = False,
        background: bool = False,
        timeout: float | None = None,
    ) -> Any:
        # Listed in the caller's thread: a lazy query may block, or refuse to run on a loop.
        listed = keys_of(items, None)
        options = {"return_exceptions": return_exceptions, **_priority(background)}
        return self._call(lambda: self._loader.load_many(listed, **options), timeout)

    def prime(self, item: Item, value: Value, *, force: bool = False) -> None:
        self._change(lambda: self._loader.prime(item, value, force=force))

    def clear(self, item: Item) -> None:
        self._change(lambda: self._loader.clear(item))

    def clear_all(self) -> None:
        self._change(self._loader.clear_all)

    def invalidate(self, items: Iterable[Item], *, timeout: float | None = None) -> None:
        listed = keys_of(items, None)
        self._call(lambda: self._loader.invalidate(listed), timeout)

    def invalidate_all(self, *, timeout: float | None = None) -> None:
        self._call(self._loader.invalidate_all, timeout)

    def refresh(
        self,
        items: Iterable[Item] | None = None,
        *,
        background: bool = False,
        timeout: float | None = None,
    ) -> None:
        listed = None if items is None else keys_of(items, None)
        self._call(lambda: self._loader.refresh(listed, **_priority(background)), timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the loader and wait for its calls to end. The last to close ends the thread."""
        if self._closed and (self._release is None or not self._release.alive):
            return
        thread = self._thread_to_call()
        self._closed = True
        try:
            with suppress(LoaderClosed):  # another thread's `close` has finished first
                thread.call(self._loader.aclose, None)
        finally:
            is_last = self._release is not None and self._release()
            # The loop's ending may wait for a callback's thread, which so cannot wait for it.
            if is_last and current_call.get() is None:
                thread.join()

    def _change(self, change: Callable[[], None]) -> None:
        async def run() -> None:
            change()

        self._call(run, None)

    def _call(self, start: Callable[[], Any], timeout: float | None) -> Any:
        if timeout is not None:
            check_seconds("timeout", timeout)
            timeout = min(timeout, threading.TIMEOUT_MAX)
        if self._closed:
            raise LoaderClosed("the BlockingLoader is closed")
        return self._thread_to_call().call(start, timeout)

    def _thread_to_call(self) -> LoopThread:
        if loop_thread.is_current():
            raise RuntimeError(
                "a BlockingLoader cannot be called from its own event loop, which would wait for "
                "itself: in an async callback, await the loader that it wraps"
            )
        if self._thread is None:
            _refuse_gevent()
            with self._lock:
                if self._thread is None:
                    thread = loop_thread.acquire()
                    self._release = weakref.finalize(self, loop_thread.release, thread)
                    self._release.atexit = False
                    self._thread = thread
        return self._thread

    def _forget_thread(self) -> None:
        self._lock, self._thread = threading.Lock(), None
        if self._closed:  # the parent's to finish
            self._release = None


def _priority(background: bool) -> dict[str, Any]:
    """Nothing by default, as a subclass's method may not take the argument."""
    return {"background": True} if background else {}


def _refuse_gevent() -> None:
    monkey = sys.modules.get("gevent.monkey")
    if monkey is not None and monkey.is_module_patched("threading"):
        raise RuntimeError(
            "BlockingLoader does not work under gevent, where its event loop would run in every "
            "request's thread: build a loader for each request, and use it inside `with loader:`"
        )


_instances: Final[weakref.WeakSet[BlockingLoader[Any, Any]]] = weakref.WeakSet()


def _after_fork() -> None:
    for instance in _instances:
        instance._forget_thread()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
