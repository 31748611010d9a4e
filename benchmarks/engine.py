"""The engine beside aiodataloader, Strawberry's DataLoader and async-lru, and how it scales."""

import argparse
import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from itertools import groupby
from statistics import median

from benchmarks import workloads
from benchmarks.contenders import ASYNC_LRU, OURS, OURS_WITH_TTL, PEERS, Contender
from benchmarks.harness import (
    Sample,
    describe_machine,
    interleave,
    paired_ratio,
    print_header,
    print_row,
)

SCALING_LIMIT = 1.5


def nanoseconds(seconds: float) -> str:
    return f"{seconds * 1e9:,.0f} ns"


def whole_bytes(size: float) -> str:
    return f"{size:,.0f} B"


@dataclass(frozen=True)
class Comparison:
    title: str
    workload: Callable[[Contender], Awaitable[float]]
    target: float | None
    """The least ratio aimed for: the better peer's cost over ours."""
    show: Callable[[float], str] = nanoseconds
    ours: Contender = OURS
    peers: tuple[Contender, ...] = PEERS


@dataclass(frozen=True)
class Scaling:
    title: str
    small: Sample
    large: Sample


COMPARISONS = (
    Comparison("10,000 new items in one `load_many`", workloads.new_items, 4),
    Comparison("10,000 cached items in one `load_many`", workloads.cached_items, 30),
    Comparison("500 new loaders, 20 items each", workloads.short_lived_loaders, 2),
    Comparison("10,000 tasks, one `load` each", workloads.task_per_item, 1.3),
    Comparison("`await load` of one cached item, repeated", workloads.one_cached_item, 1),
    Comparison("`await load` of 10,000 cached items, once each", workloads.each_cached_item, None),
    Comparison("bytes held per cached item", workloads.bytes_held, 2, whole_bytes),
    Comparison(
        "10,000 new items, 100 at a time, through a cache of 1,000",
        workloads.through_small_cache,
        2,
    ),
    Comparison("10,000 new items, ours with a `ttl`", workloads.new_items, 1.5, ours=OURS_WITH_TTL),
    Comparison(
        "10,000 cached items, ours with a `ttl`", workloads.cached_items, 3, ours=OURS_WITH_TTL
    ),
    Comparison(
        "one cached item, repeated, both with a `ttl`",
        workloads.one_cached_item,
        None,
        ours=OURS_WITH_TTL,
        peers=(ASYNC_LRU,),
    ),
)

SCALINGS = (
    Scaling(
        "scaling from 10,000 to 100,000 items",
        partial(workloads.new_items, OURS, 10_000),
        partial(workloads.new_items, OURS, 100_000),
    ),
    Scaling(
        f"scaling from 1,000 to 10,000 groups of {workloads.ITEMS_PER_GROUP} items",
        partial(workloads.grouped_items, 1_000),
        partial(workloads.grouped_items, 10_000),
    ),
)


def verdict(target: float, *, met: bool) -> str:
    return f"{target:g}x" if met else f"{target:g}x, missed"


async def compare(row: Comparison, seconds: float) -> None:
    samples = {each.name: partial(row.workload, each) for each in (row.ours, *row.peers)}
    costs = await interleave(samples, seconds=seconds)
    better_peer = min((costs[peer.name] for peer in row.peers), key=median)
    ratio = paired_ratio(better_peer, costs[row.ours.name])
    print_row(
        row.title,
        *(row.show(median(series)) for series in costs.values()),
        f"{ratio:.2f}x",
        "none" if row.target is None else verdict(row.target, met=ratio >= row.target),
    )


async def scale(row: Scaling, seconds: float) -> None:
    costs = await interleave({"small": row.small, "large": row.large}, seconds=seconds)
    growth = paired_ratio(costs["large"], costs["small"])
    print_row(
        row.title,
        *(nanoseconds(median(series)) for series in costs.values()),
        f"{growth:.2f}x",
        verdict(SCALING_LIMIT, met=growth <= SCALING_LIMIT),
    )


async def report(comparisons: list[Comparison], scalings: list[Scaling], seconds: float) -> None:
    print(
        f"{describe_machine()}; aiodataloader {version('aiodataloader')}, "
        f"Strawberry {version('strawberry-graphql')}, async-lru {version('async-lru')}. "
        "Costs are medians, per item."
    )
    for peers, rows in groupby(comparisons, key=lambda row: row.peers):
        names = (contender.name for contender in (OURS, *peers))
        print_header("work", *names, "better peer / ours", "target, at least")
        for comparison in rows:
            await compare(comparison, seconds)
    if scalings:
        print_header("work", "small", "large", "large / small", "target, at most")
    for scaling in scalings:
        await scale(scaling, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.engine", description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="run the rows that contain this text")
    parser.add_argument("--seconds", type=float, default=5, help="time for each row (default: 5)")
    arguments = parser.parse_args()

    comparisons = [row for row in COMPARISONS if arguments.filter in row.title]
    scalings = [row for row in SCALINGS if arguments.filter in row.title]
    if not comparisons and not scalings:
        parser.error(f"no row contains {arguments.filter!r}")
    asyncio.run(report(comparisons, scalings, arguments.seconds))


if __name__ == "__main__":
    main()
