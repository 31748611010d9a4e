"""The rows of the engine's benchmark: which work, by whom, and how it is measured."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from statistics import median

from benchmarks import workloads
from benchmarks.contenders import (
    ASYNC_LRU,
    OURS,
    OURS_WITH_OPTIONS,
    OURS_WITH_TTL,
    PEERS,
    Contender,
)
from benchmarks.harness import Sample, interleave, paired_ratio
from benchmarks.workloads import at_once, gathered, in_tasks, in_turn


def nanoseconds(seconds: float) -> str:
    return f"{seconds * 1e9:,.0f} ns"


def whole_bytes(size: float) -> str:
    return f"{size:,.0f} B"


@dataclass(frozen=True)
class Measured:
    """Median costs per item, and the median of the ratios within rounds."""

    cost: float
    baselines: list[float]
    ratio: float


@dataclass(frozen=True)
class Comparison:
    title: str
    workload: Callable[[Contender], Awaitable[float]]
    show: Callable[[float], str] = nanoseconds
    ours: Contender = OURS
    peers: tuple[Contender, ...] = PEERS

    async def measure(self, seconds: float) -> Measured:
        """The ratio is the better peer's cost over ours."""
        samples = {each.name: partial(self.workload, each) for each in (self.ours, *self.peers)}
        ours, *peers = (await interleave(samples, seconds=seconds)).values()
        ratio = paired_ratio(min(peers, key=median), ours)
        return Measured(median(ours), [median(peer) for peer in peers], ratio)


@dataclass(frozen=True)
class Scaling:
    title: str
    small: Sample
    large: Sample

    async def measure(self, seconds: float) -> Measured:
        """The ratio is the large job's cost over the small one's."""
        costs = await interleave({"small": self.small, "large": self.large}, seconds=seconds)
        small, large = costs.values()
        return Measured(median(large), [median(small)], paired_ratio(large, small))


_short_gathered = partial(workloads.short_lived_loaders, gathered)
_short_at_once = partial(workloads.short_lived_loaders, at_once)
_new_at_once = partial(workloads.new_items, at_once)
_cached_at_once = partial(workloads.cached_items, at_once)

COMPARISONS = (
    Comparison("a new loader, 20 single loads, gathered", _short_gathered),
    Comparison(
        "a new loader, 20 single loads, each in a task",
        partial(workloads.short_lived_loaders, in_tasks),
    ),
    Comparison("10,000 tasks, a `load` each", partial(workloads.new_items, in_tasks)),
    Comparison("10,000 new items in one `load_many`", _new_at_once),
    Comparison("a new loader, one `load_many` of 20", _short_at_once),
    Comparison("new items through a full cache", workloads.through_full_cache),
    Comparison("10,000 cached items in one `load_many`", _cached_at_once),
    Comparison("`load` of a cached item, repeated", workloads.one_cached_item),
    Comparison("`load` of a cached item, first time", partial(workloads.cached_items, in_turn)),
    Comparison("`load` of a cached item, in a full cache", workloads.hits_in_full_cache),
    Comparison("bytes an item, after a `load` of each", workloads.bytes_held, whole_bytes),
    Comparison("ours with options: 20 single loads", _short_gathered, ours=OURS_WITH_OPTIONS),
    Comparison("ours with options: one `load_many` of 20", _short_at_once, ours=OURS_WITH_OPTIONS),
    Comparison("ours with a `ttl`: 10,000 new items", _new_at_once, ours=OURS_WITH_TTL),
    Comparison("ours with a `ttl`: 10,000 cached items", _cached_at_once, ours=OURS_WITH_TTL),
    Comparison(
        "both with a `ttl`: a hit, repeated",
        workloads.one_cached_item,
        ours=OURS_WITH_TTL,
        peers=(ASYNC_LRU,),
    ),
)

SCALINGS = (
    Scaling(
        "scaling from 10,000 to 100,000 items",
        partial(_new_at_once, OURS, 10_000),
        partial(_new_at_once, OURS, 100_000),
    ),
    Scaling(
        f"scaling from 1,000 to 10,000 groups of {workloads.ITEMS_PER_GROUP} items",
        partial(workloads.grouped_items, 1_000),
        partial(workloads.grouped_items, 10_000),
    ),
)
