"""A loader's work on one runtime. It alone moves a job from one phase to the next."""

from collections.abc import Callable, Hashable
from contextvars import Context
from sys import maxsize
from typing import Any

from dataloader._base.counters import Counters
from dataloader._base.keys import Key
from dataloader._base.settings import Settings
from dataloader._core.table import Table
from dataloader._core.waiters import NOBODY, REVALIDATION, Waiter
from dataloader._dispatch import nesting
from dataloader._dispatch.admission import Admission
from dataloader._dispatch.fallback import Multiplexing
from dataloader._dispatch.job import (
    ENDED,
    FILLING,
    QUEUED,
    REFUSED,
    RESTING,
    RETURNED,
    RUNNING,
    STAGED,
    STARTING,
    Job,
    Running,
)
from dataloader._dispatch.stage import Stage
from dataloader._dispatch.window import Window, lane_of
from dataloader._runtime.protocol import Promise
from dataloader._runtime.runtime import Runtime, Signal
from dataloader.errors import LoaderClosed, logger


class Dispatcher:
    def __init__(
        self,
        runtime: Runtime,
        request_data: Callable[..., Any],
        settings: Settings,
        context: Context,
        table: Table,
        counters: Counters,
        multiplexing: Multiplexing,
        launch: Callable[[Any, Job], Running],
    ) -> None:
        self.runtime, self.request_data, self.context = runtime, request_data, context
        self.table, self.counters, self.multiplexing = table, counters, multiplexing
        self.settings, self._launch = settings, launch
        # What every load reads, where the compiled core finds it in one step.
        self.max_pending = settings.max_pending if settings.max_pending < maxsize else maxsize
        self.groups_or_weighs = settings.group_by is not None or settings.weight is not None
        # For how long an expired value is served. With no loop, nothing could refetch it meanwhile.
        self.grace = settings.stale_while_revalidate if runtime.has_loop else 0
        self.window = Window(settings.max_batch_size, settings.max_batch_weight)
        self.admission = Admission(settings, runtime, counters)
        self.stage: Stage | None = None
        self.calls: dict[Running, None] = {}
        self.ticker: object = None
        self.is_closed = False
        # By lane, a queued job that has been through the stage and has room for more that have.
        self._hosts: dict[Hashable, Job] = {}
        self._on_close: dict[Callable[[], None], None] = {}
        self._idle: Signal | None = None

    def configure(self, settings: Settings) -> None:
        """Only the observers and the label may change."""
        self.settings = settings

    def set_stage(self, stage: Stage) -> None:
        self.stage = stage

    def set_ticker(self, ticker: object) -> None:
        self.ticker = ticker

    # On the way to the source

    def release(self, job: Job, reason: str) -> None:
        """The job has waited enough for more items."""
        if job.phase is FILLING:
            self.window.let_go(job)
            job.note_reason(reason)
            self.submit(job)

    def submit(self, job: Job, is_returning: bool = False) -> None:
        if job.phase is ENDED:  # an heir whose callers left as its siblings were sent on
            return
        if self.stage is not None and not job.is_staged:
            job.advance(STAGED)
            self.stage.take(job)
        elif self._needs_singles(job):
            self.send_singly(job)
        else:
            refusal = self.admission.refusal(job)
            if refusal is None:
                job.advance(QUEUED)
                self.admission.submit(job, is_returning)
            else:  # not now, in the middle of whatever change made the job ready
                self.window.seal(job)
                job.advance(REFUSED)
                self.runtime.call_soon(self.refuse, job, refusal)

    def resubmit(self, job: Job) -> None:
        """Ahead of the jobs that have not been sent yet."""
        self.submit(job, True)

    def _needs_singles(self, job: Job) -> bool:
        if self.multiplexing.on or job.is_single:
            return False
        may_probe = len(job.waiters) > 1  # one item proves nothing
        job.go_as_probe(
            may_probe and (job.is_probe or self.multiplexing.claim_probe(self.runtime.shared_now()))
        )
        return not job.is_probe

    def begin_fetch(self, job: Job) -> None:
        """Something is about to be read for the job, so it takes no more new items."""
        self.window.seal(job)
        self.table.begin(job)

    def pass_on(self, job: Job) -> None:
        """The stage has done what it can. The misses top up those that are waiting already."""
        if job.phase is not STAGED:
            return
        job.note_staged(True)
        host = self._hosts.get(lane_of(job.group, job.is_background))
        heirs = {} if host is None else self._top_up(host, job)
        if job.waiters:
            self.submit(job)
            self._host_if_queued(job)
        else:
            self.retire(job, heirs)

    def _top_up(self, host: Job, job: Job) -> dict[Key, Job]:
        heirs = {}
        for key in list(job.waiters):
            weight = 1 if job.weights is None else job.weights[key]
            if (
                self.window.room(host)
                and self.window.fits(host, weight)
                and key not in host.waiters
            ):
                self.move(key, job, host)
                heirs[key] = host
        if heirs and job.links is not None:
            nesting.hand_over(job, heirs)
            self.hurry(host)
        return heirs

    def _host_if_queued(self, job: Job) -> None:
        if job.phase is QUEUED:
            self._hosts[lane_of(job.group, job.is_background)] = job

    def start(self, job: Job) -> None:
        """Admission's word: the job has its slot."""
        self._stop_hosting(job)
        job.advance(STARTING)
        if self.admission.pace is not None:
            self.window.seal(job)  # it was admitted at this weight
            self.admission.note_start(job)
        call = self._launch(self, job)
        job.set_call(call)
        self.calls[call] = None

    def begin_call(self, job: Job) -> bool:
        """A call's first step. False if there is nothing to send after all."""
        if job.phase is not STARTING:
            return False
        if self._needs_singles(job):
            self.send_singly(job)
            return False
        if not self.admission.confirm(job):
            self.resubmit(job)
            return False
        self.begin_fetch(job)
        job.advance(RUNNING)
        self.counters.batches += 1
        self.counters.retries += job.is_retry
        self.counters.items_fetched += len(job.waiters)
        return True

    def end_call(self, job: Job) -> None:
        job.advance(RETURNED)

    def hurry(self, job: Job) -> None:
        """A callback waits for the job, which may therefore use a lent slot."""
        if job.phase is QUEUED:
            self.admission.hurry(job)

    def promote(self, job: Job) -> None:
        """A background job that cannot be taken apart has got a foreground caller."""
        self.window.seal(job)
        self._stop_hosting(job)
        job.promote()
        if job.phase is QUEUED:
            self.admission.withdraw(job, True)
            self.admission.submit(job, False)

    # Going again

    def rest(self, job: Job, delay: float) -> None:
        """It still counts as begun, so a `clear` meanwhile voids it."""
        circuit = self.admission.circuit
        if circuit is not None and (job.is_staged or self.stage is None):
            if circuit.is_open():
                self.submit(job)  # to be refused now, and not after the wait
                return
            circuit.note_waiting(job)
        if job.phase is not RESTING:
            job.advance(RESTING)
        job.set_timer(self.runtime.call_later(delay, self._wake, job))

    def _wake(self, job: Job) -> None:
        """For timers: Cython cannot pass a C method as a value."""
        self.submit(job)

    def divide(self, job: Job, parts: list[list[Key]], reason: str) -> list[Job]:
        """Move each part to an heir, which the caller sends on. The job ends if nothing is left."""
        heirs: dict[Key, Job] = {}
        for part in parts:
            heir = job.heir(reason)
            for key in part:
                self.move(key, job, heir)
                heirs[key] = heir
        if job.links is not None:
            nesting.hand_over(job, heirs)
        if not job.waiters:
            self.retire(job, heirs)
        return list(dict.fromkeys(heirs.values()))

    def move(self, key: Key, source: Job, target: Job) -> None:
        if source.weights is not None:
            target.add_weight(key, source.weights[key])
        self.table.move(key, source, target)

    def send_singly(self, job: Job) -> None:
        """Give each item that is still wanted a job of its own."""
        for key in job.unwanted():
            self.table.drop(job, key)
        for single in self.divide(job, [[key] for key in job.waiters], "fallback"):
            single.go_singly()
            self.submit(single)

    # Ending

    def fail(self, job: Job, keys: list[Key], error: Exception) -> None:
        is_hidden = False
        for key in keys:
            waiter = job.waiters.get(key)
            if waiter is not None:
                self.counters.errors += 1
                is_hidden |= self.table.fail(job, key, error, self.settings.stale_if_error)
                is_hidden |= waiter is REVALIDATION
        if is_hidden:
            message = "%s could not fetch newer values, and keeps the old"
            logger.warning(message, self.settings.label, exc_info=error)

    def refuse(self, job: Job, error: Exception) -> None:
        """Fail what is left of a job that has no call running."""
        self.window.seal(job)
        self.fail(job, list(job.waiters), error)
        self.retire(job)

    def retire(self, job: Job, heirs: dict[Key, Job] | None = None) -> None:
        """The job has no item left: each has settled, or has moved to its heir."""
        phase = job.phase
        if phase is ENDED:
            return
        job.advance(ENDED)
        if phase is not RETURNED:
            self.window.seal(job)
            self.window.let_go(job)
            self._stop_hosting(job)
            self.admission.withdraw(job, phase is QUEUED)
            if phase is STAGED and self.stage is not None:
                self.stage.withdraw(job)
        if job.links is not None:
            nesting.stop_being_awaited(job)
        if job.followers is not None:
            job.tell_followers(heirs or {})
        self.table.shrink()

    def _stop_hosting(self, job: Job) -> None:
        if self._hosts and self._hosts.get(lane_of(job.group, job.is_background)) is job:
            del self._hosts[lane_of(job.group, job.is_background)]

    # Callers leave, or the loader closes.

    def abandon(self, promise: Promise) -> None:
        self.leave([promise.key], promise)

    def leave(self, keys: list[Key], waiter: Waiter) -> None:
        for key, job in self.table.awaited(keys, waiter):
            if not job.has(key, waiter) or not job.leave(key, waiter):
                continue
            if job.phase is not RUNNING:
                self.table.drop(job, key)
                if not job.waiters:
                    self.retire(job)
            elif self.settings.cancel_abandoned:
                job.call.check_abandoned_soon()

    def give_up(self, job: Job, error: Exception | None) -> None:
        """Take out every item, telling its callers `error`. No call of the job is running."""
        for key in list(job.waiters):
            waiter = self.table.drop(job, key) if key in job.waiters else NOBODY
            if error is not None:
                waiter.reject(key, error)
        self.retire(job)

    def close(self) -> None:
        if self.is_closed:
            return
        self.is_closed = True
        if self.calls or self.table.pending():
            error = LoaderClosed(f"{self.settings.label} was closed before this item arrived")
            jobs = self.table.batches() + [call.job for call in self.calls if call.interrupt()]
            for job in jobs:
                self.give_up(job, error)
        for listener in self.table.listeners:
            listener.closed()
        while self._on_close:
            self._on_close.popitem()[0]()

    def call_on_close(self, function: Callable[[], None], wanted: bool = True) -> None:
        """For a wait that is for no item, and so would not be ended with them."""
        if wanted:
            self._on_close[function] = None
        else:
            self._on_close.pop(function, None)

    def call_ended(self, call: Running | None) -> None:
        """One of the loader's tasks has ended: a call's, or with `None` the ticker's."""
        if call is not None:
            del self.calls[call]
        if self._idle is not None and not self.calls and self.ticker is None:
            self._idle.send()

    def has_work(self) -> bool:
        """Whether closing may have anything to wait for."""
        return bool(self.calls) or self.ticker is not None or self.stage is not None

    async def wait_closed(self) -> None:
        calls_ended = False
        try:
            # A callback that closes its own loader cannot wait for itself.
            if (self.calls or self.ticker) and nesting.current_call.get() not in self.calls:
                self._idle = self._idle or Signal(self.runtime)
                await self._idle.wait()
            calls_ended = True
        finally:
            if self.stage is not None:
                await self.stage.wait_closed(calls_ended)
