"""One call of the user's callback, from getting its slot to giving it back."""

import sys
from asyncio import CancelledError
from collections.abc import Awaitable
from typing import Any

from dataloader._base.keys import Key, item_of
from dataloader._base.reports import BatchEvent, Outcome
from dataloader._dispatch import nesting, outcome
from dataloader._dispatch.asgiref import leave_unusable_thread
from dataloader._dispatch.dispatcher import Dispatcher
from dataloader._dispatch.emit import Emitter
from dataloader._dispatch.job import STARTING, Job
from dataloader._dispatch.nesting import current_call
from dataloader._dispatch.observation import Observation
from dataloader._dispatch.threads import note_wrong_signature
from dataloader._dispatch.tracing import recorders
from dataloader._runtime.grace import call_if_loop_goes_on
from dataloader._runtime.protocol import Cancellable, Task
from dataloader.errors import ContractError, NotFound, deliverable, show


class Call:
    def __init__(self, dispatcher: Dispatcher, job: Job) -> None:
        self.dispatcher, self.job = dispatcher, job
        self.task: Task | None = None
        self.holds_slot = True
        self._in_thread = self._interrupted = self._check_due = False
        self._emitter: Emitter | None = None
        self._deadline: Cancellable | None = None
        self._observation: Observation | None = None
        # The loads that the callback is awaiting now.
        self._waits: dict[object, None] | None = None

    def set_task(self, task: Task) -> None:
        self.task = task

    def is_running(self) -> bool:
        """Whether the callback has been given its items, and may still settle them."""
        return self._emitter is not None

    def begin(self) -> bool:
        """The task's first step. False if there is nothing to send, and the call has ended."""
        dispatcher, job = self.dispatcher, self.job
        assert self.task is not None
        self.task.remove_done_callback(self.never_ran)
        if not dispatcher.begin_call(job):
            self._exit(False)
            return False
        current_call.set(self)
        self._emitter = Emitter(dispatcher, job)
        return True

    def invoke(self) -> Awaitable[Any]:
        dispatcher, job, emitter = self.dispatcher, self.job, self._emitter
        assert emitter is not None
        settings, runtime, keys = dispatcher.settings, dispatcher.runtime, emitter.sent
        items = keys.copy() if settings.key is None else [key.item for key in keys]
        if recorders:
            for recorder in recorders.copy():
                recorder(settings, items.copy(), job)
        if settings.observers:
            start = BatchEvent(
                name=settings.name, size=len(keys), attempt=job.attempt, weight=job.weight()
            )
            self._observation = Observation(settings.observers, start, runtime.now)
        if settings.timeout is not None:
            self._deadline = runtime.call_later(settings.timeout, self._time_out)
        if runtime.has_loop and "asgiref.sync" in sys.modules:
            leave_unusable_thread(sys.modules["asgiref.sync"], runtime.serves_threads)
        if job.is_single and settings.request_one is not None:
            return _request_one(settings.request_one, keys[0], emitter.build())
        return dispatcher.request_data(items, emitter.build())  # type: ignore[no-any-return]

    # The callback ends.

    def check_result(self, result: object) -> None:
        # An empty result, or `gather`'s list of `None`s, is what one that found nothing returns.
        is_empty = isinstance(result, (list, tuple, set, dict)) and all(v is None for v in result)
        if self._emitter is not None and self._emitter.has_emitted_nothing() and not is_empty:
            raise ContractError(
                f"the callback of {self.dispatcher.settings.label} returned {show(result)} and "
                "emitted nothing: a return value is not used, so call emit(item, value), or "
                "emit.many(zip(items, values))"
            )

    def fail(self, error: BaseException) -> None:
        runtime = self.dispatcher.runtime
        if type(error) is TypeError:
            note_wrong_signature(self.dispatcher.request_data, error)
        self.end(runtime.explain(error))
        if not isinstance(error, Exception):
            runtime.escalate(error)

    def end(self, error: BaseException | None) -> None:
        dispatcher, job = self.dispatcher, self.job
        cancelled = not (error is None or isinstance(error, Exception))
        emitter = self._stop_emits(cancelled)
        try:
            if emitter is None:
                if isinstance(error, Exception):
                    outcome.log_unreceived(dispatcher, error)
            elif error is None:
                outcome.conclude_return(dispatcher, job, len(emitter.sent), emitter.unprocessed)
            else:
                outcome.conclude_error(dispatcher, job, len(emitter.sent), error)
            if self._observation is not None:
                ending: Outcome = "ok" if error is None else "error"
                self._report("cancelled" if cancelled or self._interrupted else ending, error)
        finally:
            self._exit(cancelled)

    def never_ran(self, task: object) -> None:
        if self.job.phase is STARTING:
            self.dispatcher.refuse(self.job, deliverable(CancelledError()))
        self._exit(True)

    def _exit(self, cancelled: bool) -> None:
        runtime, slots = self.dispatcher.runtime, self.dispatcher.admission.slots
        if self._deadline is not None:
            self._deadline.cancel()
            self._deadline = None
        task, self.task = self.task, None  # it holds the context, which holds this call
        if self.holds_slot:
            self._release_slot()
            if cancelled and task and not self._interrupted and runtime.may_be_shutting_down(task):
                call_if_loop_goes_on(runtime, self._serve_slots)
            elif slots.lines:
                slots.serve()
        self.dispatcher.call_ended(self)

    def _release_slot(self) -> None:
        slots = self.dispatcher.admission.slots
        if self._waits:
            self._waits = None
            slots.reclaim()
        if self.job.links is not None:
            nesting.stop_awaiting(self.job)
        self.holds_slot = False
        slots.release(self.job)

    def _stop_emits(self, interrupted: bool) -> Emitter | None:
        """The emitter, if the call was still running."""
        if self._emitter is not None:
            self._emitter.end(interrupted)
        # Only now, as the last emits from a thread may run the user's code, which may end the call.
        emitter, self._emitter = self._emitter, None
        if emitter is not None:
            self.dispatcher.end_call(self.job)
        return emitter

    def _report(self, ending: Outcome, error: BaseException | None) -> None:
        observation, self._observation = self._observation, None
        if observation is not None:
            observation.end(ending, error)

    # The loader ends it.

    def interrupt(self) -> bool:
        """Cancel the callback and drop what it emits from now on. True if it was running."""
        was_running = self._stop_emits(True) is not None
        # One that has given up its slot has ignored a timeout, and is asked once more.
        if was_running or not self.holds_slot:
            self._interrupted = True
            # A thread cannot be interrupted, and its task stays so that closing can wait for it.
            if not self._in_thread and self.task is not None:
                self.task.cancel()
        return was_running

    def _time_out(self) -> None:
        self._deadline = None
        dispatcher, settings = self.dispatcher, self.dispatcher.settings
        error = TimeoutError(f"the callback of {settings.label} took over {settings.timeout:g} s")
        sent = 0 if self._emitter is None else len(self._emitter.sent)
        was_running = self.interrupt()
        self._release_slot()  # now, as the callback may ignore its cancellation
        if was_running:
            outcome.conclude_error(dispatcher, self.job, sent, error)
        self._report("timeout", error)
        self._serve_slots()

    def _serve_slots(self) -> None:
        self.dispatcher.admission.slots.serve()

    def check_abandoned_soon(self) -> None:
        """Look on the next turn, so that the emits of this one still land."""
        if not self._check_due:
            self._check_due = True
            self.dispatcher.runtime.call_soon(self._check_abandoned)

    def _check_abandoned(self) -> None:
        self._check_due = False
        if self.is_running() and not self._in_thread and self.job.is_abandoned():
            self.interrupt()
            self.dispatcher.give_up(self.job, None)

    # A plain callback

    def has_threads(self) -> bool:
        return self.dispatcher.runtime.has_loop

    def note_in_thread(self, in_thread: bool) -> None:
        self._in_thread = in_thread
        if not in_thread and self.dispatcher.settings.cancel_abandoned:
            self.check_abandoned_soon()  # only now can it be cancelled

    # The callback awaits other loads.

    def can_lend(self) -> bool:
        # A task that a callback started may outlive it, or carry its context to another loop.
        return self.holds_slot and self.dispatcher.runtime.is_current()

    def start_waiting(self, request: object) -> None:
        slots = self.dispatcher.admission.slots
        if not self._waits:
            self._waits = {}
            slots.lend()
        self._waits[request] = None
        slots.serve()

    def stop_waiting(self, request: object) -> None:
        if self._waits and request in self._waits:
            del self._waits[request]
            if not self._waits:
                self.dispatcher.admission.slots.reclaim()


async def _request_one(request_one: Any, key: Key, emit: Any) -> None:
    item = item_of(key)
    try:
        value = await request_one(item)
    except NotFound as error:
        # One about another item, from a nested load, says nothing of this one.
        identities = (item,) if item is key else (item, key[0])
        if error.item not in identities:
            raise
    else:
        emit(item, value)
