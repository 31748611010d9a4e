"""The seam, on Trio. Imported only by a program that already runs Trio.

The loader's tasks are system tasks, not a nursery's: a nursery would have to be left by the task
that entered it, would wrap that task's errors in a group, and would tie every caller's batch to
that task's cancellation.
"""

from __future__ import annotations

import contextlib
import types
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextvars import Context, copy_context
from threading import get_ident
from typing import Any

import trio

from dataloader._base.keys import Key
from dataloader._core.waiters import PlainWaiter
from dataloader._runtime.protocol import Cancellable, Promise, PromiseOwner, Task, Watcher
from dataloader._runtime.runtime import Result, Runtime
from dataloader.errors import DataLoaderError


class TrioPromise(PlainWaiter):
    """One caller's result. It is given up when the last task that awaits it is cancelled."""

    __slots__ = ("_awaiting", "_done", "_error", "_event", "_value", "_watcher", "key", "owner")

    def __init__(
        self, owner: PromiseOwner | None, key: Key, watcher: Watcher | None = None
    ) -> None:
        self.owner, self.key, self._watcher = owner, key, watcher
        self._done = False
        self._awaiting = 0
        self._value: Any = None
        self._error: Exception | None = None
        self._event: trio.Event | None = None

    def done(self) -> bool:
        return self._done

    def resolve(self, key: Key, value: Any) -> None:
        if not self._done:
            self._value = value
            self._finish()

    def reject(self, key: Key, error: Exception) -> None:
        if not self._done:
            self._error = error
            self._finish()

    def __await__(self) -> Generator[Any, None, Any]:
        if self._watcher is not None:
            self._watcher.awaited()
        if not self._done:
            if self._event is None:
                self._event = trio.Event()
            self._awaiting += 1
            try:
                yield from self._event.wait().__await__()
            except trio.Cancelled:
                self._leave()
                raise
        if self._error is not None:
            raise self._error
        return self._value

    def _finish(self) -> None:
        self.owner, self._watcher, self._done = None, None, True
        if self._event is not None:
            self._event.set()

    def _leave(self) -> None:
        self._awaiting -= 1
        owner: Any = self.owner
        if not self._awaiting and owner is not None:
            self.reject(None, DataLoaderError("this load was cancelled: call the loader again"))
            owner.abandon(self)


class _TrioTask:
    """Trio runs every task it is given, so the callbacks for one that never ran are not needed."""

    __slots__ = ("scope",)

    def __init__(self) -> None:
        self.scope = trio.CancelScope()

    def cancel(self) -> None:
        self.scope.cancel()

    def cancelling(self) -> int:
        return 0

    def add_done_callback(self, callback: object, /) -> None:
        pass

    def remove_done_callback(self, callback: object, /) -> int:
        return 0


@types.coroutine
def _run_in(context: Context, work: Coroutine[Any, Any, None]) -> Generator[Any, Any, None]:
    """Await `work` in this context, which Trio itself applies only from the task's next step."""
    trio.lowlevel.current_task().context = context
    with contextlib.suppress(StopIteration):
        request = context.run(work.send, None)
        while True:
            request = work.send((yield request))


def _finished(value: Any) -> TrioPromise:
    promise = TrioPromise(None, None)
    promise.resolve(None, value)
    return promise


class TrioRuntime(Runtime):
    """One `trio.run`."""

    def __init__(self) -> None:
        self._token = trio.lowlevel.current_trio_token()
        now = trio.lowlevel.current_clock().current_time
        super().__init__(now, self._call_soon, self._call_later, TrioPromise, _finished)
        self.needs_async_with = True
        self._thread = get_ident()
        self._unstarted: deque[tuple[_TrioTask, Coroutine[Any, Any, None], Context]] = deque()
        trio.lowlevel.spawn_system_task(self._notice_the_end)

    def is_current(self) -> bool:
        return not self.has_ended and self._thread == get_ident()

    def patience(self) -> int:
        return Runtime.patience(self) + 1  # the order within a turn is random

    def next_turn(self) -> Awaitable[object]:
        return trio.lowlevel.checkpoint()

    def watched_promise(self, watcher: Watcher) -> Promise:
        return TrioPromise(watcher, None, watcher)

    async def within(self, seconds: float, work: Awaitable[Result]) -> Result:
        with trio.move_on_after(seconds):
            return await work
        raise TimeoutError

    def may_be_shutting_down(self, cancelled: Task) -> bool:
        return True  # nothing else cancels a system task

    def call_from_thread(self, function: Callable[[], None]) -> None:
        self._token.run_sync_soon(function)

    def spawn(self, work: Coroutine[Any, Any, None], context: Context) -> Task:
        task = _TrioTask()
        self._unstarted.append((task, work, context))
        trio.lowlevel.spawn_system_task(self._run_oldest, name="dataloader")
        return task

    async def _run_oldest(self) -> None:
        # Trio runs ready tasks in a random order, but batches start in the order they were ready.
        task, work, context = self._unstarted.popleft()
        # A system task that raises crashes Trio.
        with task.scope, contextlib.suppress(KeyboardInterrupt, SystemExit):
            await _run_in(context, work)

    def _call_soon(self, function: Callable[..., object], *arguments: Any) -> None:
        self._call_later(0, function, *arguments)

    def _call_later(
        self, delay: float, function: Callable[..., object], *arguments: Any
    ) -> Cancellable:
        scope, due = trio.CancelScope(), trio.current_time() + delay

        async def wait_and_call() -> None:
            with scope:
                await (trio.sleep_until(due) if delay else trio.lowlevel.checkpoint())
                if not scope.cancel_called:  # it may be cancelled between waking and running
                    function(*arguments)

        trio.lowlevel.spawn_system_task(wait_and_call, context=copy_context())
        return scope

    async def _notice_the_end(self) -> None:
        try:
            await trio.sleep_forever()
        finally:
            self.end()
