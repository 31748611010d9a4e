"""What an open view shows, and the fetches that it asks for.

It is a waiter only so that its items are not dropped as unwanted. It learns of results through
the index, which passes on just what the cache is given, so a voided fetch is never shown. It
holds its own values: eviction and expiry are nothing to it.
"""

from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import inf
from typing import Any, Generic, Protocol, TypeVar

from dataloader._base.keys import Key, item_of
from dataloader._base.reports import State
from dataloader._core.markers import NOT_FOUND
from dataloader._core.waiters import PlainWaiter
from dataloader._dispatch import queueing
from dataloader._dispatch.dispatcher import Dispatcher
from dataloader._dispatch.job import RUNNING
from dataloader._runtime.runtime import Signal

Item = TypeVar("Item", covariant=True)
Value = TypeVar("Value", covariant=True)


@dataclass(frozen=True, kw_only=True)
class Update(Generic[Item, Value]):
    """Where one item of a view stands now."""

    item: Item
    state: State
    value: Value | None = None
    """What to show: the value if `LOADED` or `STALE`, `on_missing`'s if `MISSING`."""
    error: Exception | None = None
    """Why the last fetch failed. After a failed refresh it comes with the old value."""


class Indexing(Protocol):
    def open(self, selection: "Selection") -> None: ...

    def close(self, selection: "Selection") -> None: ...

    def add(self, selection: "Selection", keys: Iterable[Key]) -> None: ...

    def remove(self, selection: "Selection", keys: Iterable[Key]) -> None: ...


