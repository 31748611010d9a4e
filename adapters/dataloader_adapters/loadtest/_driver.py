"""The open loop: requests go out when they are due, whatever became of the earlier ones."""

import asyncio
import math
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from inspect import isawaitable
from time import perf_counter, thread_time
from typing import Any

import psutil

from ._checks import check_count, check_number
from ._recorder import Durations, LoaderCounts, Recorder
from ._replay import Replay
from ._report import DROPPED, UNANSWERED, UNSENT, Driver, Report
from ._schedule import Schedule, schedule_for
from ._target import check_loader
from ._workload import Request, Workload

Progress = Callable[[float, int, int], object]

_TICK = 0.1
_LAG_LIMIT = 0.01
# While catching up, the loop gets a turn this often, or no answer could arrive.
_LONGEST_BURST = 0.005
_CANCELLATION_WAIT = 1
# Without it, whatever a healthy loader was fetching at a stop would count as an error.
_GRACE_AFTER_STOP = 0.5


async def run(
    loader: Any,
    workload: Workload | Replay,
    *,
    rate: float | None = None,
    duration: float | None = None,
    warmup: float = 0,
    grace: float = 5,
    max_in_flight: int = 100_000,
    stop: asyncio.Event | None = None,
    progress: Progress | None = None,
) -> Report:
    """Send `rate` requests a second to `loader.load_many` for `duration` seconds, on asyncio.

    A `Replay` of a trace needs neither number: without `rate`, it keeps its own times.
    `warmup` seconds of the same load come first and are not measured. Afterwards, answers get
    `grace` seconds to arrive. A request that finds `max_in_flight` others waiting is dropped.
    Setting `stop` ends the sending at once and cuts `grace` to half a second; there is still a
    report. `progress(seconds, requests, errors)` is called about ten times a second.

    Cancelling this cancels the requests that are waiting and gives no report. The loader stays
    open in any case.
    """
    check_loader(loader, invalidates=workload.invalidations > 0)
    check_number("grace", grace, zero=True)
    check_count("max_in_flight", max_in_flight)
    schedule = schedule_for(workload, rate, duration, warmup)
    driver = _Driver(loader, schedule, warmup, max_in_flight, stop or asyncio.Event(), progress)
    try:
        await driver.send_all(schedule.duration + grace)
        await driver.wait_for_answers(schedule.duration + grace, min(grace, _GRACE_AFTER_STOP))
        return driver.finish(rate)
    finally:
        await driver.cancel_waiting()


