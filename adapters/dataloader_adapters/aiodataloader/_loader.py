"""The `DataLoader` that code written for aiodataloader sees."""

import asyncio
import sys
from collections.abc import Callable, Coroutine, Iterable, MutableMapping
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, cast

from dataloader_adapters.aiodataloader._batches import new_engine
from dataloader_adapters.aiodataloader._entries import (
    NO_LOOP,
    Engine,
    Entry,
    Results,
    adopt,
    is_abandoned,
    new_entry,
    private_future,
)

if sys.version_info >= (3, 12):
    from inspect import iscoroutinefunction as _is_async
else:  # only asyncio's knows the mark that asgiref's `sync_to_async` leaves
    from asyncio import iscoroutinefunction as _is_async

Key = TypeVar("Key")
Value = TypeVar("Value")

# A loader's `_queue` is the loop that it last served, and its engine on that loop.
_UNBOUND: tuple[asyncio.AbstractEventLoop, Engine] = NO_LOOP, cast(Any, None)


def _same(key: Any) -> Any:
    return key


class DataLoader(Generic[Key, Value]):
    """Batches and caches the calls of `batch_load_fn(keys)`, which returns a value for each key.

    Pass the function, or define it in a subclass. `batch`, `max_batch_size`, `cache` and
    `get_cache_key` can be set either way too, and changed later.
    """

    batch: bool = True
    max_batch_size: int | None = None
    cache: bool | None = True

    if TYPE_CHECKING:  # at run time they would hide those of a later base class
        batch_load_fn: Any
        get_cache_key: Any

    # Frameworks take a subclass's annotations and attributes for its fields. So this class and its
    # instances have no name that aiodataloader's lack, and helpers are functions of the module.

    def __init_subclass__(cls, **arguments: Any) -> None:
        super().__init_subclass__(**arguments)
        if hasattr(cls, "do_resolve_reject"):
            raise TypeError(
                f"{cls.__name__} defines do_resolve_reject, which this DataLoader would never "
                "call: override load or batch_load_fn instead"
            )

    def __init__(
        self,
        batch_load_fn: Callable[[list[Key]], Coroutine[Any, Any, list[Value]]] | None = None,
        batch: bool | None = None,
        max_batch_size: int | None = None,
        cache: bool | None = None,
        get_cache_key: Callable[[Key], Any] | None = None,
        cache_map: MutableMapping[Any, asyncio.Future[Value]] | None = None,
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> None:
        if batch_load_fn is not None:
            self.batch_load_fn = batch_load_fn
        function = self.batch_load_fn
        if not _is_async(function.func if isinstance(function, partial) else function):
            # The type that aiodataloader raises.
            raise AssertionError(f"batch_load_fn must be a coroutine function, not {function!r}")
        if batch is not None:
            self.batch = batch
        if max_batch_size is not None:
            self.max_batch_size = max_batch_size
        if cache is not None:
            self.cache = cache
        if get_cache_key is not None or not hasattr(self, "get_cache_key"):
            self.get_cache_key = _same if get_cache_key is None else get_cache_key
        self._cache = {} if cache_map is None else cache_map
        self._queue = _UNBOUND
        vars(self)["loop"] = loop

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        """The running loop. Outside one, the loop that was passed, else the thread's current."""
        return asyncio._get_running_loop() or vars(self).get("loop") or asyncio.get_event_loop()

    @loop.setter
    def loop(self, loop: asyncio.AbstractEventLoop) -> None:
        vars(self)["loop"] = loop

    def load(self, key: Key) -> asyncio.Future[Value]:
        """A future of the key's value. The key is queued now, not at the `await`.

        Cancelling it affects no other caller. A queued key with no caller left is not fetched.
        """
        if key is None:
            raise _none_key()
        identify = self.get_cache_key
        cache_key = key if identify is _same else identify(key)
        cache = self._cache if self.cache else None
        held = None if cache is None else cache.get(cache_key)
        if type(held) is Entry and held.origin is None and held.get_loop().is_running():
            return held
        loop, engine = self._queue
        running = loop.is_running()
        if not running:
            loop, engine = _bind(self)
        origin = self, engine, copy_context()
        if held is not None and adopt(held, origin, loop):
            return private_future(held, loop)
        entry = new_entry(key, cache_key, cache, origin, loop)
        return engine.load(entry) if running else private_future(entry, loop)

    def load_many(self, keys: Iterable[Key]) -> asyncio.Future[list[Value]]:
        """A future of the keys' values, in order. Queued and cancelled as `load` is."""
        if not isinstance(keys, Iterable):
            raise TypeError(f"load_many needs an iterable of keys, not {keys!r}")
        if getattr(self.load, "__func__", None) is not _OWN_LOAD:
            return asyncio.gather(*[self.load(key) for key in keys])
        loop, engine = self._queue if self._queue[0].is_running() else _bind(self)
        origin = self, engine, copy_context()
        identify, cache = self.get_cache_key, self._cache if self.cache else None
        futures: list[asyncio.Future[Any]] = []
        waiting: list[Entry] = []
        # Whether one request to the engine can stand for all the futures that are unfinished.
        plain = loop.is_running()
        try:
            for key in keys:
                if key is None:
                    raise _none_key()
                cache_key = key if identify is _same else identify(key)
                held = None if cache is None else cache.get(cache_key)
                if type(held) is Entry and held.origin is None:
                    plain = plain and held.exception() is None
                elif held is None or not adopt(held, origin, loop):
                    held = new_entry(key, cache_key, cache, origin, loop)
                    waiting.append(held)
                elif type(held) is Entry and not held.done() and held.is_asked_of(engine):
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

    def clear(self, key: Key) -> Self:
        """Forget the key. Those who already wait for it still get an answer."""
        self._cache.pop(self.get_cache_key(key), None)
        return self

    def clear_all(self) -> Self:
        """Forget every key, as `clear` does."""
        self._cache.clear()
        return self

    def prime(self, key: Key, value: Value | Exception) -> Self:
        """Cache a value, or an exception to raise, unless the key is cached or being loaded."""
        cache_key = self.get_cache_key(key)
        if cache_key not in self._cache or is_abandoned(self._cache[cache_key]):
            entry = Entry(loop=asyncio._get_running_loop() or vars(self).get("loop") or NO_LOOP)
            entry.settle(value)
            self._cache[cache_key] = entry
        return self


_OWN_LOAD = DataLoader.load


def _bind(loader: DataLoader[Any, Any]) -> tuple[asyncio.AbstractEventLoop, Engine]:
    loop = loader.loop
    if loop is not loader._queue[0]:
        loader._queue = loop, new_engine()
    return loader._queue


def _none_key() -> TypeError:
    return TypeError("load must be called with a value as its key, but got None")
