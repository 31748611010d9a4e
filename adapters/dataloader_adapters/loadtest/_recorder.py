"""Measurements, in memory that does not depend on the number of requests."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from hdrh.histogram import HdrHistogram  # type: ignore[import-untyped]

from dataloader import BatchEvent, Stats

from .._text import shorten
from ._report import EXPLANATIONS, Interval, Latency, Savings

_MICROSECONDS = 1_000_000
_LONGEST = 365 * 24 * 3600 * _MICROSECONDS
_INTERVALS = 60
_SHORTEST_INTERVAL = 0.1
_MOST_ERROR_TYPES = 100
_LONGEST_SAMPLE = 200
# A database's error may quote its URL, and reports are passed around.
_URL_SECRETS = re.compile(r"://(?:\S*@)?([^\s?]*)\S*")
# Even steps on an axis of nines, from the minimum to 99.999%.
_CURVE = [100 - 100 * 10 ** (-step / 10) for step in range(51)]


class Durations:
    def __init__(self, digits: int) -> None:
        self._histogram = HdrHistogram(1, _LONGEST, digits)

    def __len__(self) -> int:
        return int(self._histogram.total_count)

    def add(self, seconds: float, count: int = 1) -> None:
        value = int(seconds * _MICROSECONDS + 0.5)
        # The library drops a value that is out of its range.
        if not self._histogram.record_value(value, count):
            self._histogram.record_value(0 if value < 0 else _LONGEST, count)

    def at(self, percentiles: Sequence[float]) -> list[float]:
        if not self:
            return [0.0] * len(percentiles)
        values = self._histogram.get_percentile_to_value_dict(percentiles)
        # The library gives the top of a bucket, which may be above anything that was seen.
        return [min(values[p], self._histogram.max_value) / _MICROSECONDS for p in percentiles]


class Recorder:
    """The ends of requests. Times are seconds since the warm-up, which is not recorded."""

    def __init__(self, duration: float) -> None:
        self.latencies = Durations(3)
        self.errors: Counter[str] = Counter()
        self.error_samples: dict[str, str] = {}
        self.interval = max(duration / _INTERVALS, _SHORTEST_INTERVAL)
        # Made now, so that memory is flat from the start.
        self._intervals = [Durations(2) for _ in range(int(duration / self.interval) + 1)]
        self._errors_by_interval: Counter[int] = Counter()

    def record(
        self, due: float, latency: float, error: BaseException | str | None, count: int = 1
    ) -> None:
        """An `error` that is a string is one of the load test's own."""
        if due < 0:
            return
        index = int(due / self.interval)
        self.latencies.add(latency, count)
        self._intervals[index].add(latency, count)
        if error is not None:
            kind = error if isinstance(error, str) else type(error).__name__
            if kind not in self.errors and len(self.errors) >= _MOST_ERROR_TYPES:
                kind = kind if kind in EXPLANATIONS else "(other)"
            if kind not in self.errors:
                self.error_samples[kind] = EXPLANATIONS.get(kind) or _sample(error)
            self.errors[kind] += count
            self._errors_by_interval[index] += count

    def latency(self) -> Latency:
        return Latency(*self.latencies.at([50, 90, 99, 99.9, 100]))

    def percentiles(self) -> list[tuple[float, float]]:
        # Beyond the slowest request there is nothing to know.
        known = [p for p in _CURVE if (100 - p) * len(self.latencies) >= 99.99]
        return list(zip(known, self.latencies.at(known), strict=True))

    def timeline(self) -> list[Interval]:
        errors = self._errors_by_interval
        return [
            Interval(index * self.interval, len(seen), errors[index], *seen.at([50, 99, 100]))
            for index, seen in enumerate(self._intervals)
            if seen
        ]


def _sample(error: object) -> str:
    try:
        message = str(error)
    except Exception:  # it is someone else's __str__
        return ""
    return shorten(_URL_SECRETS.sub(r"://\1", message), _LONGEST_SAMPLE)


class Counted(NamedTuple):
    hit_ratio: float | None = None
    calls: int | None = None
    calls_saved: int | None = None
    calls_saved_by: Savings | None = None
    batch_sizes: dict[int, int] | None = None


class LoaderCounts:
    """What a loader of this project counts from now on. Other loaders give `None`."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader
        self._before = self._stats()
        self._sizes: Counter[int] | None = None
        if self._before is not None and hasattr(loader, "observe"):
            self._sizes = Counter()
            loader.observe(self._count_batch)

    def _stats(self) -> Stats | None:
        stats = self._loader.stats() if callable(getattr(self._loader, "stats", None)) else None
        return stats if isinstance(stats, Stats) else None

    def _count_batch(self, event: BatchEvent) -> None:
        if self._sizes is not None and event.outcome is None:
            self._sizes[event.size] += 1

    def finish(self) -> Counted:
        before, after, sizes = self._before, self._stats(), self._sizes
        self._sizes = self._loader = None  # an observer cannot be removed
        if before is None or after is None:
            return Counted()
        hits = after.hits - before.hits
        cached = hits + after.coalesced - before.coalesced
        asked = cached + after.misses - before.misses
        calls = after.batches - before.batches
        # Items that are still queued have not been saved a call.
        unsent = max(after.pending - before.pending, 0)
        saved = asked - calls - min(unsent, max(asked - calls, 0))
        by_size = None if sizes is None else dict(sorted(sizes.items()))
        savings = Savings(
            cache=cached,
            store=after.store_hits - before.store_hits,
            batching=after.items_fetched - before.items_fetched - calls,
        )
        return Counted(hits / asked if asked else 0.0, calls, saved, savings, by_size)