class _Driver:
    def __init__(
        self,
        loader: Any,
        schedule: Schedule,
        warmup: float,
        max_in_flight: int,
        stop: asyncio.Event,
        progress: Progress | None,
    ) -> None:
        self._loader = loader
        self._schedule = schedule
        self._max_in_flight = max_in_flight
        self._stop = stop
        self._stopped_at = math.inf
        self._progress = progress
        self._recorder = Recorder(schedule.duration)
        self._lags = Durations(2)
        self._waiting: OrderedDict[asyncio.Future[Any], float] = OrderedDict()
        self._overdue: Request | None = None
        self._counts: LoaderCounts | None = None
        self._items = self._invalidations = self._peak_memory = 0
        self._process = psutil.Process()
        self._own_time, self._cpu_start = 0.0, thread_time()
        self._next_tick = -warmup
        self._clock = asyncio.get_running_loop().time
        self._zero = self._clock() + warmup

    def _now(self) -> float:
        return self._clock() - self._zero

    def _goes_on(self, after_stop: float = 0) -> bool:
        if (now := self._now()) >= self._next_tick:
            self._next_tick = now + _TICK
            self._sample_memory()
            if self._progress is not None:
                recorder = self._recorder
                self._progress(max(now, 0), len(recorder.latencies), recorder.errors.total())
        if self._stop.is_set():
            self._stopped_at = min(self._stopped_at, now)
        return now < self._stopped_at + after_stop - 1e-9

    def _sample_memory(self) -> None:
        self._peak_memory = max(self._peak_memory, self._process.memory_info().rss)

    async def send_all(self, deadline: float) -> None:
        request = self._schedule.take()
        deadline = max(deadline, self._schedule.duration + _TICK)  # a timer is never quite on time
        while request is not None and self._goes_on() and self._now() < deadline:
            began = perf_counter()
            while request is not None and request[0] <= (now := self._now()) + 1e-9:
                self._send(request, now)
                request = self._schedule.take()
                if perf_counter() - began > _LONGEST_BURST:
                    break
            self._own_time += perf_counter() - began
            await asyncio.sleep(0 if request is None else min(request[0] - self._now(), _TICK))
        self._overdue = request

    def _send(self, request: Request, now: float) -> None:
        due, items, invalidates = request
        if due >= 0:
            if self._counts is None:
                self._counts = LoaderCounts(self._loader)
                self._own_time, self._cpu_start = 0.0, thread_time()
            self._lags.add(now - due)
        if len(self._waiting) >= self._max_in_flight:
            # It would have queued behind the oldest, so it is charged that one's wait.
            self._recorder.record(due, now - next(iter(self._waiting.values())), DROPPED)
            return
        if due >= 0:
            self._invalidations += invalidates
            self._items += 0 if invalidates else len(items)
        began = perf_counter()
        try:
            answer = self._invalidate(items) if invalidates else self._loader.load_many(items)
            future = asyncio.ensure_future(answer)
        except Exception as error:
            self._recorder.record(due, self._now() - due, error)
            return
        finally:
            self._own_time -= perf_counter() - began
        if future.done():
            self._recorder.record(due, self._now() - due, _error_of(future))
        elif future in self._waiting:  # a loader may give two callers one future
            self._watch(asyncio.ensure_future(_wait_for(future)), due)
        else:
            self._watch(future, due)

    async def _invalidate(self, items: list[Any]) -> None:
        if hasattr(self._loader, "invalidate"):
            if isawaitable(done := self._loader.invalidate(items)):
                await done
        else:
            for item in items:
                with suppress(KeyError):  # some loaders refuse to clear what they do not hold
                    self._loader.clear(item)

    def _watch(self, future: asyncio.Future[Any], due: float) -> None:
        self._waiting[future] = due
        future.add_done_callback(self._answered)

    def _answered(self, future: asyncio.Future[Any]) -> None:
        began = perf_counter()
        error = _error_of(future)
        if (due := self._waiting.pop(future, None)) is not None:
            self._recorder.record(due, self._now() - due, error)
        self._own_time += perf_counter() - began

    async def wait_for_answers(self, deadline: float, after_stop: float) -> None:
        while (
            self._waiting and self._goes_on(after_stop) and (left := deadline - self._now()) > 1e-9
        ):
            await asyncio.sleep(min(left, _TICK / 10))

    def finish(self, rate: float | None) -> Report:
        now, recorder, interrupted = self._now(), self._recorder, self._stop.is_set()
        cpu = thread_time() - self._cpu_start
        self._sample_memory()
        for future, due in self._waiting.items():
            recorder.record(due, now - due, _error_of(future) if future.done() else UNANSWERED)
        # What had only just fallen due when the run was stopped is no failure.
        ended = min(now, self._stopped_at)
        late = ended - _LAG_LIMIT if interrupted else now
        if self._overdue is not None and self._overdue[0] < late:
            for due, count in [(self._overdue[0], 1), *self._schedule.skip_until(late)]:
                recorder.record(due, now - due, UNSENT, count)
                if due >= 0:
                    self._lags.add(now - due, count)

        duration = self._schedule.duration
        duration = min(max(ended, 0), duration) if interrupted else duration
        elapsed = max(now, duration, 1e-6)
        requests, errors = len(recorder.latencies), recorder.errors.total()
        [lag] = self._lags.at([99])
        counted = (self._counts or LoaderCounts(self._loader)).finish()
        return Report(
            rate=requests / (duration or elapsed) if rate is None else rate,
            duration=duration,
            interrupted=interrupted,
            requests=requests,
            invalidations=self._invalidations,
            items=self._items,
            errors=errors,
            errors_by_type=dict(recorder.errors.most_common()),
            error_samples=recorder.error_samples,
            error_rate=errors / requests if requests else 0.0,
            throughput=(requests - errors) / elapsed,
            latency=recorder.latency(),
            driver=Driver(
                fell_behind=lag > _LAG_LIMIT or UNSENT in recorder.errors,
                lag_p99=lag,
                cpu=min(cpu / elapsed, 1),
                own_cpu=min(max(self._own_time, 0), cpu, elapsed) / elapsed,
            ),
            **counted._asdict(),
            peak_memory=self._peak_memory,
            percentiles=recorder.percentiles(),
            timeline=recorder.timeline(),
        )

    async def cancel_waiting(self) -> None:
        waiting = list(self._waiting)
        self._waiting.clear()
        for future in waiting:
            future.cancel()
        if waiting:
            await asyncio.wait(waiting, timeout=_CANCELLATION_WAIT)


def _error_of(future: asyncio.Future[Any]) -> BaseException | None:
    return asyncio.CancelledError() if future.cancelled() else future.exception()


async def _wait_for(future: asyncio.Future[Any]) -> None:
    await future
