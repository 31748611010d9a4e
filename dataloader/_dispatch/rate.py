"""The gate for a rate limit, and for the waits that a source asks for."""

import math
import threading
from collections import deque
from dataclasses import dataclass, field
from typing import Final
from weakref import WeakValueDictionary

from dataloader._base.checks import check_amount, check_count, check_span
from dataloader._dispatch.gates import Gate
from dataloader._dispatch.job import Job
from dataloader._dispatch.nesting import is_needed
from dataloader._runtime.protocol import Cancellable
from dataloader._runtime.runtime import Runtime

# A shorter wait is a rounding error, and might not move the clock at all.
NO_TIME: Final = 1e-9


class Ledger:
    """The starts of the last span, and the end of any pause. Loops and threads share one."""

    def __init__(self, calls: float = math.inf, weight: float = math.inf, per: float = 0) -> None:
        self.max_weight, self._max_calls, self._per = weight, calls, per
        self._lock = threading.RLock()
        # When each start leaves the span, and its weight.
        self._starts: deque[tuple[float, float]] = deque()
        self._weight: float = 0
        self._paused_until = -math.inf
        self._paces: WeakValueDictionary[Runtime, Pace] = WeakValueDictionary()

    def pace_on(self, runtime: Runtime) -> "Pace":
        with self._lock:
            return self._paces.setdefault(runtime, Pace(self, runtime))

    def pause_until(self, time: float) -> None:
        with self._lock:
            self._paused_until = max(self._paused_until, time)

    def delay(self, now: float, calls: int, weight: float) -> float:
        """The seconds until that many more calls, of that total weight, may start."""
        with self._lock:
            starts = self._starts
            while starts and starts[0][0] - now <= NO_TIME:
                self._weight -= starts.popleft()[1]
            if not starts:
                self._weight = 0  # no rounding error is left
            calls, weight, until = calls + len(starts), weight + self._weight, now
            for leaves_at, its_weight in starts:
                if calls <= self._max_calls and weight <= self.max_weight:
                    break
                calls, weight, until = calls - 1, weight - its_weight, leaves_at
            if calls > self._max_calls or (calls > 1 and weight > self.max_weight):
                until = now + self._per  # some of them must first start, and leave the span
            delay = max(until, self._paused_until) - now
            return delay if delay > NO_TIME else 0

    def take(self, now: float, weight: float) -> bool:
        """Count a start, if it is allowed."""
        with self._lock:
            if self.delay(now, 1, weight):
                return False
            counted = weight if self.max_weight < math.inf else 0
            self._starts.append((now + self._per, counted))
            self._weight += counted
            return True


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Rate:
    """No span of `per` seconds holds more starts than `calls`, or more weight than `weight`.

    The loaders that are given one object share its limit, on any loop or thread.
    """

    calls: int | None = None
    weight: float | None = None
    per: float = 1
    _ledger: Ledger = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if self.calls is None and self.weight is None:
            raise ValueError("a Rate needs calls, weight or both")
        if self.calls is not None:
            check_count("Rate's calls", self.calls)
        if self.weight is not None:
            check_amount("Rate's weight", self.weight)
        check_span("Rate's per", self.per)
        ledger = Ledger(self.calls or math.inf, self.weight or math.inf, self.per)
        object.__setattr__(self, "_ledger", ledger)


def ledger_of(rate: Rate) -> Ledger:
    return rate._ledger


class Pace(Gate):
    """A ledger's gate on one runtime.

    A start is counted when the callback begins, a turn after it was admitted. While the timer is
    set for one job no other passes, so light batches cannot starve a heavy one.
    """

    def __init__(self, ledger: Ledger, runtime: Runtime) -> None:
        super().__init__()
        self.ledger, self._runtime = ledger, runtime
        self._starting: dict[Job, float] = {}
        self._starting_weight: float = 0
        self._timer: Cancellable | None = None
        self._is_due = False
        self._shut_for = self._shut_since = 0.0

    def time_shut(self) -> float:
        """For how long in all it has held some job back."""
        return self._shut_for + (self._runtime.now() - self._shut_since if self._timer else 0)

    def admits(self, job: Job) -> bool:
        if self._timer is None:
            calls, weight = 1, job.weight()
            # With no loop, those admitted before cannot begin while a callback waits for this one.
            if self._runtime.has_loop or not is_needed(job):
                calls, weight = calls + len(self._starting), weight + self._starting_weight
            delay = self.ledger.delay(self._runtime.shared_now(), calls, weight)
            if delay:
                self._set_timer(self._runtime.call_later(delay, self.serve))
        return self._timer is None

    def enter(self, job: Job) -> None:
        self._starting[job] = job.weight() if self.ledger.max_weight < math.inf else 0
        self._starting_weight += self._starting[job]

    def leave(self, job: Job) -> None:
        weight = self._starting.pop(job, 0)
        self._starting_weight = self._starting_weight - weight if self._starting else 0

    def confirm(self, job: Job) -> bool:
        """False if a pause, or another thread's call, has come since the job was admitted."""
        self.leave(job)
        return self.ledger.take(self._runtime.shared_now(), job.weight())

    def pause(self, seconds: float) -> None:
        self.ledger.pause_until(self._runtime.shared_now() + seconds)

    def serve(self) -> None:
        self._set_timer(None)
        Gate.serve(self)

    def serve_soon(self) -> None:
        """A job has gone, perhaps the one that the timer is for. More may go in this turn."""
        if self._timer is not None and not self.lines:
            self._set_timer(None)
        elif self._timer is not None and not self._is_due:
            self._is_due = True
            self._runtime.call_soon(self._serve_when_due)

    def _serve_when_due(self) -> None:
        self._is_due = False
        self.serve()

    def _set_timer(self, timer: Cancellable | None) -> None:
        self._shut_for, self._shut_since = self.time_shut(), self._runtime.now()
        if self._timer is not None:
            self._timer.cancel()
        self._timer = timer
