"""What the cache holds: a future for each key, as the owner of a `cache_map` expects.

An entry is also the item that the engine is asked for. Entries are equal only to themselves, so a
key that is not cached, or was cleared, is sent again. No caller is handed an unfinished entry:
each gets a future of its own from the engine, which is why cancelling one harms no other.
"""

from __future__ import annotations

import asyncio
from collections.abc import MutableMapping
from contextvars import Context
from typing import TYPE_CHECKING, Any, Final, TypeAlias

import dataloader

if TYPE_CHECKING:
    from dataloader_adapters.aiodataloader._loader import DataLoader

Engine: TypeAlias = "dataloader.DataLoader[Entry, Any]"
# Who asked for an entry. Several loaders can share a `cache_map`.
Origin: TypeAlias = "tuple[DataLoader[Any, Any], Engine, Context]"


class _NoLoop:
    """The loop of a value that is primed before any loop runs. Finished futures need no more."""

    def get_debug(self) -> bool:
        return False

    def is_running(self) -> bool:
        return False


NO_LOOP: Final[Any] = _NoLoop()
UNCACHED: Final = object()
"""The cache key of an entry that was loaded with `cache=False`."""


class Entry(asyncio.Future[Any]):
    __slots__ = ("cache_key", "key", "origin")

    key: Any
    cache_key: Any
    # `None` once it has a value or an error, so that the cache keeps no request's context alive.
    origin: Origin | None

    def is_asked_of(self, engine: Engine) -> bool:
        return self.origin is not None and self.origin[1] is engine

    def settle(self, outcome: object) -> None:
        if self.done():
            return
        self.origin = None
        if isinstance(outcome, Exception):
            self.set_exception(raisable(outcome))
            self.exception()  # callers have futures of their own, so nobody else may retrieve it
        else:
            self.set_result(outcome)


def new_entry(
    key: Any,
    cache_key: Any,
    cache: MutableMapping[Any, Any] | None,
    origin: Origin,
    loop: asyncio.AbstractEventLoop,
) -> Entry:
    entry = Entry(loop=loop)
    entry.key, entry.origin = key, origin
    if cache is None:
        entry.cache_key = UNCACHED
    else:
        entry.cache_key = cache_key
        cache[cache_key] = entry
    return entry


def raisable(error: BaseException) -> Exception:
    """Futures refuse a `StopIteration`, and a `CancelledError` would pass for the caller's own."""
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    kind = RuntimeError if isinstance(error, StopIteration) else dataloader.DataLoaderError
    replacement = kind(f"batch_load_fn gave {type(error).__name__} in place of this key's value")
    replacement.__cause__ = error
    return replacement


def is_abandoned(held: asyncio.Future[Any]) -> bool:
    """Whether nothing is going to finish this cached future, or it was cancelled."""
    if held.done():
        return held.cancelled()
    loop = held.get_loop()
    if not loop.is_running():
        return loop.is_closed()
    if not isinstance(held, Entry) or held.origin is None:
        return False
    return held.origin[1].state(held) is not dataloader.State.LOADING


def adopt(held: asyncio.Future[Any], origin: Origin, loop: asyncio.AbstractEventLoop) -> bool:
    """Whether a cached future can answer. An entry that all its callers left is taken over."""
    if held.done():
        return not held.cancelled()
    if held.get_loop() is not loop:
        return False
    if isinstance(held, Entry) and held.origin is not origin and is_abandoned(held):
        held.origin = origin
    return True


def private_future(
    held: asyncio.Future[Any], loop: asyncio.AbstractEventLoop
) -> asyncio.Future[Any]:
    """The cached future's outcome on this loop, in a future that is safe to cancel."""
    if held.done():
        if held.get_loop() is loop:
            return held
        moved = Entry(loop=loop)
        if (error := held.exception()) is None:
            moved.set_result(held.result())
        else:
            moved.set_exception(error)
            moved.exception()
        return moved
    if not isinstance(held, Entry) or held.origin is None:
        return asyncio.shield(held)
    if not loop.is_running():  # as in `loop.run_until_complete(loader.load(key))`
        return loop.create_task(_once_running(held, loop))
    return held.origin[1].load(held)


async def _once_running(entry: Entry, loop: asyncio.AbstractEventLoop) -> Any:
    return await private_future(entry, loop)


class Results(asyncio.Future[list[Any]]):
    """The results of some futures, once the unfinished among them have arrived."""

    def __init__(self, arrival: asyncio.Future[Any], futures: list[asyncio.Future[Any]]) -> None:
        super().__init__(loop=arrival.get_loop())
        self._arrival, self._futures = arrival, futures
        arrival.add_done_callback(self._finish)

    def cancel(self, msg: Any = None) -> bool:
        self._arrival.cancel(msg)
        return super().cancel(msg)

    def _finish(self, arrival: asyncio.Future[Any]) -> None:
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
