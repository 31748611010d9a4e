"""Every unsettled item, and the rule for what may enter the cache. No I/O, no event loop.

An item has at most one *current* fetch: the one that new callers join, and the only one whose
answer is cached. Clearing the item *voids* a fetch that has begun: it still answers the callers
it had, and nothing else. A fetch that is only queued stays current, as it has read nothing yet.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from dataloader.batch import Batch
from dataloader.cache import ABSENT, NOT_FOUND, Cache
from dataloader.errors import NotFound
from dataloader.keys import Key, item_of
from dataloader.stats import State
from dataloader.waiter import Waiter

if TYPE_CHECKING:
    from dataloader.watchers import Watchers


class Flights:
    __slots__ = ("_cache", "_voided", "current", "voided_count", "watchers")

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self.current: dict[Key, Batch] = {}
        self._voided: dict[Key, dict[Batch, None]] = {}
        self.voided_count = 0
        self.watchers: Watchers | None = None

    @property
    def pending(self) -> int:
        return len(self.current) + self.voided_count

    def batches(self) -> list[Batch]:
        """Every batch that has an unsettled item."""
        voided = (batch for batches in self._voided.values() for batch in batches)
        return list(dict.fromkeys((*voided, *self.current.values())))

    def awaited(self, keys: list[Key], waiter: Waiter) -> Iterator[tuple[Key, Batch]]:
        """Each of these keys that the waiter still waits for, with the batch it is in."""
        for key in keys:
            batch = self.current.get(key)
            if batch is None or not batch.has(key, waiter):
                batch = next((b for b in self._voided.get(key, ()) if b.has(key, waiter)), None)
            if batch is not None:
                yield key, batch

    def resolve(self, batch: Batch, key: Key, value: Any, ttl: float | None) -> None:
        if self._release(batch, key):
            if batch.claims and key in batch.claims:
                batch.claims.pop(key).fulfil(key, value, ttl)
            self._cache.put(key, value, ttl)
            if self.watchers is not None:
                self.watchers.landed(key, State.LOADED, value, ttl)
        batch.waiters.pop(key).resolve(key, value)
        if batch.half_abandoned:
            batch.check_abandoned()

    def miss(self, batch: Batch, key: Key, value: Any, ttl: float | None) -> None:
        """Settle an item that the source lacks, with `on_missing`'s value or `NOT_FOUND`."""
        if self._release(batch, key):
            if batch.claims and key in batch.claims:
                batch.claims.pop(key).fulfil(key, ABSENT, ttl)
            if ttl == 0:
                self._cache.forget(key)
            else:
                self._cache.put(key, value, ttl, missing=True)
            if self.watchers is not None:
                self.watchers.landed(key, State.MISSING, value, ttl)
        waiter = batch.waiters.pop(key)
        if value is NOT_FOUND:
            waiter.miss(key, NotFound(item_of(key)))
        else:
            waiter.resolve(key, value)

    def fail(self, batch: Batch, key: Key, error: Exception, stand_in: Any) -> None:
        if self._release(batch, key):
            batch.give_up_claim(key)
            self._cache.note_failure(key)
            if self.watchers is not None:
                self.watchers.failed(key, error)
        waiter = batch.waiters.pop(key)
        if stand_in is ABSENT:
            waiter.reject(key, error)
        else:
            waiter.excuse(key, error, stand_in)
        if batch.half_abandoned:
            batch.check_abandoned()

    def drop(self, batch: Batch, key: Key) -> Waiter:
        """Take an item out unanswered, leaving no trace in the cache."""
        self._release(batch, key)
        batch.give_up_claim(key)
        return batch.waiters.pop(key)

    def move(self, key: Key, source: Batch, target: Batch) -> None:
        """Hand an item to another batch. If its fetch was void, it stays so."""
        target.waiters[key] = source.waiters.pop(key)
        if source.claims and target.claims is not None and key in source.claims:
            target.claims[key] = source.claims.pop(key)
        if self.current.get(key) is source:
            self.current[key] = target
        else:
            del self._voided[key][source]
            self._voided[key][target] = None
            target.disturbed = True

    def void(self, key: Key) -> None:
        batch = self.current.get(key)
        if batch is not None and batch.begun:
            del self.current[key]
            self._voided.setdefault(key, {})[batch] = None
            self.voided_count += 1
            if batch.claims and key in batch.claims:
                batch.claims.pop(key).void()
            batch.disturbed = True

    def void_all(self) -> None:
        for key in [key for key, batch in self.current.items() if batch.begun]:
            self.void(key)

    def shrink(self) -> None:
        """Give back the memory of a burst: deleting a dict's keys does not, `clear` does."""
        if not self.current:
            self.current.clear()
        if not self._voided:
            self._voided.clear()

    def _release(self, batch: Batch, key: Key) -> bool:
        """Forget the fetch. True if it was the item's current one."""
        if self.current.get(key) is batch:
            del self.current[key]
            return True
        batches = self._voided[key]
        del batches[batch]
        if not batches:
            del self._voided[key]
        self.voided_count -= 1
        return False
