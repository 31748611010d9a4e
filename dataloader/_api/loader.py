"""`DataLoader`: the public face of the engine."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterable
from functools import update_wrapper
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, TypeVar, Unpack, overload

from dataloader._api.binding import Binding
from dataloader._api.emit import Emit
from dataloader._api.options import LoaderOptions
from dataloader._api.without_loop import enter_without_loop, exit_without_loop, require_loop
from dataloader._base.checks import check_count, check_plain_function, check_type
from dataloader._base.keys import Key, keyed, keys_of, refuse_lone_item, require_hashable
from dataloader._base.reports import Observer, State, Stats
from dataloader._compiled import COMPILED
from dataloader._core.markers import ABSENT, NOT_FOUND
from dataloader._dispatch.breaker import state_of
from dataloader._requests import change
from dataloader._requests.read_ahead import read_ahead
from dataloader._requests.refresh import refresh
from dataloader._requests.stream import stream
from dataloader._runtime.current import current_runtime
from dataloader._runtime.shield import shield
from dataloader._views.view import View

if COMPILED:
    from dataloader._api._method import Method
elif not TYPE_CHECKING:

    def Method(function, quick):
        return update_wrapper(quick, function)


Item = TypeVar("Item")
Value = TypeVar("Value")
Default = TypeVar("Default")


class DataLoader(Binding, Generic[Item, Value]):
    """Caches items, and fetches the ones it lacks in batches through `request_data`.

    `request_data(items, emit)` gets a list of distinct items and calls `emit(item, value)` for
    each one it finds. It is async, or a plain function: that runs in a worker thread, or inside
    `with loader:` in the caller's. `LoaderOptions` lists the options.
    """

    def __init__(
        self,
        request_data: Callable[[list[Item], Emit[Item, Value]], object],
        **options: Unpack[LoaderOptions[Item, Value]],
    ) -> None:
        self._set_up_engine(request_data, options)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        name = "" if self._options.shown_name is None else f" {self._options.shown_name!r}"
        status = "closed" if self._closed else f"{len(self._engine_table().cache.values)} cached"
        return f"<{type(self).__name__}{name}, {status}>"

    @property
    def name(self) -> str | None:
        name: str | None = self._options.name
        return name

    @property
    def label_hint(self) -> str | None:
        """What messages call a loader that has no `name`. A store never sees it."""
        return self._options.label_hint

    @label_hint.setter
    def label_hint(self, hint: str) -> None:
        check_type("label_hint", hint, str)
        self._replace_options(self._options.replace(label_hint=hint))

    # Loading

    def load(self, item: Item) -> asyncio.Future[Value]:
        """The item's value. It is queued now, not at the `await`.

        Cancelling the result affects no other caller. If all of an item's callers are cancelled
        while it is queued, it is not fetched.
        """
        return self._engine_load(item)  # type: ignore[no-any-return]

    def load_or_value(self, item: Item) -> Value | asyncio.Future[Value]:
        """The value itself on a hit, else what `load` returns: GraphQL resolvers take either."""
        return self._engine_load_or_value(item)  # type: ignore[no-any-return]

    if not TYPE_CHECKING:  # a call goes straight to the base's method, which saves a frame
        load = Method(load, Binding._engine_load)
        load_or_value = Method(load_or_value, Binding._engine_load_or_value)

    @overload
    def load_many(
        self,
        items: Iterable[Item],
        *,
        return_exceptions: Literal[False] = False,
        background: bool = False,
    ) -> asyncio.Future[list[Value]]: ...
    @overload
    def load_many(
        self, items: Iterable[Item], *, return_exceptions: bool, background: bool = False
    ) -> asyncio.Future[list[Value | Exception]]: ...
    def load_many(
        self, items: Iterable[Item], *, return_exceptions: bool = False, background: bool = False
    ) -> asyncio.Future[Any]:
        """The values, in the order asked. Queued and cancelled as `load` is.

        The earliest failure is raised at once, and the other items carry on. With `background`,
        the items give way to those of other callers.
        """
        return self._engine_load_many(items, return_exceptions, background)  # type: ignore[no-any-return]

    @overload
    def stream(
        self,
        items: Iterable[Item] | AsyncIterable[Item],
        *,
        return_exceptions: Literal[False] = False,
        background: bool = False,
        ahead: int | None = None,
    ) -> AsyncGenerator[tuple[Item, Value], None]: ...
    @overload
    def stream(
        self,
        items: Iterable[Item] | AsyncIterable[Item],
        *,
        return_exceptions: bool,
        background: bool = False,
        ahead: int | None = None,
    ) -> AsyncGenerator[tuple[Item, Value | Exception], None]: ...
    def stream(
        self,
        items: Iterable[Item] | AsyncIterable[Item],
        *,
        return_exceptions: bool = False,
        background: bool = False,
        ahead: int | None = None,
    ) -> AsyncGenerator[tuple[Item, Any], None]:
        """`(item, value)` for each distinct item, as it arrives. Queues at the first iteration.

        With `ahead`, the items may be async or endless: at most that many are read and not yet
        yielded, and repeats are yielded too. Cancelling or closing the iterator gives up the items
        that have not arrived.
        """
        self._require_open()
        if ahead is not None:
            check_count("ahead", ahead)
            refuse_lone_item(items)
            items = items if isinstance(items, AsyncIterable) else iter(items)
            return read_ahead(
                self._bound_dispatcher, self._key_of, items, ahead, return_exceptions, background
            )
        if isinstance(items, AsyncIterable) and not isinstance(items, Iterable):
            raise TypeError(
                "to stream an async iterable, give ahead=, the most items to read ahead"
            )
        return stream(self._bound_dispatcher, self._keys_of(items), return_exceptions, background)

    def watch(self, items: Iterable[Item]) -> View[Item, Value]:
        """A live view of these items, to enter with `async with`."""
        self._require_open()
        require_loop(self)
        return View(self._bound_dispatcher, self._keys_of, items)

    # Looking, without starting anything

    def state(self, item: Item) -> State:
        return self._engine_table().state(self._key_of(item))

    @overload
    def peek(self, item: Item) -> Value | None: ...
    @overload
    def peek(self, item: Item, default: Default) -> Value | Default: ...
    def peek(self, item: Item, default: object = None) -> object:
        """The value that `load` would return at once, else `default`."""
        dispatcher = self._live_dispatcher()
        grace = self._options.stale_while_revalidate if dispatcher is None else dispatcher.grace
        value = self._engine_table().peek(self._key_of(item), grace)
        return default if value is ABSENT or value is NOT_FOUND else value

    def stats(self) -> Stats:
        table, dispatcher, breaker = (
            self._engine_table(),
            self._live_dispatcher(),
            self._options.breaker,
        )
        now = time.monotonic() if dispatcher is None else dispatcher.runtime.shared_now()
        return self._counters.snapshot(
            size=len(table.cache.values),
            bytes=table.cache.bytes,
            pending=table.pending(),
            running=sum(call.holds_slot for call in list(dispatcher.calls)) if dispatcher else 0,
            multiplexing=self._multiplexing.on,
            breaker=None if breaker is None else state_of(breaker).state(now),
        )

    def observe(self, observer: Observer) -> None:
        """Add an observer. It hears of the calls that start from now on."""
        check_plain_function("observer", observer)
        self._replace_options(self._options.replace(observers=(*self._options.observers, observer)))

    # Changing what is held

    def prime(self, item: Item, value: Value, *, force: bool = False) -> None:
        """Put a value in the cache, and answer the item's callers if it is still queued.

        Without `force`, a fresh value stays, and a running fetch overwrites this one.
        """
        key = self._key_of(item)
        change.prime(self._table_to_change(), key, value, self._options.ttl, force)

    def clear(self, item: Item) -> None:
        """Forget the item. A fetch that has begun answers its callers so far, and is not kept."""
        self._table_to_change().forget([self._key_of(item)])

    def clear_all(self) -> None:
        """Forget every item, as `clear` does."""
        self._table_to_change().forget(None)

    async def invalidate(self, items: Iterable[Item]) -> None:
        """Say that these items have changed at the source: no later load gets an older value.

        With a store, it raises `StoreError` if that cannot be told. Then, or if it is cancelled,
        the items are forgotten in this process all the same, and the store is told later.
        """
        await change.invalidate(self._bound_dispatcher(), self._keys_of(items))

    async def invalidate_all(self) -> None:
        """Say that any item may have changed at the source."""
        await change.invalidate(self._bound_dispatcher(), None)

    async def refresh(
        self, items: Iterable[Item] | None = None, *, background: bool = False
    ) -> None:
        """Fetch these items again, or all that are cached or watched. Readers are not held up.

        An item that fails keeps its value, and the first failure is raised once all have settled.
        Cancelling gives up the items that are still queued; the running ones land.
        """
        await refresh(
            self._bound_dispatcher(), None if items is None else self._keys_of(items), background
        )

    # Opening and closing. Entering a closed loader opens it again, empty.

    def __enter__(self) -> Self:
        """Run the loader in this thread, with no event loop. Loads then return a `Handle`."""
        enter_without_loop(self)
        return self

    def __exit__(self, *exc_info: object) -> None:
        exit_without_loop(self, self.aclose)

    async def __aenter__(self) -> Self:
        self._bound_dispatcher(current_runtime())
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        dispatcher = self._live_dispatcher()
        is_idle = type(self).aclose is DataLoader.aclose and not (
            dispatcher and dispatcher.has_work()
        )
        if is_idle:
            return await self.aclose()
        with shield():  # no call may outlive this block
            await self.aclose()

    async def aclose(self) -> None:
        """Fail the waiting callers with `LoaderClosed`, cancel the calls and wait for their end.

        If this is cancelled, the loader is closed all the same; only the wait is cut short.
        """
        dispatcher = self._close()
        if dispatcher is not None and dispatcher.has_work():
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
