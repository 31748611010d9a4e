"""One loader's way to the engine: it turns keys that miss the cache into queued entries."""

from __future__ import annotations

import asyncio
from asyncio import AbstractEventLoop, Future
from collections.abc import Callable, Iterable
from typing import Any

from dataloader_adapters.aiodataloader._calls import new_engine
from dataloader_adapters.aiodataloader._entries import (
    NO_LOOP,
    UNCACHED,
    Engine,
    Entry,
    Origin,
    Results,
    adopt,
    engine_of,
    private_future,
)

_UNSET: Any = None


def same(key: Any) -> Any:
    return key


def none_key() -> TypeError:
    return TypeError("load must be called with a value as its key, but got None")


class Queue:
    """It is handed its loader at each call: holding it would keep a dropped loader alive."""

    __slots__ = ("_engine", "_is_running", "_is_stale", "_load", "_loop", "_open", "given_loop")

    def __init__(self, given_loop: AbstractEventLoop | None) -> None:
        self.given_loop = given_loop
        self._loop: AbstractEventLoop = NO_LOOP
        self._engine: Engine = _UNSET
        self._open: Origin | None = None  # the origin of the loads that are queued
        # Bound methods, which save three lookups in each load: the loop's, the engine's, and
        # `done` of the future of the caller who began the open origin.
        self._is_running: Callable[[], bool] = self._loop.is_running
        self._load: Callable[[Entry], Future[Any]] = _UNSET
        self._is_stale: Callable[[], bool] = _UNSET

    def load(self, loader: Any, key: Any, cache_key: Any, held: Any) -> Future[Any]:
        """`held` is what the cache has for the key, if anything."""
        running = self._is_running() or self._bind(loader.loop)
        loop, origin = self._loop, self._origin(loader)
        if held is not None and adopt(held, origin, key, cache_key, loop):
            return private_future(held, loop)
        entry = Entry(loop=loop)
        origin.claim(entry, key, cache_key)
        if cache_key is not UNCACHED:
            loader._cache[cache_key] = entry
        future = self._load(entry) if running else private_future(entry, loop)
        if origin is not self._open:
            self._open, self._is_stale = origin, future.done
        return future

    def load_many(self, loader: Any, keys: Iterable[Any]) -> Future[list[Any]]:
        # Whether one request to the engine can stand for all the futures that are unfinished.
        plain = self._is_running() or self._bind(loader.loop)
        loop, engine, origin = self._loop, self._engine, Origin(loader, self, self._engine)
        identify, cache = loader.get_cache_key, loader._cache if loader.cache else None
        futures: list[Future[Any]] = []
        waiting: list[Entry] = []
        try:
            for key in keys:
                if key is None:
                    raise none_key()
                cache_key = key if identify is same else identify(key)
                if cache is None:
                    held, cache_key = None, UNCACHED
                else:
                    held = cache.get(cache_key)
                if type(held) is Entry and held.origin is None:
                    plain = plain and held.exception() is None
                    futures.append(held)
                    continue
                if held is None or not adopt(held, origin, key, cache_key, loop):
                    held = Entry(loop=loop)
                    origin.claim(held, key, cache_key)
                    if cache is not None:
                        cache[cache_key] = held
                    waiting.append(held)
                elif engine_of(held) is engine:
                    waiting.append(held)
                else:
                    plain = False
                futures.append(held)
        except Exception:
            for entry in waiting:  # the keys before the bad one are loaded, as by separate calls
                private_future(entry, loop)
            raise
        if not plain and futures:
            return asyncio.gather(*[private_future(future, loop) for future in futures])
        if not waiting:
            finished = loop.create_future()
            finished.set_result([future.result() for future in futures])
            return finished
        arrival = engine.load_many(waiting)
        return arrival if len(waiting) == len(futures) else Results(arrival, futures)

    def close(self) -> None:
        """The queued loads have left, so the next one brings its own context."""
        self._open, self._is_stale = None, _UNSET

    def _origin(self, loader: Any) -> Origin:
        # If its first caller was cancelled, the queue may be empty, and never be closed.
        if self._open is None or self._is_stale() or not loader.batch:
            return Origin(loader, self, self._engine)
        return self._open

    def _bind(self, loop: AbstractEventLoop) -> bool:
        """Move to this loop, and return whether it is running."""
        if loop is not self._loop:
            self._loop, self._engine = loop, new_engine()
            self._is_running, self._load = loop.is_running, self._engine.load
            self.close()
        return loop.is_running()
