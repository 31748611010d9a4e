"""Prometheus metrics for loaders. Those that share a name add up, however briefly each lives."""

from collections import deque
from collections.abc import Iterable
from operator import sub
from threading import Lock
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

from dataloader import BatchEvent, DataLoader, Stats

try:
    from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram, Metric
    from prometheus_client.registry import Collector
except ImportError as error:
    raise ImportError(
        f"{__name__} needs an extra: pip install 'dataloader-engine[prometheus]'"
    ) from error

__all__ = ["instrument"]

Loader = TypeVar("Loader", bound=DataLoader[Any, Any])

_SIZE_BUCKETS = [2**power for power in range(11)]
_DURATION_BUCKETS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30]
_BREAKER_STATES = ("closed", "open", "half_open")

_collectors: "WeakKeyDictionary[CollectorRegistry, _Collector]" = WeakKeyDictionary()
_registering = Lock()


def instrument(loader: Loader, *, registry: CollectorRegistry = REGISTRY) -> Loader:
    """Report the loader under its name, and return it. Repeating it changes nothing.

    There is nothing to undo: a loader that is dropped is freed, and its counts stay in the totals.
    """
    if not isinstance(loader, DataLoader):
        raise TypeError(f"instrument takes a DataLoader, not {type(loader).__name__}")
    if not isinstance(registry, CollectorRegistry):
        raise TypeError(f"registry must be a CollectorRegistry, not {type(registry).__name__}")
    with _registering:
        collector = _collectors.get(registry)
        if collector is None:
            collector = _Collector()
            registry.register(collector)
            _collectors[registry] = collector
    collector.add(loader)
    return loader


class _Counts(NamedTuple):
    """The figures of `Stats` that only rise."""

    hits: float = 0
    coalesced: float = 0
    misses: float = 0
    waited: float = 0
    splits: float = 0


class _Collector(Collector):
    """One registry's metrics. Hits raise no event, so each scrape reads them from the loaders."""

    def __init__(self) -> None:
        self.sizes = Histogram(
            "dataloader_batch_size",
            "Items sent in each call.",
            ["loader"],
            buckets=_SIZE_BUCKETS,
            registry=None,
        )
        self.durations = Histogram(
            "dataloader_call_duration_seconds",
            "How long each call ran.",
            ["loader", "outcome"],
            buckets=_DURATION_BUCKETS,
            registry=None,
        )
        self._items = Counter(
            "dataloader_items", "Items asked for.", ["loader", "result"], registry=None
        )
        self._pending = Gauge(
            "dataloader_pending_items", "Items queued or in flight.", ["loader"], registry=None
        )
        self._waited = Counter(
            "dataloader_waited_seconds",
            "How long batches waited under a Rate or a RetryAfter.",
            ["loader"],
            registry=None,
        )
        self._splits = Counter(
            "dataloader_splits", "Calls that were sent again in halves.", ["loader"], registry=None
        )
        self._breaker = Gauge(
            "dataloader_breaker_state",
            "1 if a loader's breaker is in this state, else 0.",
            ["loader", "state"],
            registry=None,
        )
        self._bytes = Gauge(
            "dataloader_cache_bytes", "The cached values' size.", ["loader"], registry=None
        )
        self._metrics = (
            *(self.sizes, self.durations),
            *(self._items, self._waited, self._splits),
            *(self._pending, self._breaker, self._bytes),
        )
        self._lock = Lock()
        self._names: set[str] = set()
        self._probes: WeakValueDictionary[int, _Probe] = WeakValueDictionary()
        self.last_counts: deque[tuple[str, _Counts]] = deque()

    def add(self, loader: DataLoader[Any, Any]) -> None:
        with self._lock:
            self._count_departed()  # Here too, or they would pile up while nobody scrapes.
            if id(loader) not in self._probes:
                probe = self._probes[id(loader)] = _Probe(self, loader)
                self._names.add(probe.name)
                loader.observe(probe)

    def describe(self) -> Iterable[Metric]:
        return [family for metric in self._metrics for family in metric.describe()]

    def collect(self) -> Iterable[Metric]:
        with self._lock:
            living: dict[str, list[Stats]] = {name: [] for name in self._names}
            for probe in list(self._probes.values()):
                stats = probe.loader.stats()
                living[probe.name].append(stats)
                self._count(probe.name, probe.take_new_counts(stats))
            self._count_departed()
            self._breaker.clear()
            for name, snapshots in living.items():
                self._gauge(name, snapshots)
            return [family for metric in self._metrics for family in metric.collect()]

    def _count_departed(self) -> None:
        while self.last_counts:
            self._count(*self.last_counts.popleft())

    def _count(self, name: str, counts: _Counts) -> None:
        self._items.labels(name, "hit").inc(counts.hits)
        self._items.labels(name, "coalesced").inc(counts.coalesced)
        self._items.labels(name, "miss").inc(counts.misses)
        self._waited.labels(name).inc(counts.waited)
        self._splits.labels(name).inc(counts.splits)

    def _gauge(self, name: str, snapshots: list[Stats]) -> None:
        self._pending.labels(name).set(sum(stats.pending for stats in snapshots))
        self._bytes.labels(name).set(sum(stats.bytes for stats in snapshots))
        # Not a count of loaders, as many may share one breaker.
        if states := {stats.breaker for stats in snapshots if stats.breaker}:
            for state in _BREAKER_STATES:
                self._breaker.labels(name, state).set(state in states)


class _Probe:
    """One loader's observer.

    It and the loader hold each other, and nothing else holds it. So they are collected together,
    and `__del__` can still read the hits since the last scrape, which a weak reference could not.
    """

    def __init__(self, collector: _Collector, loader: DataLoader[Any, Any]) -> None:
        self.loader = loader
        self.name = loader.name or "unnamed"
        self._collector = collector
        self._counted = _Counts()

    def __call__(self, event: BatchEvent) -> None:
        if event.duration is None:
            self._collector.sizes.labels(self.name).observe(event.size)
        else:
            self._collector.durations.labels(self.name, event.outcome).observe(event.duration)

    def __del__(self) -> None:
        # Only queued: the garbage collector may have interrupted code that holds a metric's lock.
        self._collector.last_counts.append((self.name, self.take_new_counts(self.loader.stats())))

    def take_new_counts(self, stats: Stats) -> _Counts:
        before = self._counted
        self._counted = _Counts._make(getattr(stats, field) for field in _Counts._fields)
        return _Counts._make(map(sub, self._counted, before))
