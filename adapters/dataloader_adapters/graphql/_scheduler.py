"""Runs an operation's steps as their values arrive, on asyncio or with no event loop."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextvars import Context
from types import CoroutineType, GeneratorType
from typing import Any

from graphql import FieldNode

from dataloader import Handle
from dataloader_adapters.graphql._discard import discard
from dataloader_adapters.graphql._no_loop import LooplessTask
from dataloader_adapters.graphql._response import Response
from dataloader_adapters.graphql._slots import Rows, Slots
from dataloader_adapters.graphql._wait import Then, Wait
from dataloader_adapters.scope._life import loop_is_running

# A callback on every future would cost more than the rest of a fast field. So a failure that
# makes the other rows pointless is looked for only in a wait that has lasted this many seconds.
PATIENCE = 0.02

_NEVER_AWAITABLE = frozenset({str, int, float, bool, type(None), list, tuple, dict})


class Scheduler:
    def __init__(
        self, response: Response, is_awaitable: Callable[[Any], bool], no_loop: bool
    ) -> None:
        self.no_loop = no_loop
        self._response = response
        self._is_awaitable = is_awaitable
        self._steps: deque[tuple[Context, Callable[..., None], tuple[Any, ...]]] = deque()
        self._waits: dict[Wait, asyncio.TimerHandle | None] = {}
        self._unstarted: list[Wait] = []
        self._tasks: dict[Wait, list[Any]] = {}
        self._unwanted: list[Any] = []
        self._prunings = 0
        self._wake: asyncio.Future[None] | None = None

    def awaitable(self, values: list[Any], kinds: set[type]) -> Rows:
        """The indices of the awaitables among `values`, whose types are `kinds`."""
        if kinds <= _NEVER_AWAITABLE:
            return ()
        suspects = {kind for kind in kinds if hasattr(kind, "__await__") or kind is GeneratorType}
        if not suspects:
            return ()
        is_awaitable = self._is_awaitable
        if any(issubclass(kind, Handle) for kind in suspects) and not loop_is_running():
            self.no_loop = True  # with no scope, `with loader:` shows only in its handles
            is_awaitable = _is_awaitable_or_handle(is_awaitable)
        if len(kinds) == 1 and GeneratorType not in kinds:
            return range(len(values)) if is_awaitable(values[0]) else ()
        return [i for i, each in enumerate(values) if type(each) in suspects and is_awaitable(each)]

    def wait(
        self,
        nodes: list[FieldNode],
        slots: Slots,
        rows: Rows,
        values: list[Any],
        pending: Rows,
        then: Then,
    ) -> None:
        wait = Wait(self, self._response, nodes, slots, rows, values, pending, then)
        self._waits[wait] = None
        self._unstarted.append(wait)

    def soon(self, context: Context, step: Callable[..., None], /, *arguments: Any) -> None:
        self._steps.append((context, step, arguments))
        if self._wake is not None and not self._wake.done():
            self._wake.set_result(None)

    def run_now(self, step: Callable[..., None], /, *arguments: Any) -> None:
        """Run a step and those that follow from it, up to their waits, ahead of any other."""
        others, self._steps = self._steps, deque()
        try:
            step(*arguments)
            self._drain()
        finally:
            self._steps = others

    def ended(self, wait: Wait, unwanted: list[Any]) -> None:
        if (timer := self._waits.pop(wait)) is not None:
            timer.cancel()
        if unwanted:
            self._unwanted += unwanted
        else:
            self._tasks.pop(wait, None)

    def run(self, turns: Iterator[bool]) -> Any:
        """The data, or a coroutine that gives it. Each turn starts when the last has finished."""
        loop = asyncio._get_running_loop()
        try:
            while not self._run_steps(turns):
                if self.no_loop:
                    self._run_without_loop(turns)
                elif not all(wait.is_pointless() for wait in self._waits):
                    return self._run_on_loop(turns)
                elif loop is None:  # as on the stock executor, the answer needs no `await`
                    self._give_up(cancel=False)
                else:
                    self._review_waits(asyncio.Future, _start_task)
        except BaseException:
            self._give_up(cancel=True)
            raise
        if loop is not None and self._unwanted:
            loop.call_soon(self._give_up, False)  # after each task's first step
        return self._response.result()

    def _run_steps(self, turns: Iterator[bool]) -> bool:
        """Do all that can be done without waiting. Returns whether that was everything."""
        while True:
            self._drain()
            if self._waits:
                return False
            if not next(turns, False):
                return True

    def _drain(self) -> None:
        steps = self._steps
        while steps:
            context, step, arguments = steps.popleft()
            context.run(step, *arguments)

    def _review_waits(self, futures: type, spawn: Callable[[Any, Context], Any]) -> list[Wait]:
        """Start the new waits and return them, and let the others skip the rows that have died."""
        started, self._unstarted = self._unstarted, []
        for wait in started:
            self._tasks[wait] = wait.start(futures, spawn)
        if self._prunings != self._response.prunings:
            self._prunings = self._response.prunings
            for wait in self._waits:
                wait.advance()
        return started

    async def _run_on_loop(self, turns: Iterator[bool]) -> dict[str, Any]:
        try:
            loop = asyncio.get_running_loop()
            while not self._run_steps(turns):
                for wait in self._review_waits(asyncio.Future, _start_task):
                    if wait.can_end_early:
                        self._waits[wait] = loop.call_later(PATIENCE, wait.listen_to_all)
                if not self._steps:
                    self._wake = loop.create_future()
                    await self._wake
            if self._unwanted:
                # Cancelled before its first step, a task would drop a coroutine that it wraps.
                await asyncio.sleep(0)
        except BaseException as error:
            if (running := self._give_up(cancel=True)) and not isinstance(error, GeneratorExit):
                await asyncio.wait(running)
            raise
        # Another loader may have given a future that is unwanted here to other operations too.
        if self._unwanted and (running := self._give_up(cancel=False)):
            await asyncio.wait(running)
        return self._response.result()

    def _run_without_loop(self, turns: Iterator[bool]) -> None:
        def spawn(awaitable: Any, context: Context) -> LooplessTask:
            return LooplessTask(_as_coroutine(awaitable), context, self.soon)

        while not self._run_steps(turns):
            self._review_waits(Handle, spawn)
            if not self._steps:
                # No resolver can run, so no batch can grow: send what the oldest wait needs.
                _send_for(next(iter(self._waits)))
        self._give_up(cancel=True)

    def _give_up(self, cancel: bool) -> list[Any]:
        """Drop what is unfinished, quietly. Returns the tasks that have yet to end."""
        running = [task for tasks in self._tasks.values() for task in tasks if not task.done()]
        if not cancel:
            for task in running:
                task.cancel()
        for wait, timer in self._waits.items():
            self._unwanted += wait.values
            if timer is not None:
                timer.cancel()
        discard(self._unwanted, cancel)
        self._waits, self._tasks, self._unstarted, self._unwanted = {}, {}, [], []
        return running


def _start_task(awaitable: Any, context: Context) -> asyncio.Task[Any]:
    return asyncio.get_running_loop().create_task(_as_coroutine(awaitable), context=context)


def _send_for(wait: Wait) -> None:
    handle, resume = wait.awaited, wait.advance
    if isinstance(handle, LooplessTask):
        handle, resume = handle.awaited, handle.resume
    try:
        handle.result()
    except Exception:
        if not handle.done():  # else its field will report it
            raise
    resume(handle)  # one that was settled outside `result()`, as by `prime`, has not called back


def _is_awaitable_or_handle(is_awaitable: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, Handle) or is_awaitable(value)


def _as_coroutine(awaitable: Any) -> Coroutine[Any, Any, Any]:
    return awaitable if type(awaitable) is CoroutineType else _awaiting(awaitable)


async def _awaiting(awaitable: Awaitable[Any]) -> Any:
    return await awaitable
