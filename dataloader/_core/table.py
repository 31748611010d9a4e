"""Every item's state: what is cached, what is being fetched, and who waits for it.

An item has at most one *current* fetch: the one that new callers join, and the only one whose
answer is cached. Clearing the item *voids* a fetch that has begun: it still answers the callers
it had, and nothing else. A fetch that is only queued stays current, as it has read nothing yet.

Each method finishes its change before it tells a listener. Waiters are told last, so that a view
shows a result by the time its caller wakes.
"""

from collections.abc import Callable
from math import inf
from typing import Any, Final

from dataloader._base import primitives
from dataloader._base.keys import Key, item_of
from dataloader._base.reports import State
from dataloader._core.batch import Batch
from dataloader._core.cache import Cache
from dataloader._core.listener import Listener
from dataloader._core.markers import ABSENT, NOT_FOUND
from dataloader._core.waiters import Waiter
from dataloader.errors import NotFound

LOADED: Final = State.LOADED  # an enum is slow to give a member
# How long a loader with a store may use its memory without hearing of invalidations. The promise
# is two seconds. The rest is for a store that cannot prove that no notice is late.
TRUST_SECONDS: Final = 1.75


class Table:
    def __init__(self, cache: Cache) -> None:
        self.cache = cache
        self.listeners: tuple[Listener, ...] = ()
        self._current: dict[Key, Batch] = {}
        self._voided: dict[Key, dict[Batch, None]] = {}
        self._voided_count = 0
        self._trusted_until: float | None = None
        self._trust_span = 0.0
        self._trust_limit = inf

    def listen(self, listener: Listener) -> None:
        others = self.listeners
        self.listeners = (*others, listener) if listener.runs_users_code else (listener, *others)

    def stop_listening(self, listener: Listener) -> None:
        self.listeners = tuple([other for other in self.listeners if other is not listener])

    # Reading the cache

    def hit(self, key: Key) -> Any:
        if self._trusted_until is not None:
            self.check_trust()
        return self.cache.hit(key)

    def hit_all(self, keys: list[Key]) -> list[Any] | None:
        if self._trusted_until is not None:
            self.check_trust()
        return self.cache.hit_all(keys)

    def split(self, keys: list[Key], grace: float) -> tuple[dict[Key, Any], list[Key], list[Key]]:
        if self._trusted_until is not None:
            self.check_trust()
        return self.cache.split(keys, grace)

    def peek(self, key: Key, grace: float) -> Any:
        """Like `state`, it changes nothing, so any thread may ask."""
        return self.cache.peek(key, grace) if self.is_trusted() else ABSENT

    def state(self, key: Key) -> State:
        if not self.is_trusted():
            return State.LOADING if key in self._current else State.NOT_LOADED
        return self.cache.state(key, key in self._current, self.cache.has_expired(key))

    def trust_for(self, seconds: float) -> None:
        """Unless this is said again in time, forget everything after that long, and so on."""
        self.check_trust()
        self._trust_span = seconds
        self._trusted_until = min(self.cache.now() + seconds, self._trust_limit)

    def limit_trust(self, seconds: float) -> bool:
        """What it holds may have missed a notice, so nothing renews its trust past this.

        False if it has an earlier limit.
        """
        limit = self.cache.now() + seconds
        if limit >= self._trust_limit:
            return False
        self._trust_limit = limit
        return True

    def is_trusted(self) -> bool:
        return self._trusted_until is None or not self.cache.is_past(self._trusted_until)

    def check_trust(self) -> None:
        if not self.is_trusted():
            self._trusted_until = self.cache.now() + self._trust_span
            self.lapse()

    def lapse(self) -> None:
        self._trust_limit = inf
        for listener in self.listeners:
            listener.lapsing()
        self.forget(None)

    # Fetches

    def pending(self) -> int:
        return len(self._current) + self._voided_count

    def batch_of(self, key: Key) -> Any:
        """The batch of the item's current fetch, or `None`."""
        return self._current.get(key)

    def being_fetched(self, keys: list[Key]) -> list[Key]:
        current = self._current
        return [key for key in keys if key in current] if current else []

    def knows(self, key: Key) -> bool:
        """Whether forgetting the item would change anything."""
        if key in self.cache.values or key in self._current:
            return True
        return any(listener.holds(key) for listener in self.listeners)

    def batches(self) -> list[Any]:
        """Every batch that has an unsettled item."""
        voided = [batch for batches in self._voided.values() for batch in batches]
        return list(dict.fromkeys((*voided, *self._current.values())))

    def awaited(self, keys: list[Key], waiter: Waiter) -> list[tuple[Key, Any]]:
        """Each of these keys that the waiter still waits for, with the batch it is in."""
        found = []
        for key in keys:
            for batch in (self._current.get(key), *self._voided.get(key, ())):
                if batch is not None and batch.has(key, waiter):
                    found.append((key, batch))
                    break
        return found

    def enqueue(self, batch: Batch, key: Key, waiter: Waiter) -> None:
        batch.waiters[key] = waiter
        self._current[key] = batch

    def enqueue_all(self, batch: Batch, keys: list[Key], waiter: Waiter) -> None:
        waiters, current = batch.waiters, self._current
        for key in keys:
            waiters[key] = waiter
            current[key] = batch

    def begin(self, batch: Batch) -> None:
        """Something is about to be read for the batch."""
        if not batch.begun:
            batch.begin()
            self.cache.forget_failures(batch.waiters)

    def move(self, key: Key, source: Batch, target: Batch) -> None:
        """Hand an item to another batch. If its fetch was void, it stays so."""
        target.waiters[key] = source.waiters.pop(key)
        if self._current.get(key) is source:
            self._current[key] = target
        else:
            del self._voided[key][source]
            self._voided[key][target] = None
        for listener in self.listeners:
            listener.moved(key, source, target)

    # Items settle.

    def settle(
        self, batch: Batch, key: Key, value: Any, ttl: float | None, now: float | None = None
    ) -> None:
        """A caller with many values reads the cache's clock once, and gives that as `now`."""
        size = self.cache.size_of(value)
        if key not in batch.waiters:  # the user's code, such as `sizeof`, has taken it out
            return
        is_current = self._release(batch, key)
        if is_current:
            self.cache.put(key, value, ttl, size, False, now)
        waiter = batch.waiters.pop(key)
        if is_current:
            for listener in self.listeners:
                listener.landed(batch, key, LOADED, value, ttl)
        else:
            self._tell_ended_void(batch, key, State.LOADED, value, ttl)
        waiter.resolve(key, value)

    def quick_emit(
        self,
        batch: Batch,
        unemitted: dict[Key, Key],
        usual_ttl: float | None,
        thread: int,
        emit_slowly: Callable[[Any, Any, float | None], None],
    ) -> Any:
        """An `emit` that does `settle`'s usual case in one Python call, which halves its time."""
        cache, current, waiters = self.cache, self._current, batch.waiters
        values, uses = cache.values, cache.uses
        is_measured = cache.measurer is not None

        def emit(item: Any, value: Any, *, ttl: float | None = usual_ttl) -> None:
            if (
                ttl is not usual_ttl
                or is_measured
                or self.listeners
                or self._voided_count
                or primitives.thread_id() != thread
            ):
                return emit_slowly(item, value, ttl)
            try:
                key = unemitted.pop(item)
            except (KeyError, TypeError):
                return emit_slowly(item, value, ttl)
            del current[key]
            size = len(values)
            if ttl is None and size < cache.room and not uses:
                values.setdefault(key, value)
            if len(values) == size:  # there is bookkeeping to do, or an older entry to replace
                cache.put(key, value, ttl)
            waiters.pop(key).resolve(key, value)

        return emit

    def miss(self, batch: Batch, key: Key, value: Any, ttl: float | None) -> None:
        """Settle an item that the source lacks, with `on_missing`'s value or `NOT_FOUND`."""
        is_current = self._release(batch, key)
        if is_current and ttl == 0:
            self.cache.forget(key)
        elif is_current:
            self.cache.put(key, value, ttl, 0, True)
        waiter = batch.waiters.pop(key)
        if is_current:
            for listener in self.listeners:
                listener.landed(batch, key, State.MISSING, value, ttl)
        else:
            self._tell_ended_void(batch, key, State.MISSING, value, ttl)
        if value is NOT_FOUND:
            waiter.miss(key, NotFound(item_of(key)))
        else:
            waiter.resolve(key, value)

    def fail(self, batch: Batch, key: Key, error: Exception, grace: float) -> bool:
        """True if its callers got an old value instead, at most `grace` seconds past its time."""
        # A voided fetch has no claim on the cache, whose value may be newer than its callers.
        is_current = self._release(batch, key)
        excusable = grace and is_current and self.is_trusted()
        stand_in = self.cache.held_value(key, grace) if excusable else ABSENT
        waiter = batch.waiters.pop(key)
        if is_current:
            self.cache.note_failure(key)
            for listener in self.listeners:
                listener.failed(batch, key, error)
        else:
            self._tell_ended_void(batch, key, State.FAILED, None, None)
        if stand_in is ABSENT:
            waiter.reject(key, error)
        else:
            waiter.excuse(key, error, stand_in)
        return stand_in is not ABSENT

    def drop(self, batch: Batch, key: Key) -> Waiter:
        """Take an item out unanswered, leaving no trace in the cache."""
        self._release(batch, key)
        waiter = batch.waiters.pop(key)
        for listener in self.listeners:
            listener.dropped(batch, key)
        return waiter

    def _release(self, batch: Batch, key: Key) -> bool:
        """Forget the fetch. True if it was the item's current one."""
        if self._current.get(key) is batch:
            del self._current[key]
            return True
        batches = self._voided[key]
        del batches[batch]
        if not batches:
            del self._voided[key]
        self._voided_count -= 1
        return False

    def shrink(self) -> None:
        """Give back the memory of a burst: deleting a dict's keys does not, `clear` does."""
        if not self._current:
            self._current.clear()
        if not self._voided:
            self._voided.clear()

    # Changes other than by fetching

    def prime(self, key: Key, value: Any, ttl: float | None, force: bool) -> None:
        self.cache.put(key, value, ttl, self.cache.size_of(value))
        self._tell_voided(self._void([key]) if force else [])
        for listener in self.listeners:
            listener.landed(None, key, State.LOADED, value, ttl)
            listener.overridden(key)

    def forget(self, keys: list[Key] | None) -> None:
        """Forget these items, or with `None` all, and void their fetches."""
        if keys is None:
            self.cache.forget_all()
        for key in keys or ():
            self.cache.forget(key)
        self._tell_voided(self._void(list(self._current) if keys is None else keys))
        for listener in self.listeners:
            listener.forgotten(keys)

    def retract(self, key: Key, error: Exception) -> None:
        """The item was emitted twice, so its first value is suspect too."""
        self.cache.forget(key)
        for listener in self.listeners:
            listener.retracted(key, error)

    def _void(self, keys: list[Key]) -> list[tuple[Batch, Key]]:
        voided = []
        for key in keys:
            batch = self._current.get(key)
            if batch is not None and batch.begun:
                del self._current[key]
                self._voided.setdefault(key, {})[batch] = None
                self._voided_count += 1
                voided.append((batch, key))
        return voided

    def _tell_ended_void(
        self, batch: Batch, key: Key, state: State, value: Any, ttl: float | None
    ) -> None:
        for listener in self.listeners:
            listener.ended_void(batch, key, state, value, ttl)

    def _tell_voided(self, voided: list[tuple[Batch, Key]]) -> None:
        for listener in self.listeners:
            for batch, key in voided:
                listener.voided(batch, key)
