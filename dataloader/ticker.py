"""The task that counts turns of the loop while partial batches fill.

It is a task, not a chain of callbacks, so that a loop that shuts down cancels it rather than being
handed a new call on its way out. When nothing else runs it also becomes the first call, which
saves a short-lived loader a task and a turn.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from dataloader.runtime import SHUTDOWN_GRACE, Task

if TYPE_CHECKING:
    from dataloader.dispatcher import Dispatcher


def start_ticking(dispatcher: Dispatcher) -> None:
    if dispatcher.ticker is None and not dispatcher.closed:
        on_cancel = partial(_try_again_later, dispatcher)
        work = _tick(dispatcher, on_cancel)
        dispatcher.ticker = dispatcher.runtime.spawn(work, dispatcher.context.copy())
        dispatcher.ticker.add_done_callback(on_cancel)


async def _tick(dispatcher: Dispatcher, on_cancel: partial[None]) -> None:
    planner, runtime = dispatcher.planner, dispatcher.runtime
    # When nothing else is ready to run, no caller is on its way, and more turns would be wasted.
    ready = planner.turn(runtime.quiet_turns if runtime.runnable else 0)
    while planner.held:
        for batch in ready:
            dispatcher.submit(batch)
        await runtime.next_turn()
        ready = planner.turn(runtime.quiet_turns if runtime.runnable else 0)
    task, dispatcher.ticker = dispatcher.ticker, None
    assert task is not None
    task.remove_done_callback(on_cancel)
    own_call = None
    for batch in ready:
        if own_call is None and dispatcher.multiplexing.on and dispatcher.slots.take_if_idle():
            own_call = dispatcher.new_call(batch)
            own_call.task = task
        else:
            dispatcher.submit(batch)
    del ready, task
    if own_call is not None:
        await own_call.run()
    else:
        dispatcher.task_ended()


def _try_again_later(dispatcher: Dispatcher, cancelled: Task) -> None:
    dispatcher.ticker = None
    dispatcher.runtime.call_later(SHUTDOWN_GRACE, start_ticking, dispatcher)
    dispatcher.task_ended()
