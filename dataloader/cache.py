"""What a loader remembers: values, missing markers and recent failures. No I/O, no event loop.

Entries live in a plain dict until the cache first fills, as most loaders never evict and should
not pay for an order. From then on they live in an `OrderedDict`, least recently used first.

An entry that expires has a deadline, which is checked when it is read. It stays past that, since
it may still be served as stale. The clock is not read while no entry has a deadline.
"""

import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from itertools import repeat
from math import inf
from typing import Any, Final

from dataloader.keys import Key, values_at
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
        "_checked_hits",
        "_failures",
        "_ordered",
        "capacity",
        "deadlines",
        "instant_hits",
        "missing",
        "now",
        "values",
    )

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.now: Callable[[], float] = time.monotonic
        self._ordered: OrderedDict[Key, Any] | None = None
        self._failures: OrderedDict[Key, None] | None = None
        self.values: dict[Key, Any] = {}
        self.deadlines: dict[Key, float] = {}
        self.missing: set[Key] = set()
        # A finished future cannot be cancelled, so hits share one. Those in `instant_hits` need
        # no bookkeeping at all. The loader holds that dict too: empty it, never replace it.
        self.instant_hits: dict[Key, Any] = {}
        self._checked_hits: dict[Key, Any] = {}
        if capacity <= ALWAYS_ORDERED_UP_TO:
            self._start_ordering()

    # Reading

    def shared_future(self, key: Key, finished: Callable[[Any], Any]) -> Any:
        """A finished future for a key that has an entry, or `None` unless it is a fresh value."""
        table = self.instant_hits
        if self.deadlines and key in self.deadlines:
            if self.deadlines[key] <= self.now():
                return None
            table = self._checked_hits
        if self._ordered is not None:
            self._ordered.move_to_end(key)
            table = self._checked_hits
        future = table.get(key)
        if future is None:
            value = self.values[key]
            if value is NOT_FOUND:
                return None
            if len(table) >= MAX_SHARED_FUTURES:
                table.clear()
            future = table[key] = finished(value)
        return future

    def get(self, key: Key) -> Any:
        """The entry, now the most recently used, if it is fresh. Otherwise `ABSENT`."""
        value = self.values.get(key, ABSENT)
        if self.deadlines and self.has_expired(key):
            return ABSENT
        if self._ordered is not None and value is not ABSENT:
            self._ordered.move_to_end(key)
        return value

    def get_all(self, keys: list[Key]) -> list[Any] | None:
        """A fresh value for every key, or `None` if any needs a closer look."""
        values = self.values
        if not values or (self.missing and not self.missing.isdisjoint(keys)):
            return None
        try:
            found = values_at(values, keys)
        except KeyError:
            return None
        if self.deadlines:
            soonest = min(map(self.deadlines.get, keys, repeat(inf)), default=inf)
            if soonest <= self.now():
                return None
        self._touch(keys)
        return found

    def split(self, keys: list[Key], grace: float) -> tuple[dict[Key, Any], list[Key], list[Key]]:
        """The entries to serve, the keys that have none, and the keys served past their deadline.

        A value is served for `grace` seconds past its deadline. A missing marker is not.
        """
        values = self.values
        found = {key: values[key] for key in keys if key in values} if values else {}
        stale: list[Key] = []
        if found and self.deadlines:
            deadline_of, now = self.deadlines.get, self.now()
            for key in [key for key in found if deadline_of(key, inf) <= now]:
                if now < self.deadlines[key] + grace and key not in self.missing:
                    stale.append(key)
                else:
                    del found[key]
        if not found:
            return found, keys, stale
        self._touch(found)
        return found, [key for key in keys if key not in found], stale

    def peek(self, key: Key, grace: float) -> Any:
        """The entry that `split` would serve, else `ABSENT`. Changes nothing."""
        value = self.values.get(key, ABSENT)
        return ABSENT if self.has_expired(key, 0 if key in self.missing else grace) else value

    def held_value(self, key: Key, grace: float = 0) -> Any:
        """As `peek`, but a missing marker is no value."""
        return ABSENT if key in self.missing else self.peek(key, grace)

    def has_expired(self, key: Key, grace: float = 0) -> bool:
        deadline = self.deadlines.get(key)
        return deadline is not None and deadline + grace <= self.now()

    def state(self, key: Key, fetching: bool, *, expired: bool) -> State:
        if key in self.missing:
            if not expired:
                return State.MISSING
        elif key in self.values:
            return State.STALE if fetching or expired else State.LOADED
        if fetching:
            return State.LOADING
        return State.FAILED if key in (self._failures or ()) else State.NOT_LOADED

    # Writing. The value goes in last, so that another thread never sees it without its deadline.

    def put(self, key: Key, value: Any, ttl: float | None, missing: bool = False) -> None:
        values = self.values
        if key in values or self._failures:
            self.forget(key)
        if not self.capacity:
            return
        if ttl is not None:
            self.deadlines[key] = self.now() + ttl
        if missing:
            self.missing.add(key)
        values[key] = value
        if len(values) > self.capacity:
            self._evict()

    def note_failure(self, key: Key) -> None:
        """Remember that the fetch failed, unless an entry is held, which stays as it was."""
        if key in self.missing and self.has_expired(key):
            self.forget(key)
        if key in self.values:
            return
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

    def forget(self, key: Key) -> None:
        if self.values.pop(key, ABSENT) is not ABSENT:
            self.missing.discard(key)
            self.deadlines.pop(key, None)
            self.instant_hits.pop(key, None)
            self._checked_hits.pop(key, None)
        if self._failures:
            self._failures.pop(key, None)

    def forget_all(self) -> None:
        self.values.clear()
        self.missing.clear()
        self.deadlines.clear()
        self._failures = None
        self.forget_futures()

    def forget_futures(self) -> None:
        self.instant_hits.clear()
        self._checked_hits.clear()

    def follow_clock(self, now: Callable[[], float]) -> None:
        """Read another loop's clock from here on, keeping the time that each entry has left."""
        offset = self.now() - now() if self.deadlines else 0
        self.now = now if abs(offset) < 0.001 else lambda: now() + offset

    # The order of use

    def _touch(self, keys: list[Key] | dict[Key, Any]) -> None:
        if self._ordered is not None:
            move_to_end = self._ordered.move_to_end
            for key in keys:
                move_to_end(key)

    def _evict(self) -> None:
        ordered = self._ordered if self._ordered is not None else self._start_ordering()
        key, _ = ordered.popitem(False)
        if self._checked_hits:
            self._checked_hits.pop(key, None)
        if self.deadlines:
            self.deadlines.pop(key, None)
        if self.missing:
            self.missing.discard(key)

    def _start_ordering(self) -> OrderedDict[Key, Any]:
        self.values = self._ordered = ordered = OrderedDict(self.values)
        self._touch(self.instant_hits | self._checked_hits)  # the only trace of use so far
        self.instant_hits.clear()
        return ordered