class Selection(PlainWaiter):
    def __init__(self, dispatcher: Dispatcher, index: Indexing, *, paused: bool) -> None:
        self.dispatcher = dispatcher
        self.paused = paused
        self.unread: OrderedDict[Key, Update[Any, Any]] = OrderedDict()
        # The items that await a fetch: a running one, or one that a pause holds back.
        self.due: dict[Key, None] = {}
        self.changed = Signal(dispatcher.runtime)
        self.settled = Signal(dispatcher.runtime)
        self._shown: dict[Key, Update[Any, Any]] = {}
        self._deadlines: dict[Key, float] = {}
        self._followed: set[Key] = set()
        # An item is fetched as this view asked for it, whatever equal key named it since.
        self._own_keys: dict[Key, Key] = {}
        self._table, self._index = dispatcher.table, index
        index.open(self)

    # What the view's owner does

    def select(self, keys: list[Key]) -> None:
        """Show just these. If it raises, nothing has changed."""
        dispatcher, wanted = self.dispatcher, dict.fromkeys(keys)
        cache, counters = self._table.cache, dispatcher.counters
        added = [key for key in wanted if key not in self._shown]
        fresh, _, _ = self._table.split(added, 0)
        due = [key for key in added if key not in fresh or self._is_fetched(key)]
        joined = sum(self._is_fetched(key) for key in due)
        if not self.paused:
            queueing.fetch(dispatcher, due, self)
        counters.hits += len(added) - len(due)
        counters.coalesced += joined
        counters.misses += len(due) - joined
        self._remove([key for key in self._shown if key not in wanted])
        self._index.add(self, added)
        self._own_keys.update(zip(added, added, strict=True))
        self.due.update(dict.fromkeys(due))
        for key in added:
            self._deadlines[key] = cache.deadlines.get(key, inf)
            state = cache.state(key, key in self.due, expired=key not in fresh)
            value = cache.values.get(key) if state is not State.LOADING else None
            self._show(key, Update(item=item_of(key), state=state, value=_shown_value(value)))
        self._check_settled()

    def pause(self) -> None:
        self.paused = True
        fetched = self._table.being_fetched(list(self.due))
        unsent = [key for key in fetched if self._table.batch_of(key).phase is not RUNNING]
        self.dispatcher.leave(unsent, self)

    def resume(self) -> None:
        if self.paused:
            due = [key for key in self.due if self._is_fetched(key) or key not in self._followed]
            queueing.fetch(self.dispatcher, due, self)
            self.paused = False

    def close(self) -> None:
        self._remove(list(self._shown))
        self._index.close(self)
        self.wake()

    def wake(self) -> None:
        self.changed.send()
        self.settled.send()

    # What happens to its items

    def landed(self, key: Key, state: State, value: Any, ttl: float | None) -> None:
        self._deadlines[key] = inf if ttl is None else self._table.cache.now() + ttl
        if state is State.LOADED and key in self._followed:
            state = State.STALE
        self._change(key, state, _shown_value(value))
        self._settle(key)

    def failed(self, key: Key, error: Exception) -> None:
        shown = self._shown[key]
        state = shown.state
        if state is State.LOADING:
            state = State.FAILED
        elif state in (State.LOADED, State.STALE):
            state = self._state_of_kept_value(key)
        self._change(key, state, shown.value, error)
        self._settle(key)

    def followed(self, keys: list[Key]) -> None:
        """A refresh will fetch these again after their running fetch, so that is not the last."""
        self._followed.update(keys)

    def unfollowed(self, keys: list[Key]) -> None:
        for key in keys:
            if key in self._followed:
                self._followed.remove(key)
                if not self._is_fetched(key):
                    shown = self._shown[key]
                    if shown.state is State.LOADING:  # a pause took it out of that fetch
                        self._fetch_again([key])
                        continue
                    if shown.state is State.STALE:
                        self._change(key, self._state_of_kept_value(key), shown.value, shown.error)
                    self._settle(key)

    def retracted(self, key: Key, error: Exception) -> None:
        """Its value was suspect. Fetching again would only repeat the callback's mistake."""
        if key not in self.due:
            self._change(key, State.FAILED, None, error)

    def forgotten(self, keys: list[Key]) -> None:
        for key in keys:
            self._change(key, State.LOADING, None)
        self._fetch_again(keys)

    def refreshing(self, keys: list[Key]) -> None:
        for key in keys:
            shown = self._shown[key]
            if shown.state in (State.LOADED, State.STALE):
                self._change(key, State.STALE, shown.value)
            elif shown.state is State.FAILED:
                self._change(key, State.LOADING, None)
        self._fetch_again(keys, background=True)  # it joins the refresh, which sets the priority

    def leave_voided(self, keys: list[Key]) -> None:
        self.dispatcher.leave([key for key in keys if not self._is_fetched(key)], self)

    def leave_if_paused(self, keys: list[Key]) -> None:
        if self.paused:
            self.dispatcher.leave(keys, self)

    def _is_fetched(self, key: Key) -> bool:
        return self._table.batch_of(key) is not None

    def _state_of_kept_value(self, key: Key) -> State:
        return State.STALE if self._table.cache.is_past(self._deadlines[key]) else State.LOADED

    def _fetch_again(self, keys: list[Key], *, background: bool = False) -> None:
        keys = [self._own_keys[key] for key in keys]
        self.due.update(dict.fromkeys(keys))
        self._followed.difference_update(keys)
        if self.paused or self.dispatcher.is_closed:
            return
        try:
            # Whoever cleared the item cannot be refused, and the view's size bounds these.
            queueing.fetch(self.dispatcher, keys, self, bounded=False, background=background)
        except Exception as error:
            for key in keys:
                self.failed(key, error)

    def _remove(self, keys: list[Key]) -> None:
        self._index.remove(self, keys)
        for key in keys:
            del self._shown[key], self._own_keys[key], self._deadlines[key]
            self.unread.pop(key, None)
            self.due.pop(key, None)
            self._followed.discard(key)
        self.dispatcher.leave(keys, self)

    def _change(self, key: Key, state: State, value: Any, error: Exception | None = None) -> None:
        shown = self._shown[key]
        if shown.state is not state or shown.value is not value or shown.error is not error:
            self._show(key, replace(shown, state=state, value=value, error=error))

    def _show(self, key: Key, update: Update[Any, Any]) -> None:
        self._shown[key] = self.unread[key] = update
        self.changed.send()

    def _settle(self, key: Key) -> None:
        if key not in self._followed:
            self.due.pop(key, None)
            self._check_settled()

    def _check_settled(self) -> None:
        if not self.due:
            self.settled.send()


def _shown_value(entry: Any) -> Any:
    return None if entry is NOT_FOUND else entry
