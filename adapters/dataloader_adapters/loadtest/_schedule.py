"""When each request is due, in seconds from the end of the warm-up."""

import math
from collections.abc import Iterator
from itertools import takewhile
from typing import Protocol

from ._checks import check_number
from ._replay import Replay
from ._workload import Request, Workload

_MOST_RATE = 10**9
_LATE_GROUPS = 1000


class Schedule(Protocol):
    duration: float

    def take(self) -> Request | None:
        """The next request, or `None` after the last."""

    def skip_until(self, time: float) -> Iterator[tuple[float, int]]:
        """The times of the requests left before `time`, each with how many it stands for."""


def schedule_for(
    workload: Workload | Replay, rate: float | None, duration: float | None, warmup: float
) -> Schedule:
    check_number("warmup", warmup, zero=True)
    if duration is not None:
        check_number("duration", duration)
    if rate is None and isinstance(workload, Replay) and workload.duration is not None:
        if warmup > workload.duration:
            raise ValueError(f"the warmup is longer than the trace's {workload.duration:g} s")
        left = workload.duration - warmup
        return _Traced(workload._trace(), min(left, duration or left), warmup)
    if rate is None or duration is None:
        raise TypeError("give a rate and a duration: only a timed trace has its own")
    return _Steady(workload._requests(), rate, duration, warmup)


class _Traced:
    def __init__(self, requests: Iterator[Request], duration: float, warmup: float) -> None:
        self.duration = duration
        shifted = ((time - warmup, items, invalidates) for time, items, invalidates in requests)
        self._requests = takewhile(lambda request: request[0] <= duration, shifted)

    def take(self) -> Request | None:
        return next(self._requests, None)

    def skip_until(self, time: float) -> Iterator[tuple[float, int]]:
        while (request := self.take()) is not None and request[0] < time:
            yield request[0], 1


class _Steady:
    def __init__(
        self, requests: Iterator[Request], rate: float, duration: float, warmup: float
    ) -> None:
        check_number("rate", rate, most=_MOST_RATE)
        self.duration = duration
        self._rate = rate
        self._next = -math.floor(warmup * rate)
        self._end = _count_before(duration, rate)
        self._requests = requests

    def take(self) -> Request | None:
        if self._next >= self._end:
            return None
        _, items, invalidates = next(self._requests)
        self._next += 1
        return (self._next - 1) / self._rate, items, invalidates

    def skip_until(self, time: float) -> Iterator[tuple[float, int]]:
        # In groups, as there may be billions.
        first, end = max(self._next, 0), min(self._end, _count_before(time, self._rate))
        step = max((end - first) // _LATE_GROUPS, 1)
        for index in range(first, end, step):
            yield index / self._rate, min(step, end - index)


def _count_before(time: float, rate: float) -> int:
    return math.ceil(time * rate * (1 - 1e-15))  # 0.07 * 100 is a little over 7
