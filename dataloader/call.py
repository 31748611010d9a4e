"""One call of the user's callback, from taking a slot to settling every item of its batch."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any

from dataloader.cache import NOT_FOUND
from dataloader.emit import Emit, Emitter
from dataloader.errors import (
    ContractError,
    MultiplexUnsupported,
    NotFound,
    deliverable,
    logger,
    show,
)
from dataloader.keys import Key, item_of
from dataloader.nesting import current_call
from dataloader.runtime import SHUTDOWN_GRACE, Task
from dataloader.waiter import NOBODY

if TYPE_CHECKING:
    from dataloader.batch import Batch
    from dataloader.requests import Request


class Call:
    __slots__ = (
        "_check_due",
        "_emitter",
        "_interrupted",
        "batch",
        "dispatcher",
        "holds_slot",
        "task",
        "waits",
    )

    task: Task

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.dispatcher = batch.dispatcher
        self.holds_slot = True
        self._emitter: Emitter | None = None
        self._interrupted = self._check_due = False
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
        if not dispatcher.begin(self):
            self._exit()
            return
        current_call.set(self)
        keys = list(batch.waiters)
        emitter = self._emitter = Emitter(batch, keys)
        emit = emitter.build()
        options = dispatcher.options
        try:
            if batch.single and options.request_one is not None:
                await self._request_one(options.request_one, keys[0], emit)
            else:
                items = keys.copy() if options.key is None else [key.item for key in keys]
                result = await dispatcher.request_data(items, emit)
                if result is not None and emitter.emitted_nothing:
                    _refuse_returned_values(result, options.label)
        except GeneratorExit:  # collected with a closed loop: its state is no longer in use
            raise
        except BaseException as error:
            self._conclude(error)
            self._exit(cancelled=not isinstance(error, Exception))
            if isinstance(error, (KeyboardInterrupt, SystemExit)):
                raise
        else:
            self._conclude(None)
            self._exit()

    async def _request_one(self, request_one: Any, key: Key, emit: Emit[Any, Any]) -> None:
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

    def _conclude(self, error: BaseException | None) -> None:
        """Settle, or send again, whatever the callback left."""
        batch, dispatcher = self.batch, self.dispatcher
        if not self._stop_emits(interrupted=not (error is None or isinstance(error, Exception))):
            if isinstance(error, Exception):
                self._log(error)
            return
        if error is None:
            if batch.probe:
                dispatcher.multiplexing.on = True
            if batch.waiters:
                self._settle_missing()
        elif isinstance(error, MultiplexUnsupported) and dispatcher.fall_back(batch, error):
            return
        elif batch.waiters:
            dispatcher.fail(batch, list(batch.waiters), deliverable(error))
        elif isinstance(error, Exception):
            self._log(error)
        dispatcher.retire(batch)

    def _settle_missing(self) -> None:
        batch, dispatcher = self.batch, self.dispatcher
        on_missing = dispatcher.options.on_missing
        for key in list(batch.waiters):
            # `on_missing` is the user's code, and may take items out of the batch.
            if key not in batch.waiters:
                continue
            try:
                value = NOT_FOUND if on_missing is None else on_missing(item_of(key))
            except (Exception, asyncio.CancelledError) as error:
                if key in batch.waiters:
                    dispatcher.fail(batch, [key], deliverable(error))
            else:
                if key in batch.waiters:
                    dispatcher.flights.miss(batch, key, value)

    def _stop_emits(self, *, interrupted: bool) -> bool:
        """True if the call was still running."""
        emitter, self._emitter = self._emitter, None
        if emitter is None:
            return False
        emitter.end(interrupted=interrupted)
        self.batch.call = None
        return True

    def _log(self, error: Exception) -> None:
        label = self.dispatcher.options.label
        logger.error("the callback of %s raised, with no item left to fail", label, exc_info=error)

    def _never_ran(self, task: object) -> None:
        batch = self.batch
        batch.call = None
        self.dispatcher.fail(batch, list(batch.waiters), deliverable(asyncio.CancelledError()))
        self.dispatcher.retire(batch)
        self._exit(cancelled=True)

    def _exit(self, *, cancelled: bool = False) -> None:
        dispatcher = self.dispatcher
        for request in list(self.waits or ()):
            self.stop_waiting(request)
        self.holds_slot = False
        dispatcher.slots.release(self.batch)
        if cancelled and self.task.cancelling() and not self._interrupted:
            dispatcher.runtime.call_later(SHUTDOWN_GRACE, dispatcher.slots.fill)
        else:
            dispatcher.slots.fill()
        del self.task  # it holds the context, which holds this call
        dispatcher.call_ended(self)

    def interrupt(self) -> None:
        """Cancel the callback and drop what it emits from now on."""
        if self._stop_emits(interrupted=True):
            self._interrupted = True
            self.task.cancel()

    def check_abandoned_soon(self) -> None:
        """Look on the next turn, so that the emits of this one still land."""
        if not self._check_due:
            self._check_due = True
            self.dispatcher.runtime.call_soon(self._check_abandoned)

    def _check_abandoned(self) -> None:
        self._check_due = False
        waiters = self.batch.waiters
        if self.is_running and waiters and all(waiter is NOBODY for waiter in waiters.values()):
            self.interrupt()
            for key in list(waiters):
                self.dispatcher.flights.drop(self.batch, key)
            self.dispatcher.retire(self.batch)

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


def _refuse_returned_values(result: object, label: str) -> None:
    # An empty result, or `gather`'s list of `None`s, is what a callback that found nothing returns.
    if isinstance(result, (list, tuple, set, dict)) and all(value is None for value in result):
        return
    raise ContractError(
        f"the callback of {label} returned {show(result)} and emitted nothing: a return value is "
        "not used, so call emit(item, value), or emit.many(zip(items, values))"
    )
