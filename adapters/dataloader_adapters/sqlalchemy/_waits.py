"""Who waits for a session, as far as an `exclusive` block could leave them hanging."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

_CHECK_SECONDS = 0.05
_CURE = "Await it before or after the block, or use a SharedSession, which needs no block"


@dataclass(frozen=True, eq=False)
class Block:
    """One stay in `exclusive`: the file and line that entered it, and how long others may wait."""

    place: str
    timeout: float | None

    def deadlock(self) -> RuntimeError:
        return RuntimeError(
            f"this load needs the session, and the exclusive(session) block at {self.place} that "
            f"holds it is waiting for this load. {_CURE}"
        )

    def overdue(self) -> RuntimeError:
        return RuntimeError(
            f"the exclusive(session) block at {self.place} has kept this work waiting for the "
            f"session for {self.timeout:g} s, its timeout, and may itself be waiting for it. "
            f"{_CURE}"
        )


class Waits:
    def __init__(self) -> None:
        # Each with the time at which it began to wait. A load is watched as well as its batch,
        # which reaches the lock only when the batches before it have given up.
        self._loads: WeakKeyDictionary[asyncio.Future[Any], float] = WeakKeyDictionary()
        self._at_lock: dict[asyncio.Timeout, float] = {}
        self._by_task: WeakKeyDictionary[object, WeakSet[asyncio.Future[Any]]] = WeakKeyDictionary()
        self._last_overdue: Block | None = None

    def note(self, load: asyncio.Future[Any]) -> asyncio.Future[Any]:
        if not load.done():
            self._loads[load] = load.get_loop().time()
            if task := asyncio.current_task():
                if task not in self._by_task:
                    self._by_task[task] = WeakSet()
                self._by_task[task].add(load)
        return load

    async def acquire(self, lock: asyncio.Lock) -> None:
        """Take the lock, or raise `RuntimeError` once a block has kept it for too long."""
        limit = asyncio.timeout(None)
        self._at_lock[limit] = asyncio.get_running_loop().time()
        try:
            async with limit:
                await lock.acquire()
        except TimeoutError:
            assert self._last_overdue is not None
            raise self._last_overdue.overdue() from None
        finally:
            self._at_lock.pop(limit, None)

    async def finish_own_loads(self) -> None:
        """Wait for the loads that this task began. Cancelling the wait leaves them running."""
        task = asyncio.current_task()
        if begun := [load for load in self._by_task.get(task, ()) if not load.done()]:
            await asyncio.wait(begun)
        self._by_task.pop(task, None)

    @contextmanager
    def breaking_deadlocks(self, block: Block) -> Iterator[None]:
        """Fail any load that this task, which holds the session, waits for through other tasks.

        Such a load looks like any outsider's when it is made, and nothing announces an `await`.
        Waits that cannot be followed, as through a queue, end with the block's timeout.
        """
        loop, holder = asyncio.get_running_loop(), asyncio.current_task()
        entered = loop.time()
        # Not both in one check, or a load that is tried again could join its batch as that fails.
        end_waits = cycle([self._end_waits_at_lock, self._end_loads])
        timer: asyncio.TimerHandle

        def check(suspects: set[asyncio.Future[Any]]) -> None:
            nonlocal timer
            awaited = {future for future in _awaited_by(holder) if future in self._loads}
            # Only when seen twice: a load that needs no statement is unfinished for a moment too.
            for load in awaited & suspects:
                load.set_exception(block.deadlock())
            if block.timeout is not None and entered <= loop.time() - block.timeout:
                next(end_waits)(loop.time() - block.timeout, block)
            timer = loop.call_later(_CHECK_SECONDS, check, awaited)

        timer = loop.call_later(_CHECK_SECONDS, check, set())
        try:
            yield
        finally:
            timer.cancel()

    def _end_waits_at_lock(self, begun_by: float, block: Block) -> None:
        for limit, since in list(self._at_lock.items()):
            if since <= begun_by:
                self._last_overdue = block
                del self._at_lock[limit]
                limit.reschedule(begun_by)

    def _end_loads(self, begun_by: float, block: Block) -> None:
        for load, since in list(self._loads.items()):
            if since <= begun_by and not load.done():
                load.set_exception(block.overdue())


def _awaited_by(task: asyncio.Future[Any] | None) -> set[asyncio.Future[Any]]:
    """Follow tasks and `gather`s. Before Python 3.14, asyncio has no public way to."""
    found: set[asyncio.Future[Any]] = set()
    unvisited = [task]
    while unvisited:
        future = unvisited.pop()
        if future is not None and future not in found and not future.done():
            found.add(future)
            unvisited.append(getattr(future, "_fut_waiter", None))
            unvisited.extend(getattr(future, "_children", ()))
    return found
