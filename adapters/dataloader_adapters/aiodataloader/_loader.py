"""The `DataLoader` that code written for aiodataloader sees."""

import asyncio
import sys
from collections.abc import Callable, Coroutine, Iterable, MutableMapping
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from dataloader_adapters.aiodataloader._entries import NO_LOOP, UNCACHED, Entry, is_abandoned
from dataloader_adapters.aiodataloader._queue import Queue, none_key, same

if sys.version_info >= (3, 12):
    from inspect import iscoroutinefunction as _is_async
else:  # only asyncio's knows the mark that asgiref's `sync_to_async` leaves
    from asyncio import iscoroutinefunction as _is_async

Key = TypeVar("Key")
Value = TypeVar("Value")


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

    # Frameworks take a subclass's annotations and attributes for its fields. So this class has
    # none that aiodataloader's lacks, and an instance keeps the rest inside its `__queue`.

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
            self.get_cache_key = same if get_cache_key is None else get_cache_key
        self._cache = {} if cache_map is None else cache_map
        self.__queue = Queue(loop)

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        """The running loop. Outside one, the loop that was passed, else the thread's current."""
        return asyncio._get_running_loop() or self.__queue.given_loop or asyncio.get_event_loop()

    @loop.setter
    def loop(self, loop: asyncio.AbstractEventLoop) -> None:
        self.__queue = Queue(loop)

    def load(self, key: Key) -> asyncio.Future[Value]:
        """A future of the key's value. The key is queued now, not at the `await`.

        Cancelling it affects no other caller. A queued key with no caller left is not fetched.
        """
        if key is None:
            raise none_key()
        identify = self.get_cache_key
        cache_key = key if identify is same else identify(key)
        if not self.cache:
            return self.__queue.load(self, key, UNCACHED, None)
        held = self._cache.get(cache_key)
        if type(held) is Entry and held.origin is None:
            return held
        return self.__queue.load(self, key, cache_key, held)

    def load_many(self, keys: Iterable[Key]) -> asyncio.Future[list[Value]]:
        """A future of the keys' values, in order. Queued and cancelled as `load` is."""
        if not isinstance(keys, Iterable):
            raise TypeError(f"load_many needs an iterable of keys, not {keys!r}")
        if getattr(self.load, "__func__", None) is not _OWN_LOAD:
            return asyncio.gather(*[self.load(key) for key in keys])
        return self.__queue.load_many(self, keys)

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
            entry = Entry(loop=asyncio._get_running_loop() or self.__queue.given_loop or NO_LOOP)
            entry.settle(value)
            self._cache[cache_key] = entry
        return self


_OWN_LOAD = DataLoader.load
