"""What the cache holds: a future for each key, as the owner of a `cache_map` expects.

An entry is also the item that the engine is asked for. Entries are equal only to themselves, so a
key that is not cached, or was cleared, is sent again. No caller is handed an unfinished entry:
each gets a future of its own from the engine, which is why cancelling one harms no other.
"""

from __future__ import annotations

import asyncio
from asyncio import AbstractEventLoop, Future, _get_running_loop
from collections.abc import Callable
from contextvars import Context, copy_context
from typing import Any, Final, Self, TypeAlias

import dataloader

Engine: TypeAlias = "dataloader.DataLoader[Any, Any]"

UNCACHED: Final = object()
"""The cache key of an entry that was loaded with `cache=False`."""


class _NoLoop:
    """The loop of a value that is primed before any loop runs. Finished futures need no more."""

    def get_debug(self) -> bool:
        return False

    def is_running(self) -> bool:
        return False

    def is_closed(self) -> bool:
        return True


NO_LOOP: Final[Any] = _NoLoop()


class Origin:
    """Who asked for some entries, and by which keys. Several loaders can share a `cache_map`.

    Loads that leave together share one, as objects for each would keep the collector busy.
    """

    __slots__ = ("cache_keys", "context", "engine", "keys", "loader", "queue")

    def __init__(self, loader: Any, queue: Any, engine: Engine) -> None:
        self.loader = loader
        self.queue = queue
        self.engine = engine
        self.context = copy_context()
        self.keys: dict[Entry, Any] = {}
        self.cache_keys: dict[Entry, Any] = {}  # only those that are not the key itself

    def claim(self, entry: Entry, key: Any, cache_key: Any) -> None:
        entry.origin = self
        self.keys[entry] = key
        if cache_key is not key:
            self.cache_keys[entry] = cache_key

    def evict(self, entry: Entry) -> None:
        cache, cache_key = self.loader._cache, self.cache_keys.get(entry, self.keys[entry])
        # The key may have been cleared since, and primed or loaded afresh.
        if cache_key is not UNCACHED and cache.get(cache_key) is entry:
            cache.pop(cache_key, None)


class Entry(Future[Any]):
    """Once settled, it belongs to whichever loop is running, so a hit need not check the loop."""

    __slots__ = ("origin",)

    # `None` once it is settled, so that the cache keeps no request's context alive.
    origin: Origin | None

    def get_loop(self) -> AbstractEventLoop:
        loop = Future.get_loop(self)
        if loop.is_running() or self.origin is not None:
            return loop
        return _get_running_loop() or (asyncio.get_event_loop() if loop.is_closed() else loop)

    def add_done_callback(
        self, callback: Callable[[Self], object], /, *, context: Context | None = None
    ) -> None:
        if self.origin is None:
            self.get_loop().call_soon(callback, self, context=context)
        else:
            context = copy_context() if context is None else context
            Future.add_done_callback(self, callback, context=context)

    def settle(self, outcome: object) -> None:
        if self.done():
            return
        self.origin = None
        if isinstance(outcome, Exception):
            self.set_exception(raisable(outcome))
            self.exception()  # callers have futures of their own, so nobody else may retrieve it
        else:
            self.set_result(outcome)


def raisable(error: BaseException) -> Exception:
    """Futures refuse a `StopIteration`, and a `CancelledError` would pass for the caller's own."""
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    kind = RuntimeError if isinstance(error, StopIteration) else dataloader.DataLoaderError
    replacement = kind(f"batch_load_fn gave {type(error).__name__} in place of this key's value")
    replacement.__cause__ = error
    return replacement


def engine_of(held: Future[Any]) -> Engine | None:
    """The engine that was asked for this cached future, if it is an unfinished entry."""
    if type(held) is not Entry or held.origin is None or held.done():
        return None
    return held.origin.engine


def is_abandoned(held: Future[Any]) -> bool:
    """Whether nothing is going to finish this cached future, or it was cancelled."""
    if held.done():
        return held.cancelled()
    loop = held.get_loop()
    if not loop.is_running():
        return loop.is_closed()
    engine = engine_of(held)
    return engine is not None and engine.state(held) is not dataloader.State.LOADING


def adopt(
    held: Future[Any], origin: Origin, key: Any, cache_key: Any, loop: AbstractEventLoop
) -> bool:
    """Whether a cached future can answer. An entry that all its callers left is taken over."""
    if held.done():
        return not held.cancelled()
    if held.get_loop() is not loop:
        return False
    if type(held) is Entry and held.origin is not origin and is_abandoned(held):
        origin.claim(held, key, cache_key)
    return True


def private_future(held: Future[Any], loop: AbstractEventLoop) -> Future[Any]:
    """The cached future's outcome on this loop, in a future that is safe to cancel."""
    if held.done():
        if type(held) is not Entry and held.get_loop() is loop:
            return held
        moved = loop.create_future()
        if (error := held.exception()) is None:
            moved.set_result(held.result())
        else:
            moved.set_exception(error)
            moved.exception()
        return moved
    engine = engine_of(held)
    if engine is None:
        return asyncio.shield(held)
    if not loop.is_running():  # as in `loop.run_until_complete(loader.load(key))`
        return loop.create_task(_once_running(held, loop))
    return engine.load(held)


async def _once_running(entry: Future[Any], loop: AbstractEventLoop) -> Any:
    return await private_future(entry, loop)


class Results(Future[list[Any]]):
    """The results of some futures, once the unfinished among them have arrived."""

    def __init__(self, arrival: Future[Any], futures: list[Future[Any]]) -> None:
        super().__init__(loop=arrival.get_loop())
        self._arrival, self._futures = arrival, futures
        arrival.add_done_callback(self._finish)

    def cancel(self, msg: Any = None) -> bool:
        self._arrival.cancel(msg)
        return super().cancel(msg)

    def _finish(self, arrival: Future[Any]) -> None:
        if self.done():
            return
        try:
            arrival.result()
            self.set_result([future.result() for future in self._futures])
        except asyncio.CancelledError:  # by the owner of the `cache_map`
            self.cancel()
        except Exception as error:
            self.set_exception(error)
            self.exception()
