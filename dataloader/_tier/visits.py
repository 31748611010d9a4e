"""The tasks that look batches up in the store. They hold no slot, and have a bound of their own."""

from asyncio import CancelledError
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Final

from dataloader._dispatch.dispatcher import Dispatcher
from dataloader._dispatch.job import STAGED, Job
from dataloader._runtime.grace import call_if_loop_goes_on
from dataloader._runtime.protocol import Task
from dataloader._runtime.runtime import Signal
from dataloader.errors import deliverable

# More would only queue at the store, and pass `store_timeout` there.
MAX_VISITS: Final = 16


class Visits:
    def __init__(self, dispatcher: Dispatcher, look_up: Callable[[Job], Awaitable[None]]) -> None:
        self._dispatcher, self._look_up = dispatcher, look_up
        self._foreground: OrderedDict[Job, None] = OrderedDict()
        self._background: OrderedDict[Job, None] = OrderedDict()
        self._tasks: dict[Job, Task] = {}
        self._visit_count = 0
        self._one_ended = Signal(dispatcher.runtime)

    def add(self, job: Job) -> None:
        (self._background if job.is_background else self._foreground)[job] = None
        self._start_some()

    def remove(self, job: Job) -> None:
        self._foreground.pop(job, None)
        self._background.pop(job, None)

    async def wait_for_all(self) -> None:
        while self._tasks:
            await self._one_ended.wait()

    def _start_some(self) -> None:
        dispatcher = self._dispatcher
        while (job := self._next()) is not None:
            task = self._tasks[job] = dispatcher.runtime.spawn(
                self._work(job), dispatcher.context.copy()
            )
            task.add_done_callback(partial(self._never_ran, job))

    def _next(self) -> Job | None:
        if len(self._tasks) >= MAX_VISITS or not (self._foreground or self._background):
            return None
        # Background work keeps one visit going, so that it cannot starve.
        is_starved = self._background and not any(job.is_background for job in self._tasks)
        queue = self._background if is_starved else self._foreground or self._background
        return queue.popitem(False)[0]

    async def _work(self, job: Job | None) -> None:
        """Go straight on to the next job, so that the store works while other answers are read."""
        while job is not None:
            number = self._visit_count = self._visit_count + 1
            try:
                if job.phase is STAGED:
                    self._dispatcher.begin_fetch(job)
                    await self._look_up(job)
            except GeneratorExit:  # collected with a closed loop: its state is no longer in use
                raise
            except BaseException as error:
                return self._fail(job, error)
            task = self._tasks.pop(job)
            self._dispatcher.pass_on(job)
            self._one_ended.send()
            # If no other visit began meanwhile, the store may never wait: give the loop a turn.
            job = None if self._visit_count == number else self._next()
            if job is not None:
                self._tasks[job] = task
        self._start_some()

    def _never_ran(self, job: Job, task: Task) -> None:
        if self._tasks.get(job) is task:
            self._fail(job, CancelledError())

    def _fail(self, job: Job, error: BaseException) -> None:
        del self._tasks[job]
        self._dispatcher.refuse(job, deliverable(error))
        self._one_ended.send()
        if isinstance(error, Exception):
            self._start_some()
        else:
            call_if_loop_goes_on(self._dispatcher.runtime, self._start_some)
