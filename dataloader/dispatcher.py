"""A loader's work on one event loop: it moves items from the queue to a call, and out again."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextvars import Context
from typing import TYPE_CHECKING, Any

from dataloader.batch import Batch
from dataloader.cache import Cache
from dataloader.call import Call
from dataloader.errors import LoaderClosed, Overloaded, show
from dataloader.flights import Flights
from dataloader.keys import Key, item_of
from dataloader.limiter import slots_for
from dataloader.multiplex import Multiplexing, send_singly
from dataloader.nesting import current_call
from dataloader.options import Options
from dataloader.planner import Planner
from dataloader.runtime import Promise, Runtime, Signal, Task
from dataloader.stats import Counters
from dataloader.ticker import start_ticking
from dataloader.waiter import Waiter

if TYPE_CHECKING:
    from dataloader.stores.tier import Tier


class Dispatcher:
    __slots__ = (
        "_idle",
        "cache",
        "calls",
        "closed",
        "context",
        "counters",
        "flights",
        "multiplexing",
        "options",
        "planner",
        "request_data",
        "runtime",
        "slots",
        "ticker",
        "tier",
    )

    def __init__(
        self,
        runtime: Runtime,
        request_data: Callable[..., Any],
        options: Options,
        context: Context,
        cache: Cache,
        counters: Counters,
        multiplexing: Multiplexing,
    ) -> None:
        self.runtime = runtime
        self.request_data = request_data
        self.options = options
        self.context = context
        self.cache = cache
        self.counters = counters
        self.multiplexing = multiplexing
        self.slots = slots_for(options.max_concurrency, runtime)
        self.flights = Flights(cache)
        self.calls: dict[Call, None] = {}
        self.closed = False
        self.planner = Planner()
        self.ticker: Task | None = None
        self._idle: Signal | None = None
        self.tier: Tier | None = None
        if options.store is not None:
            from dataloader.stores import tier  # only now, as it imports msgpack

            self.tier = tier.Tier(self)

    # Items come in. A call that raises has queued nothing.

    def fetch_one(self, key: Key, waiter: Waiter) -> None:
        flights = self.flights
        batch = flights.current.get(key)
        if batch is not None:
            batch.join(key, waiter)
            self.counters.coalesced += 1
            return
        options = self.options
        if len(flights.current) + flights.voided_count >= options.max_pending:
            raise self._overloaded(1)
        group = None if options.group_by is None else self._group_of(key)
        batch = self.planner.open.get(group) or self._open(group)
        batch.waiters[key] = waiter
        flights.current[key] = batch
        self.planner.quiet_turns = 0
        self.counters.misses += 1
        if len(batch.waiters) >= options.max_batch_size:
            self._filled(batch)

    def fetch(self, keys: list[Key], waiter: Waiter, *, bounded: bool = True) -> int:
        """Join or start a fetch for each of these distinct keys. Returns how many were new."""
        if self.closed:
            raise LoaderClosed(f"{self.options.label} is closed")
        current = self.flights.current
        joining = [key for key in keys if key in current] if current else ()
        new = [key for key in keys if key not in current] if joining else keys
        if bounded and new and self.flights.pending + len(new) > self.options.max_pending:
            raise self._overloaded(len(new))
        if self.options.group_by is None:
            self._queue(None, new, waiter)
        else:
            groups: dict[Hashable, list[Key]] = {}
            for key in new:
                groups.setdefault(self._group_of(key), []).append(key)
            for group, members in groups.items():
                self._queue(group, members, waiter)
        for key in joining:
            current[key].join(key, waiter)
        return len(new)

    def _overloaded(self, count: int) -> Overloaded:
        return Overloaded(
            f"{self.options.label} has {self.flights.pending} items pending, and {count} more "
            f"would pass max_pending={self.options.max_pending}"
        )

    def _group_of(self, key: Key) -> Hashable:
        assert self.options.group_by is not None
        group = self.options.group_by(item_of(key))
        try:
            hash(group)
        except TypeError:
            raise TypeError(f"group_by must return a hashable value, not {show(group)}") from None
        return group

    def _queue(self, group: Hashable, keys: list[Key], waiter: Waiter) -> None:
        current, size = self.flights.current, self.options.max_batch_size
        start = 0
        while start < len(keys):
            batch = self.planner.open.get(group) or self._open(group)
            waiters = batch.waiters
            end = start + size - len(waiters)
            for key in keys[start:end]:
                waiters[key] = waiter
                current[key] = batch
            self.planner.quiet_turns = 0
            if len(waiters) >= size:
                self._filled(batch)
            start = end

    # Batches become ready.

    def _open(self, group: Hashable) -> Batch:
        batch = Batch(self, group)
        self.planner.hold(batch)
        if self.options.batch_window and self.multiplexing.on:
            batch.timer = self.runtime.call_later(self.options.batch_window, self._release, batch)
        elif self.ticker is None:
            start_ticking(self)
        return batch

    def _filled(self, batch: Batch) -> None:
        self.planner.seal(batch)
        self._release(batch)

    def _release(self, batch: Batch) -> None:
        if self.planner.unhold(batch):
            self.submit(batch)

    def submit(self, batch: Batch) -> None:
        batch.stop_timer()
        if not (self.multiplexing.on or batch.single):
            if len(batch.waiters) > 1 and self.multiplexing.claim_probe(self.runtime.now()):
                batch.probe = True
            elif self.tier is None or batch.claims is not None:  # else it is looked up whole first
                send_singly(batch)
                return
        self.slots.submit(batch)

    # Calls run.

    def new_call(self, batch: Batch) -> Call:
        call = batch.call = Call(batch)
        self.calls[call] = None
        return call

    def mark_begun(self, batch: Batch) -> None:
        """Something is about to be read for the batch, so it takes no more items."""
        if not batch.begun:
            batch.begun = True
            self.planner.seal(batch)
            self.cache.forget_failures(batch.waiters)

    def begin(self, batch: Batch) -> bool:
        """A call's first step. False if there is nothing to send after all."""
        if len(batch.waiters) == 1:
            batch.probe = False  # it has shrunk, and one item proves nothing
        if not batch.waiters or not (self.multiplexing.on or batch.single or batch.probe):
            batch.call = None
            send_singly(batch)
            return False
        self.mark_begun(batch)
        if self.flights.watchers is not None or self.options.key is not None:
            batch.disturbed = True
        self.counters.batches += 1
        self.counters.retries += batch.is_retry
        self.counters.items_fetched += len(batch.waiters)
        return True

    def retire(self, batch: Batch, heirs: dict[Key, Batch] | None = None) -> None:
        """A batch has no item left: each has settled, or has moved to its heir."""
        self.planner.seal(batch)
        self.planner.unhold(batch)
        batch.stop_timer()
        self.slots.withdraw(batch)
        batch.needed_by = None
        if batch.followers:
            followers, batch.followers = batch.followers, None
            for request in followers:
                request.go_on(batch, heirs or {})
        self.flights.shrink()

    def task_ended(self) -> None:
        if self._idle is not None and not self.calls and self.ticker is None:
            self._idle.send()

    # Callers leave, or the loader closes.

    def abandon(self, promise: Promise) -> None:
        self.leave([promise.key], promise)

    def leave(self, keys: list[Key], waiter: Waiter) -> None:
        for key, batch in self.flights.awaited(keys, waiter):
            if not batch.leave(key, waiter):
                continue
            if not batch.is_being_fetched():
                self.flights.drop(batch, key)
                if not batch.waiters:
                    self.retire(batch)
            elif self.options.cancel_abandoned:
                batch.half_abandoned = batch.disturbed = True
                batch.check_abandoned()

    def close(self) -> None:
        if self.closed:
            return
        self.closed = True
        error = LoaderClosed(f"{self.options.label} was closed before this item arrived")
        batches = self.flights.batches() + [call.batch for call in self.calls]
        for call in self.calls:
            call.interrupt()
        for batch in batches:
            for key in list(batch.waiters):
                self.flights.drop(batch, key).reject(key, error)
            self.retire(batch)
        if self.flights.watchers is not None:
            for selection in self.flights.watchers.selections:
                selection.wake()

    async def wait_closed(self) -> None:
        try:
            # A callback that closes its own loader cannot wait for itself.
            if (self.calls or self.ticker) and current_call.get() not in self.calls:
                self._idle = self._idle or Signal(self.runtime)
                await self._idle.wait()
            if self.tier is not None:
                await self.tier.flush()
        finally:
            if self.tier is not None:
                self.tier.hub.detach(self.tier)
