"""The gate that refuses calls while a source is down. It never makes a job wait."""

import contextlib
import threading
import weakref
from dataclasses import dataclass, field

from dataloader._base.checks import check_count, check_finite_seconds
from dataloader._base.reports import BreakerState
from dataloader._dispatch.job import ENDED, Job
from dataloader._dispatch.nesting import current_call, reached_from
from dataloader._runtime.runtime import Runtime
from dataloader.errors import SourceDown


class SourceState:
    """What is known of one source. Loops and threads share one."""

    def __init__(self, failures: int, reset: float) -> None:
        self._limit, self._reset = failures, reset
        self._lock = threading.RLock()
        self._failures = 0
        self._last_failure: Exception | None = None
        self._open_until: float | None = None
        # The job that is testing the source. One that ends with no verdict makes way for the next.
        self._tester: tuple[Job, Runtime] | None = None
        self._circuits: weakref.WeakSet[Circuit] = weakref.WeakSet()

    def connect(self, circuit: "Circuit") -> None:
        with self._lock:
            self._circuits.add(circuit)

    def state(self, now: float) -> BreakerState:
        open_until = self._open_until
        return "closed" if open_until is None else "open" if now < open_until else "half_open"

    def lets_through(self, job: Job, runtime: Runtime) -> bool:
        with self._lock:
            state = self.state(runtime.shared_now())
            if state != "half_open":
                return state == "closed"
            tester = self._tester
            if tester is None or tester[0].phase is ENDED or tester[1].is_closed():
                tester = self._tester = job, runtime
            # The test could never pass if its own loads were refused.
            caller = current_call.get()
            is_callback = caller is not None and caller.job.call is caller
            asking = (job, caller.job) if caller and is_callback else (job,)
            return any(tester[0] in reached_from(each, forward=False) for each in asking)

    def refusal(self) -> SourceDown:
        error = SourceDown(
            f"the source is not being called, as {self._limit} calls in a row have failed: "
            f"one call tests it every {self._reset:g} s"
        )
        error.__cause__ = self._last_failure
        return error

    def is_tester(self, job: Job) -> bool:
        tester = self._tester
        return tester is not None and tester[0] is job

    def record(self, job: Job, failure: Exception | None, now: float) -> list["Circuit"]:
        """Returns the circuits to tell, if this opens the breaker."""
        with self._lock:
            if self._open_until is not None and not self.is_tester(job):
                return []  # it began before the breaker opened, so it is old news
            self._failures = 0 if failure is None else self._failures + 1
            is_open = self._failures >= self._limit
            # Only while it is needed, as its traceback keeps the loader alive.
            self._last_failure, self._tester = failure if is_open else None, None
            self._open_until = now + self._reset if is_open else None
            return list(self._circuits) if is_open else []


@dataclass(frozen=True, slots=True, eq=False)
class Breaker:
    """After `failures` failed calls in a row, fail at once with `SourceDown` for `reset` seconds.

    One call then tests the source. The loaders that are given one object share it, on any loop or
    thread.
    """

    failures: int = 5
    reset: float = 30
    _source: SourceState = field(init=False, repr=False)

    def __post_init__(self) -> None:
        check_count("Breaker's failures", self.failures)
        check_finite_seconds("Breaker's reset", self.reset)
        object.__setattr__(self, "_source", SourceState(self.failures, self.reset))


def state_of(breaker: Breaker) -> SourceState:
    return breaker._source


class Circuit:
    """One loader's side of a breaker: the jobs to fail if it opens."""

    def __init__(self, breaker: Breaker, runtime: Runtime) -> None:
        self._source, self._runtime = state_of(breaker), runtime
        self._waiting: dict[Job, None] = {}
        self._source.connect(self)

    def is_open(self) -> bool:
        return self._source.state(self._runtime.shared_now()) == "open"

    def refusal(self, job: Job) -> SourceDown | None:
        return None if self._source.lets_through(job, self._runtime) else self._source.refusal()

    def note_waiting(self, job: Job) -> None:
        self._waiting[job] = None

    def note_gone(self, job: Job) -> None:
        self._waiting.pop(job, None)

    def record(self, job: Job, failure: Exception | None) -> None:
        for circuit in self._source.record(job, failure, self._runtime.shared_now()):
            if circuit._runtime.is_current():
                circuit._refuse_waiting()
            elif circuit._waiting:
                with contextlib.suppress(RuntimeError):  # its loop has closed
                    circuit._runtime.call_from_thread(circuit._refuse_waiting)

    def record_refused_batch(self, job: Job) -> None:
        """The source refused this batch, which is no failure. As a test, it has passed."""
        if self._source.is_tester(job):
            self.record(job, None)

    def _refuse_waiting(self) -> None:
        for job in list(self._waiting):
            if job in self._waiting and (refusal := self.refusal(job)) is not None:
                job.owner.refuse(job, refusal)
