"""The seam, on Trio. Imported only by a program that already runs Trio.

The loader's tasks are system tasks, not a nursery's: a nursery would have to be left by the task
that entered it, would wrap that task's errors in a group, and would tie every caller's batch to
that task's cancellation.
"""

from __future__ import annotations

import contextlib
import types
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Coroutine, Generator
from contextvars import Context, copy_context
from threading import get_ident
from typing import Any

import trio

from dataloader.errors import DataLoaderError
from dataloader.keys import Key
from dataloader.runtime import (
    NOT_RUNNING,
    UNKNOWN,
    Cancellable,
    PromiseOwner,
    Result,
    Runtime,
    Task,
)
from dataloader.waiter import Waiter


class TrioPromise(Waiter):
    """One caller's result. It is given up when the last task that awaits it is cancelled."""

    __slots__ = ("_awaiting", "_done", "_error", "_event", "_value", "key", "owner")

    def __init__(self, owner: PromiseOwner | None) -> None:
        self.owner = owner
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
        self.owner, self._done = None, True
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


class _Running:
    def __init__(self) -> None:
        self._thread_id = get_ident()


class TrioRuntime(Runtime):
    """One `trio.run`."""

    __slots__ = ("_token", "_unstarted")

    needs_async_with = True
    quiet_turns = Runtime.quiet_turns + 1  # the order within a turn is random
    next_turn = staticmethod(trio.lowlevel.checkpoint)

    def __init__(self) -> None:
        self._token = trio.lowlevel.current_trio_token()
        self._unstarted: deque[tuple[_TrioTask, Coroutine[Any, Any, None], Context]] = deque()
        self.probe = _Running()
        self.loop = self.runnable = UNKNOWN
        self.now = trio.lowlevel.current_clock().current_time
        self.call_soon, self.call_later = self._call_soon, self._call_later
        trio.lowlevel.spawn_system_task(self._notice_the_end)

    def is_current(self) -> bool:
        return self.probe._thread_id == get_ident()

    def is_closed(self) -> bool:
        return self.probe is NOT_RUNNING

    async def within(self, seconds: float, work: Awaitable[Result]) -> Result:
        with trio.move_on_after(seconds):
            return await work
        raise TimeoutError

    def may_be_shutting_down(self, cancelled: Task) -> bool:
        return True  # nothing else cancels a system task

    def tasks(self) -> Collection[object]:
        return ()  # Trio keeps them

    def stop_with(self, error: KeyboardInterrupt | SystemExit) -> None:
        """The callers have it as a cause. Raised from a system task, it would crash Trio."""

    def call_from_thread(self, function: Callable[[], None]) -> None:
        self._token.run_sync_soon(function)

    def promise(self, owner: PromiseOwner | None) -> Any:
        return TrioPromise(owner)

    def finished(self, value: Any) -> Any:
        promise = TrioPromise(None)
        promise.resolve(None, value)
        return promise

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
            self.probe = NOT_RUNNING
