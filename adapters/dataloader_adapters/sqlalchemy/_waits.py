"""The loads that callers wait for, as far as they could leave an `exclusive` block hanging."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

_CHECK_SECONDS = 0.05


class Waits:
    def __init__(self) -> None:
        self._loads: WeakSet[asyncio.Future[Any]] = WeakSet()
        self._by_task: WeakKeyDictionary[object, WeakSet[asyncio.Future[Any]]] = WeakKeyDictionary()

    def note(self, load: asyncio.Future[Any]) -> asyncio.Future[Any]:
        if not load.done():
            self._loads.add(load)
            if task := asyncio.current_task():
                if task not in self._by_task:
                    self._by_task[task] = WeakSet()
                self._by_task[task].add(load)
        return load

    async def finish_own_loads(self) -> None:
        """Wait for the loads that this task began. Cancelling the wait leaves them running."""
        task = asyncio.current_task()
        if begun := [load for load in self._by_task.get(task, ()) if not load.done()]:
            await asyncio.wait(begun)
        self._by_task.pop(task, None)

    @contextmanager
    def breaking_deadlocks(self) -> Iterator[None]:
        """Fail any load that this task, which holds the session, waits for through other tasks.

        Such a load looks like any outsider's when it is made, and nothing announces an `await`.
        """
        loop, holder = asyncio.get_running_loop(), asyncio.current_task()
        timer: asyncio.TimerHandle

        def check(suspects: set[asyncio.Future[Any]]) -> None:
            nonlocal timer
            awaited = {future for future in _awaited_by(holder) if future in self._loads}
            # Only when seen twice: a load that needs no statement is unfinished for a moment too.
            for load in awaited & suspects:
                load.set_exception(_deadlock())
            timer = loop.call_later(_CHECK_SECONDS, check, awaited)

        timer = loop.call_later(_CHECK_SECONDS, check, set())
        try:
            yield
        finally:
            timer.cancel()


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


def _deadlock() -> RuntimeError:
    return RuntimeError(
        "this load needs the session, and the exclusive(session) block that holds it is waiting "
        "for this load: await it before or after the block"
    )
