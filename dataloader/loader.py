"""`DataLoader`: the public face of the engine."""

import asyncio
import sys
from asyncio import _get_running_loop
from collections.abc import AsyncGenerator, Callable, Iterable
from dataclasses import replace
from threading import get_ident
from typing import Any, Generic, Literal, Self, TypeVar, Unpack, overload

from dataloader import changes, reads
from dataloader.binding import Binding
from dataloader.cache import ABSENT, NOT_FOUND
from dataloader.callbacks import as_async
from dataloader.checks import check_plain_function
from dataloader.emit import Emit
from dataloader.keys import Key, keyed, keys_of, require_hashable
from dataloader.observers import Observer
from dataloader.options import DEFAULTS, LoaderOptions, checked
from dataloader.runtime import LOOP_LOOKUP_IS_CHEAP
from dataloader.stats import State, Stats
from dataloader.view import View

Item = TypeVar("Item")
Value = TypeVar("Value")
Default = TypeVar("Default")


class DataLoader(Binding, Generic[Item, Value]):
    """Caches items, and fetches the ones it lacks in batches through `request_data`.

    `request_data(items, emit)` gets a list of distinct items and calls `emit(item, value)` for
    each one it finds. It is async, or a plain function that runs in a worker thread.
    `LoaderOptions` lists the options.
    """

    def __init__(
        self,
        request_data: Callable[[list[Item], Emit[Item, Value]], object],
        **options: Unpack[LoaderOptions[Item, Value]],
    ) -> None:
        settings = checked(options) if options else DEFAULTS
        Binding.__init__(self, as_async("request_data", request_data), settings)

    def __repr__(self) -> str:
        name = "" if self._options.name is None else f" {self._options.name!r}"
        status = "closed" if self._closed else f"{len(self._cache.values)} cached"
        return f"<{type(self).__name__}{name}, {status}>"

    @property
    def name(self) -> str | None:
        return self._options.name

    # Loading

    def load(self, item: Item) -> asyncio.Future[Value]:
        """The item's value. It is queued now, not at the `await`.

        Cancelling the result affects no other caller. If all of an item's callers are cancelled
        while it is queued, it is not fetched.
        """
        # A hit makes no Python call: each would add a third to its time.
        if self._identify is not None:
            item = keyed(self._identify, item)  # type: ignore[assignment]
        try:
            future = self._instant_hits.get(item)
        except TypeError:
            require_hashable([item])
            raise
        if (
            _get_running_loop() is not self._runtime.loop
            if LOOP_LOOKUP_IS_CHEAP
            else self._runtime.probe._thread_id != get_ident()
        ):
            return reads.load(self._bound(), item)
        if future is None:
            return reads.load(self._dispatcher, item)  # type: ignore[arg-type]
        self._counters.hits += 1
        return future

    @overload
    def load_many(
        self, items: Iterable[Item], *, return_exceptions: Literal[False] = False
    ) -> asyncio.Future[list[Value]]: ...
    @overload
    def load_many(
        self, items: Iterable[Item], *, return_exceptions: bool
    ) -> asyncio.Future[list[Value | Exception]]: ...
    def load_many(
        self, items: Iterable[Item], *, return_exceptions: bool = False
    ) -> asyncio.Future[Any]:
        """The values, in the order asked. Queued and cancelled as `load` is.

        The earliest failure is raised at once, and the other items carry on.
        """
        keys = keys_of(items, self._identify)
        return reads.load_many(self._bound(), keys, return_exceptions)

    def load_or_value(self, item: Item) -> Value | asyncio.Future[Value]:
        """The value itself on a hit, else what `load` returns: GraphQL resolvers take either."""
        result: Value = reads.load_or_value(self._bound(), self._key_of(item))
        return result

    @overload
    def stream(
        self, items: Iterable[Item], *, return_exceptions: Literal[False] = False
    ) -> AsyncGenerator[tuple[Item, Value], None]: ...
    @overload
    def stream(
        self, items: Iterable[Item], *, return_exceptions: bool
    ) -> AsyncGenerator[tuple[Item, Value | Exception], None]: ...
    def stream(
        self, items: Iterable[Item], *, return_exceptions: bool = False
    ) -> AsyncGenerator[tuple[Item, Any], None]:
        """`(item, value)` for each distinct item, as it arrives. Queues at the first iteration.

        Cancelling or closing the iterator gives up the items that have not arrived.
        """
        self._require_open()
        return reads.stream(self._bound, self._keys_of(items), return_exceptions)

    def watch(self, items: Iterable[Item]) -> View[Item, Value]:
        """A live view of these items, to enter with `async with`."""
        self._require_open()
        return View(self._bound, self._keys_of, items)

    # Looking, without starting anything

    def state(self, item: Item) -> State:
        key = self._key_of(item)
        dispatcher = self._live_dispatcher()
        fetching = dispatcher is not None and key in dispatcher.flights.current
        return self._cache.state(key, fetching, expired=self._cache.has_expired(key))

    @overload
    def peek(self, item: Item) -> Value | None: ...
    @overload
    def peek(self, item: Item, default: Default) -> Value | Default: ...
    def peek(self, item: Item, default: object = None) -> object:
        """The value that `load` would return at once, else `default`."""
        value = self._cache.peek(self._key_of(item), self._options.stale_while_revalidate)
        return default if value is ABSENT or value is NOT_FOUND else value

    def stats(self) -> Stats:
        dispatcher = self._live_dispatcher()
        return self._counters.snapshot(
            size=len(self._cache.values),
            pending=dispatcher.flights.pending if dispatcher else 0,
            running=sum(call.holds_slot for call in list(dispatcher.calls)) if dispatcher else 0,
            multiplexing=self._multiplexing.on,
        )

    def observe(self, observer: Observer) -> None:
        """Add an observer. It hears of the calls that start from now on."""
        check_plain_function("observer", observer)
        self._options = replace(self._options, observers=(*self._options.observers, observer))
        if self._dispatcher is not None:
            self._dispatcher.options = self._options

    # Changing what is held

    def prime(self, item: Item, value: Value, *, force: bool = False) -> None:
        """Put a value in the cache, and answer the item's callers if it is still queued.

        Without `force`, a fresh value stays, and a running fetch overwrites this one.
        """
        key, dispatcher = self._key_of(item), self._dispatcher_for_change()
        changes.prime(self._cache, dispatcher, key, value, self._options.ttl, force)

    def clear(self, item: Item) -> None:
        """Forget the item. A fetch that has begun answers its callers so far, and is not kept."""
        changes.forget(self._cache, self._dispatcher_for_change(), [self._key_of(item)])

    def clear_all(self) -> None:
        """Forget every item, as `clear` does."""
        changes.forget(self._cache, self._dispatcher_for_change(), None)

    async def invalidate(self, items: Iterable[Item]) -> None:
        """Say that these items have changed at the source: no later load gets an older value.

        With a store, it raises `StoreError` if that cannot be told. Then, or if it is cancelled,
        the items are forgotten in this process all the same, and the store is told later.
        """
        await changes.invalidate(self._bound(), self._keys_of(items))

    async def invalidate_all(self) -> None:
        """Say that any item may have changed at the source."""
        await changes.invalidate(self._bound(), None)

    async def refresh(self, items: Iterable[Item] | None = None) -> None:
        """Fetch these items again, or all that are cached or watched. Readers are not held up.

        An item that fails keeps its value, and the first failure is raised once all have settled.
        Cancelling gives up the items that are still queued; the running ones land.
        """
        await reads.refresh(self._bound(), None if items is None else self._keys_of(items))

    # Closing

    async def __aenter__(self) -> Self:
        self._bound(entering=True)
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        if "anyio" not in sys.modules and "trio" not in sys.modules:
            return await self.aclose()
        import anyio

        # Their cancel scopes cancel every wait inside them, and no call may outlive this block.
        with anyio.CancelScope(shield=True):
            await self.aclose()

    async def aclose(self) -> None:
        """Fail the waiting callers with `LoaderClosed`, cancel the calls and wait for their end.

        If this is cancelled, the loader is closed all the same; only the wait is cut short.
        """
        dispatcher = self._close()
        if dispatcher is not None:
            await dispatcher.wait_closed()

    # Items become keys. `@batched` checks their type here.

    def _key_of(self, item: Item) -> Key:
        key = item if self._identify is None else keyed(self._identify, item)
        try:
            hash(key)
        except TypeError:
            require_hashable([key])
        return key

    def _keys_of(self, items: Iterable[Item]) -> list[Key]:
        keys = keys_of(items, self._identify)
        require_hashable(keys)
        return keys
