"""When each request is due, in seconds from the end of the warm-up."""

import math
from collections.abc import Iterator

from ._checks import check_number
from ._workload import Request, Workload

_MOST_RATE = 10**9
_LATE_GROUPS = 1000


class Schedule:
    def __init__(
        self, workload: Workload, rate: float | None, duration: float | None, warmup: float
    ) -> None:
        check_number("warmup", warmup, zero=True)
        if rate is None or duration is None:
            raise TypeError("give a rate and a duration: only a timed trace has its own")
        check_number("rate", rate, most=_MOST_RATE)
        check_number("duration", duration)
        self.duration = duration
        self._rate = rate
        self._next = -math.floor(warmup * rate)
        self._end = _count_before(duration, rate)
        self._requests = workload._requests()

    def take(self) -> Request | None:
        if self._next >= self._end:
            return None
        _, items, invalidates = next(self._requests)
        self._next += 1
        return (self._next - 1) / self._rate, items, invalidates

    def skip_until(self, time: float) -> Iterator[tuple[float, int]]:
        """The times of the requests left before `time`, in groups, as there may be billions."""
        first, end = max(self._next, 0), min(self._end, _count_before(time, self._rate))
        step = max((end - first) // _LATE_GROUPS, 1)
        for index in range(first, end, step):
            yield index / self._rate, min(step, end - index)


def _count_before(time: float, rate: float) -> int:
    return math.ceil(time * rate * (1 - 1e-15))  # 0.07 * 100 is a little over 7
