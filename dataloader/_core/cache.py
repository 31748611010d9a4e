"""What a loader remembers: values, missing markers and recent failures.

A hit only adds its key to a log of uses. Most loaders never fill, so there is no eviction policy
until the first entry has to go, and it starts from the order of the entries and that log.

An entry that expires has a deadline, which is checked when it is read. It stays past that, since
it may still be served as stale. The clock is not read while no entry has a deadline.
"""

import time
from collections.abc import Callable, Iterable, MutableMapping
from itertools import repeat
from math import inf
from sys import maxsize
from typing import Any, Final

from cachetools import FIFOCache

from dataloader._base.checks import measure
from dataloader._base.keys import Key, values_at
from dataloader._base.reports import State
from dataloader._core.eviction import POLICIES, Policy
from dataloader._core.markers import ABSENT, NOT_FOUND
from dataloader.errors import USER_ERRORS, logger

MAX_FAILURES: Final = 10_000
SHORTEST_LOG: Final = 1_024


class Cache:
    def __init__(
        self,
        capacity: int,
        eviction: str = "lru",
        measurer: Callable[[Any], float] | None = None,
        max_bytes: float | None = None,
    ) -> None:
        self._capacity = capacity if capacity < maxsize else maxsize
        self._eviction = eviction
        self.measurer, self._max_bytes = measurer, max_bytes
        self.now: Callable[[], float] = time.monotonic
        self.values: dict[Key, Any] = {}
        self.deadlines: dict[Key, float] = {}
        self.missing: dict[Key, None] = {}
        self.uses: list[Key] = []
        self._longest_log = SHORTEST_LOG
        self._sizes: dict[Key, float] = {}
        self.bytes: float = 0
        self._failures: MutableMapping[Key, None] | None = None
        self._policy: Policy | None = None
        # While there are fewer entries than this, adding one takes no bookkeeping.
        self.room = self._capacity
        if eviction != "lru":  # only recency can be worked out afterwards
            self._start_policy()

    # Reading

    def hit(self, key: Key) -> Any:
        """The value, if it is fresh. Otherwise `ABSENT`."""
        value = self.values.get(key, ABSENT)
        if value is ABSENT or value is NOT_FOUND or (self.deadlines and self.has_expired(key)):
            return ABSENT
        self.note_use(key)
        return value

    def hit_all(self, keys: list[Key]) -> list[Any] | None:
        """A fresh value for every key, or `None` if any needs a closer look."""
        if not self.values or (self.missing and not self.missing.keys().isdisjoint(keys)):
            return None
        try:
            found = values_at(self.values, keys)
        except KeyError:
            return None
        if self.deadlines and self._has_any_expired(keys):
            return None
        self._note_uses(keys)
        return found

    def split(self, keys: list[Key], grace: float) -> tuple[dict[Key, Any], list[Key], list[Key]]:
        """The entries to serve, the keys that have none, and those served past their deadline."""
        values = self.values
        found = {key: values[key] for key in keys if key in values} if values else {}
        stale: list[Key] = []
        if found and self.deadlines and self._has_any_expired(found):
            for key in [key for key in found if self.has_expired(key)]:
                if self.has_expired(key, grace):
                    del found[key]
                else:
                    stale.append(key)
        if not found:
            return found, keys, stale
        self._note_uses(found)
        return found, [key for key in keys if key not in found], stale

    def peek(self, key: Key, grace: float) -> Any:
        """The entry that `split` would serve, else `ABSENT`. Changes nothing."""
        value = self.values.get(key, ABSENT)
        return ABSENT if self.has_expired(key, grace) else value

    def held_value(self, key: Key, grace: float = 0) -> Any:
        """As `peek`, but a missing marker is no value."""
        return ABSENT if key in self.missing else self.peek(key, grace)

    def state(self, key: Key, fetching: bool, expired: bool) -> State:
        if key in self.missing:
            if not expired:
                return State.MISSING
        elif key in self.values:
            return State.STALE if fetching or expired else State.LOADED
        if fetching:
            return State.LOADING
        return State.FAILED if key in (self._failures or ()) else State.NOT_LOADED

    # Freshness

    def is_past(self, deadline: float) -> bool:
        return deadline <= self.now()

    def has_expired(self, key: Key, grace: float = 0) -> bool:
        """A value lasts for `grace` seconds past its deadline. A missing marker does not."""
        deadline = self.deadlines.get(key)
        if deadline is None:
            return False
        return self.is_past(deadline + grace if grace and key not in self.missing else deadline)

    def _has_any_expired(self, keys: Iterable[Key]) -> bool:
        return self.is_past(min(map(self.deadlines.get, keys, repeat(inf)), default=inf))

    def follow_clock(self, now: Callable[[], float]) -> None:
        """Read another loop's clock from here on, keeping the time that each entry has left."""
        offset = self.now() - now() if self.deadlines else 0
        self.now = now if -0.001 < offset < 0.001 else _shifted(now, offset)

    # Writing. The value goes in last, so that another thread never sees it without its deadline.

    def size_of(self, value: Any) -> float | None:
        """`None` if that cannot be told. It runs the user's code, so ask before any change."""
        if self.measurer is None:
            return 0
        try:
            return measure("sizeof", self.measurer(value))
        except USER_ERRORS:
            logger.exception("sizeof failed, so the value is delivered and not kept")
            return None

    def put(
        self,
        key: Key,
        value: Any,
        ttl: float | None,
        size: float | None = 0,
        missing: bool = False,
        now: float | None = None,
    ) -> None:
        values = self.values
        if size is None or not self._capacity or (size and self._passes_bound(size)):
            self.forget(key)
            return
        is_new = key not in values
        if not is_new and not size:
            self._remove(key)  # it keeps its standing with the policy
        elif not is_new or self._failures is not None:
            self.forget(key)
        while len(values) >= self._capacity or (size and self._passes_bound(self.bytes + size)):
            self._evict()
        if ttl is not None:
            self.deadlines[key] = (self.now() if now is None else now) + ttl
        if missing:
            self.missing[key] = None
        if size:
            self._sizes[key] = size
            self.bytes += size
        values[key] = value
        if self._policy is not None and (is_new or size):
            if self.uses:
                self._digest_uses()
            self._policy.added(key)
        if not is_new or self.uses:
            self.note_use(key)

    def _passes_bound(self, size: float) -> bool:
        return self._max_bytes is not None and size > self._max_bytes

    def note_failure(self, key: Key) -> None:
        """Remember that the fetch failed, unless an entry is held, which stays as it was."""
        if key in self.missing and self.has_expired(key):
            self.forget(key)
        if key not in self.values:
            if self._failures is None:
                self._failures = FIFOCache(MAX_FAILURES)
            self._failures[key] = None

    def forget_failures(self, keys: Iterable[Key]) -> None:
        if self._failures is not None:
            for key in keys:
                if key in self._failures:
                    del self._failures[key]
            if not self._failures:
                self._failures = None

    def forget(self, key: Key) -> None:
        if key in self.values:
            self._remove(key)
            if self._policy is not None:
                self._policy.removed(key)
        elif self._failures is not None:
            self.forget_failures((key,))

    def forget_all(self) -> None:
        for table in (self.values, self.missing, self.deadlines, self._sizes, self.uses):
            table.clear()
        self._failures, self.bytes = None, 0
        if self._policy is not None:
            self._start_policy()

    def _remove(self, key: Key) -> None:
        del self.values[key]
        if self.deadlines:
            self.deadlines.pop(key, None)
        if self.missing:
            self.missing.pop(key, None)
        if self._sizes:
            size = self._sizes.pop(key, 0)
            self.bytes = self.bytes - size if self._sizes else 0  # no rounding error is left

    # The order of use

    def note_use(self, key: Key) -> None:
        uses = self.uses
        count = len(uses)
        if count and uses[count - 1] is key:  # a burst of reads is one use
            return
        uses.append(key)
        if count >= self._longest_log:
            self._digest_uses()

    def _note_uses(self, keys: Iterable[Key]) -> None:
        self.uses.extend(keys)
        if len(self.uses) > self._longest_log:
            self._digest_uses()

    def _digest_uses(self) -> None:
        uses, values = self.uses, self.values
        if self._policy is not None:
            self._policy.used(uses)
            uses.clear()
            self._longest_log = SHORTEST_LOG
            return
        # Keeping only each key's last use pays once the log is long beside the cache.
        self._longest_log = SHORTEST_LOG + 4 * len(values)
        if len(uses) > self._longest_log:
            uses.reverse()
            uses[:] = reversed(dict.fromkeys(uses))
            if len(uses) > len(values):  # some have been forgotten since
                uses[:] = [key for key in uses if key in values]

    def _evict(self) -> None:
        policy = self._start_policy() if self._policy is None else self._policy
        if self.uses:
            self._digest_uses()
        key = policy.evict()
        if self.deadlines or self.missing or self._sizes:
            self._remove(key)
        else:
            del self.values[key]

    def _start_policy(self) -> Policy:
        self._policy, self.room = POLICIES[self._eviction](self.values), 0
        return self._policy


def _shifted(now: Callable[[], float], offset: float) -> Callable[[], float]:
    return lambda: now() + offset
