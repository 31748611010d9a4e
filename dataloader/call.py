"""One call of the user's callback, from taking a slot to settling every item of its batch."""

from __future__ import annotations

from asyncio import CancelledError
from typing import TYPE_CHECKING, Any

from dataloader import endings
from dataloader.emit import Emit, Emitter
from dataloader.errors import ContractError, NotFound, deliverable, show
from dataloader.keys import Key, item_of
from dataloader.nesting import current_call
from dataloader.observers import BatchEvent, Observation, Outcome
from dataloader.runtime import SHUTDOWN_GRACE, Cancellable, Task
from dataloader.waiter import NOBODY

if TYPE_CHECKING:
    from dataloader.batch import Batch
    from dataloader.requests import Request


class Call:
    __slots__ = (
        "_check_due",
        "_deadline",
        "_emitter",
        "_interrupted",
        "_observation",
        "batch",
        "dispatcher",
        "holds_slot",
        "in_thread",
        "task",
        "waits",
    )

    task: Task

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.dispatcher = batch.dispatcher
        self.holds_slot = True
        self.in_thread = self._interrupted = self._check_due = False
        self._emitter: Emitter | None = None
        self._deadline: Cancellable | None = None
        self._observation: Observation | None = None
        # The loads that the callback has made and that have not settled.
        self.waits: dict[Request, None] | None = None

    def spawn(self) -> None:
        self.task = self.dispatcher.runtime.spawn(self.run(), self.dispatcher.context.copy())
        # A task that is cancelled before its first step runs none of its code.
        self.task.add_done_callback(self._never_ran)

    @property
    def is_running(self) -> bool:
        """Whether the callback has been given its items, and may still settle them."""
        return self._emitter is not None

    async def run(self) -> None:
        self.task.remove_done_callback(self._never_ran)
        batch, dispatcher = self.batch, self.dispatcher
        if dispatcher.tier is not None and batch.claims is None:
            dispatcher.mark_begun(batch)
            try:
                await dispatcher.tier.look_up(batch)
            except GeneratorExit:
                raise
            except BaseException as error:
                self._end_unsent(error)
                return
        if not dispatcher.begin(batch):
            self._exit()
            return
        current_call.set(self)
        keys = list(batch.waiters)
        emitter = self._emitter = Emitter(batch, keys)
        emit = emitter.build()
        options = dispatcher.options
        if options.observers:
            start = BatchEvent(name=options.name, size=len(keys), attempt=batch.attempt)
            self._observation = Observation(options.observers, start, dispatcher.runtime.now)
        if options.timeout is not None:
            self._deadline = dispatcher.runtime.call_later(options.timeout, self._time_out)
        try:
            if batch.single and options.request_one is not None:
                await _request_one(options.request_one, keys[0], emit)
            else:
                items = keys.copy() if options.key is None else [key.item for key in keys]
                result = await dispatcher.request_data(items, emit)
                if result is not None and emitter.emitted_nothing:
                    _refuse_returned_values(result, options.label)
        except GeneratorExit:  # collected with a closed loop: its state is no longer in use
            raise
        except BaseException as error:
            self._end(error)
            if isinstance(error, (KeyboardInterrupt, SystemExit)):
                dispatcher.runtime.stop_with(error)
        else:
            self._end(None)

    # The callback ends.

    def _end(self, error: BaseException | None) -> None:
        cancelled = not (error is None or isinstance(error, Exception))
        if self._stop_emits(interrupted=cancelled):
            endings.conclude(self.batch, error)
        elif isinstance(error, Exception):
            endings.log_unreceived(self.batch, error)
        if self._observation is not None:
            outcome: Outcome = "ok" if error is None else "error"
            self._report("cancelled" if cancelled or self._interrupted else outcome, error)
        self._exit(cancelled=cancelled)

    def _never_ran(self, task: object) -> None:
        self._end_unsent(CancelledError())

    def _end_unsent(self, error: BaseException) -> None:
        batch = self.batch
        batch.call = None
        endings.fail(batch, list(batch.waiters), deliverable(error))
        self.dispatcher.retire(batch)
        self._exit(cancelled=not isinstance(error, Exception))

    def _exit(self, *, cancelled: bool = False) -> None:
        dispatcher, runtime = self.dispatcher, self.dispatcher.runtime
        if self._deadline is not None:
            self._deadline.cancel()
            self._deadline = None
        if self.holds_slot:
            self._release_slot()
            if cancelled and not self._interrupted and runtime.may_be_shutting_down(self.task):
                runtime.call_later(SHUTDOWN_GRACE, dispatcher.slots.fill)
            else:
                dispatcher.slots.fill()
        del self.task  # it holds the context, which holds this call
        del dispatcher.calls[self]
        dispatcher.task_ended()

    def _release_slot(self) -> None:
        if self.waits:
            for request in list(self.waits):
                self.stop_waiting(request)
        self.holds_slot = False
        self.dispatcher.slots.release(self.batch)

    def _stop_emits(self, *, interrupted: bool) -> bool:
        """True if the call was still running."""
        emitter, self._emitter = self._emitter, None
        if emitter is None:
            return False
        emitter.end(interrupted=interrupted)
        self.batch.call = None
        return True

    def _report(self, outcome: Outcome, error: BaseException | None) -> None:
        observation, self._observation = self._observation, None
        if observation is not None:
            observation.end(outcome, error)

    # The loader ends it.

    def interrupt(self) -> bool:
        """Cancel the callback and drop what it emits from now on. True if it was running."""
        was_running = self._stop_emits(interrupted=True)
        # One that has given up its slot has ignored a timeout, and is asked once more.
        if was_running or not self.holds_slot:
            self._interrupted = True
            # A thread cannot be interrupted, and its task stays so that closing can wait for it.
            if not self.in_thread:
                self.task.cancel()
        return was_running

    def _time_out(self) -> None:
        self._deadline = None
        options = self.dispatcher.options
        error = TimeoutError(f"the callback of {options.label} took over {options.timeout:g} s")
        was_running = self.interrupt()
        self._release_slot()  # now, as the callback may ignore its cancellation
        if was_running:
            endings.conclude(self.batch, error)
        self._report("timeout", error)
        self.dispatcher.slots.fill()

    def check_abandoned_soon(self) -> None:
        """Look on the next turn, so that the emits of this one still land."""
        if not self._check_due:
            self._check_due = True
            self.dispatcher.runtime.call_soon(self._check_abandoned)

    def _check_abandoned(self) -> None:
        self._check_due = False
        waiters = self.batch.waiters
        if self.in_thread or not self.is_running:
            return
        if waiters and all(waiter is NOBODY for waiter in waiters.values()):
            self.interrupt()
            for key in list(waiters):
                self.dispatcher.flights.drop(self.batch, key)
            self.dispatcher.retire(self.batch)

    # The callback waits for other loads.

    def start_waiting(self, request: Request) -> None:
        if self.waits is None:
            self.waits = {}
        if not self.waits:
            self.dispatcher.slots.lend()
        self.waits[request] = None
        request.caller = self

    def stop_waiting(self, request: Request) -> None:
        assert self.waits is not None
        request.caller = None
        del self.waits[request]
        if request.remaining:
            for _, batch in request.blockers():
                if batch.needed_by:
                    batch.needed_by.discard(request)
        if not self.waits:
            self.dispatcher.slots.reclaim()


async def _request_one(request_one: Any, key: Key, emit: Emit[Any, Any]) -> None:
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


def _refuse_returned_values(result: object, label: str) -> None:
    # An empty result, or `gather`'s list of `None`s, is what a callback that found nothing returns.
    if isinstance(result, (list, tuple, set, dict)) and all(value is None for value in result):
        return
    raise ContractError(
        f"the callback of {label} returned {show(result)} and emitted nothing: a return value is "
        "not used, so call emit(item, value), or emit.many(zip(items, values))"
    )
