"""A loader's two kinds of task: one for each call, and a ticker while partial batches fill.

The ticker counts turns of the loop. It is a task, not a chain of callbacks, so that a loop that
shuts down cancels it rather than being handed a new call on its way out. If a job that it lets go
is admitted while nothing else runs, it becomes that call, which saves a short-lived loader a task
and a turn.
"""

from collections.abc import Awaitable
from typing import Any

from dataloader._dispatch.body import run
from dataloader._dispatch.call import Call
from dataloader._dispatch.dispatcher import Dispatcher
from dataloader._dispatch.job import Job
from dataloader._runtime.grace import call_if_loop_goes_on
from dataloader._runtime.protocol import Task


def launch(dispatcher: Dispatcher, job: Job) -> Call:
    call = Call(dispatcher, job)
    ticker: Any = dispatcher.ticker
    if ticker is None or dispatcher.admission.slots.running > 1 or not ticker.adopt(call):
        task = dispatcher.runtime.spawn(run(call, None), dispatcher.context.copy())
        task.add_done_callback(call.never_ran)
        call.set_task(task)
    return call


def start_ticking(dispatcher: Dispatcher) -> None:
    if dispatcher.ticker is None and not dispatcher.is_closed:
        dispatcher.set_ticker(Ticker(dispatcher))


class Ticker:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._is_free = False
        self.call: Call | None = None
        self._task: Task = dispatcher.runtime.spawn(run(None, self), dispatcher.context.copy())
        self._task.add_done_callback(self)

    def tick(self) -> bool:
        """Count a turn. False if it was the last."""
        dispatcher = self._dispatcher
        ready = dispatcher.window.turn(dispatcher.runtime.patience())
        self._is_free = not dispatcher.window.holds_any()
        for job in ready:
            dispatcher.release(job, "idle")
        if not self._is_free and self.call is None:
            return True
        self._task.remove_done_callback(self)
        dispatcher.set_ticker(None)
        if self.call is None:
            dispatcher.call_ended(None)
        return False

    def next_turn(self) -> Awaitable[object]:
        return self._dispatcher.runtime.next_turn()

    def adopt(self, call: Call) -> bool:
        if not self._is_free:
            return False
        self._is_free, self.call = False, call
        call.set_task(self._task)
        return True

    def __call__(self, cancelled: Task) -> None:
        """The task was cancelled from outside. If its loop goes on, so will the ticking."""
        dispatcher = self._dispatcher
        dispatcher.set_ticker(None)
        call_if_loop_goes_on(dispatcher.runtime, self._resume)
        dispatcher.call_ended(None)

    def _resume(self) -> None:
        start_ticking(self._dispatcher)
