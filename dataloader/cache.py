"""What a loader remembers: values, missing markers and recent failures. No I/O, no event loop.

Entries live in a plain dict until the cache first fills, as most loaders never evict and should
not pay for an order. From then on they live in an `OrderedDict`, least recently used first.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any, Final

from dataloader.keys import Key
from dataloader.stats import State

ABSENT: Final = object()
"""No entry."""
NOT_FOUND: Final = object()
"""The entry of a missing item when there is no `on_missing` value to hold."""

MAX_FAILURES: Final = 10_000
MAX_SHARED_FUTURES: Final = 16_384
ALWAYS_ORDERED_UP_TO: Final = 1_024


class Cache:
    __slots__ = (
        "_failures",
        "_ordered",
        "_ordered_hits",
        "capacity",
        "instant_hits",
        "missing",
        "values",
    )

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._ordered: OrderedDict[Key, Any] | None = None
        self._failures: OrderedDict[Key, None] | None = None
        self.values: dict[Key, Any] = {}
        self.missing: set[Key] = set()
        # A finished future cannot be cancelled, so hits share one. Those in `instant_hits` need
        # no bookkeeping at all. The loader holds that dict too: empty it, never replace it.
        self.instant_hits: dict[Key, Any] = {}
        self._ordered_hits: dict[Key, Any] = {}
        if capacity <= ALWAYS_ORDERED_UP_TO:
            self._start_ordering()

    def get(self, key: Key) -> Any:
        """The entry, now the most recently used, or `ABSENT`."""
        value = self.values.get(key, ABSENT)
        if self._ordered is not None and value is not ABSENT:
            self._ordered.move_to_end(key)
        return value

    def get_all(self, keys: list[Key]) -> list[Any] | None:
        """A value for every key, or `None` if any needs a closer look."""
        values = self.values
        if not values or (self.missing and not self.missing.isdisjoint(keys)):
            return None
        try:
            found = [values[key] for key in keys]
        except KeyError:
            return None
        self._touch(keys)
        return found

    def split(self, keys: list[Key]) -> tuple[dict[Key, Any], list[Key]]:
        """The entries held for these keys, and the keys that have none."""
        values = self.values
        found = {key: values[key] for key in keys if key in values} if values else {}
        if not found:
            return found, keys
        self._touch(found)
        return found, [key for key in keys if key not in found]

    def shared_future(self, key: Key, value: Any, finished: Callable[[Any], Any]) -> Any:
        """A finished future for a value that `get` has just returned."""
        table = self.instant_hits if self._ordered is None else self._ordered_hits
        future = table.get(key)
        if future is None:
            if len(table) >= MAX_SHARED_FUTURES:
                table.clear()
            future = table[key] = finished(value)
        return future

    def put(self, key: Key, value: Any) -> None:
        values = self.values
        if key in values or self._failures:
            self.forget(key)
        values[key] = value
        if len(values) > self.capacity:
            self._evict()

    def put_missing(self, key: Key, value: Any) -> None:
        self.put(key, value)
        if key in self.values:
            self.missing.add(key)

    def note_failure(self, key: Key) -> None:
        if self._failures is None:
            self._failures = OrderedDict()
        self._failures[key] = None
        self._failures.move_to_end(key)
        if len(self._failures) > MAX_FAILURES:
            self._failures.popitem(last=False)

    def forget_failures(self, keys: Iterable[Key]) -> None:
        if self._failures:
            for key in keys:
                self._failures.pop(key, None)

    def has_value(self, key: Key) -> bool:
        return key in self.values and key not in self.missing

    def state(self, key: Key, fetching: bool) -> State:
        if key in self.missing:
            return State.MISSING
        if key in self.values:
            return State.STALE if fetching else State.LOADED
        if fetching:
            return State.LOADING
        return State.FAILED if key in (self._failures or ()) else State.NOT_LOADED

    def forget(self, key: Key) -> None:
        if self.values.pop(key, ABSENT) is not ABSENT:
            self.missing.discard(key)
            self.instant_hits.pop(key, None)
            self._ordered_hits.pop(key, None)
        if self._failures:
            self._failures.pop(key, None)

    def forget_all(self) -> None:
        self.values.clear()
        self.missing.clear()
        self._failures = None
        self.forget_futures()

    def forget_futures(self) -> None:
        self.instant_hits.clear()
        self._ordered_hits.clear()

    def _touch(self, keys: list[Key] | dict[Key, Any]) -> None:
        if self._ordered is not None:
            move_to_end = self._ordered.move_to_end
            for key in keys:
                move_to_end(key)

    def _evict(self) -> None:
        ordered = self._ordered if self._ordered is not None else self._start_ordering()
        key, _ = ordered.popitem(False)
        if self._ordered_hits:
            self._ordered_hits.pop(key, None)
        if self.missing:
            self.missing.discard(key)

    def _start_ordering(self) -> OrderedDict[Key, Any]:
        self.values = self._ordered = ordered = OrderedDict(self.values)
        self._touch(self.instant_hits)  # the only trace of use so far
        self.instant_hits.clear()
        return ordered
