"""The bound on calls running at once.

A callback that waits for another load lends its slot, but only to batches that some callback waits
for. Those can therefore always start, which rules out deadlock, and other work cannot pile up
behind waiting callbacks. The lender resumes without asking, so the count may pass the limit for a
while; nothing starts until it is back under.
"""

from __future__ import annotations

from collections import OrderedDict
from typing import TYPE_CHECKING

from dataloader.checks import check_count

if TYPE_CHECKING:
    from dataloader.batch import Batch
    from dataloader.runtime import Runtime


class Limiter:
    """At most `limit` calls at once, among all the loaders given it as `max_concurrency`.

    Those loaders must run on one event loop at a time.
    """

    __slots__ = ("_bound", "_limit")

    def __init__(self, limit: int) -> None:
        check_count("a Limiter's limit", limit)
        self._limit = limit
        self._bound: tuple[Runtime, Slots] | None = None

    def __repr__(self) -> str:
        return f"Limiter({self._limit})"


def slots_for(limit: int | Limiter, runtime: Runtime) -> Slots:
    if isinstance(limit, int):
        return Slots(limit)
    if limit._bound is None or limit._bound[0].is_closed():
        limit._bound = runtime, Slots(limit._limit)
    elif not limit._bound[0].is_current():
        raise RuntimeError(
            f"{limit!r} is in use on another event loop, which is still open: "
            "give each loop its own Limiter"
        )
    return limit._bound[1]


class Slots:
    __slots__ = ("_borrowers", "_lent", "_limit", "_needed", "_queue", "_running")

    def __init__(self, limit: int) -> None:
        self._limit = limit
        # Of the running calls, `_lent` are waiting, and `_borrowers` started on a lent slot.
        self._running = self._lent = 0
        self._borrowers: set[Batch] | None = None
        self._queue: OrderedDict[Batch, None] = OrderedDict()
        self._needed: OrderedDict[Batch, None] | None = None

    def take_if_idle(self) -> bool:
        """Take a slot for a call that begins this instant, unless it would overtake another."""
        if self._running or self._queue:
            return False
        self._running = 1
        return True

    def submit(self, batch: Batch) -> None:
        if not self._queue and self._running < self._limit:
            self._start(batch)
            return
        self._queue[batch] = None
        if batch.needed_by:
            self.hurry(batch)
        self.fill()

    def hurry(self, batch: Batch) -> None:
        """Let a queued batch use a lent slot. The next `fill` starts it."""
        if batch in self._queue:
            if self._needed is None:
                self._needed = OrderedDict()
            self._needed[batch] = None

    def withdraw(self, batch: Batch) -> None:
        self._queue.pop(batch, None)
        if self._needed:
            self._needed.pop(batch, None)

    def lend(self) -> None:
        self._lent += 1

    def reclaim(self) -> None:
        self._lent -= 1

    def release(self, batch: Batch) -> None:
        self._running -= 1
        if self._borrowers:
            self._borrowers.discard(batch)

    def fill(self) -> None:
        """Start every queued batch that there is room for."""
        while self._needed and self._running - self._lent < self._limit:
            batch, _ = self._needed.popitem(False)
            if batch.is_needed():
                del self._queue[batch]
                self._start(batch)
        while self._queue and (self._running < self._limit or self._borrowing_leaves_room()):
            batch, _ = self._queue.popitem(False)
            self._start(batch)
            if not self._queue:
                self._queue.clear()  # frees the table that a burst has grown

    def _borrowing_leaves_room(self) -> bool:
        """A lender and its borrower count as one, for as long as the one waits for the other."""
        if not self._borrowers or self._running - len(self._borrowers) >= self._limit:
            return False
        sharing = sum(batch.is_needed() for batch in self._borrowers)
        return self._running - min(self._lent, sharing) < self._limit

    def _start(self, batch: Batch) -> None:
        self._running += 1
        if self._lent and batch.is_needed():
            if self._borrowers is None:
                self._borrowers = set()
            self._borrowers.add(batch)
        batch.dispatcher.new_call(batch).spawn()
