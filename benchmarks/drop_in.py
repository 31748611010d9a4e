"""The drop-in beside aiodataloader: the same code and arguments, with one import changed."""

import argparse
import asyncio
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from statistics import median

import aiodataloader
from cachetools import LRUCache

from benchmarks.contenders import BATCH_BOUND, OURS, Contender, Loader, return_list
from benchmarks.harness import describe_machine, interleave, paired_ratio, print_header, print_row
from benchmarks.rows import COMPARISONS, Comparison
from dataloader import COMPILED
from dataloader_adapters.aiodataloader import DataLoader


def contender(name: str, loader_class: Callable[..., Loader]) -> Contender:
    build = partial(loader_class, return_list, max_batch_size=BATCH_BOUND)
    return Contender(name, build, lambda size: build(cache_map=LRUCache(size)))


DROP_IN = contender("drop-in", DataLoader)
ORIGINAL = contender("aiodataloader", aiodataloader.DataLoader)


async def report(rows: list[Comparison], seconds: float) -> None:
    print(
        f"{describe_machine()}; aiodataloader {version('aiodataloader')}; "
        f"{'compiled' if COMPILED else 'pure Python'}. "
        "Costs are medians, per item, and times are CPU time."
    )
    print_header("work", DROP_IN.name, ORIGINAL.name, f"{ORIGINAL.name} / {DROP_IN.name}")
    for row in rows:
        samples = {each.name: partial(row.workload, each) for each in (DROP_IN, ORIGINAL)}
        costs = await interleave(samples, seconds=seconds)
        ratio = paired_ratio(costs[ORIGINAL.name], costs[DROP_IN.name])
        print_row(row.title, *(row.show(median(each)) for each in costs.values()), f"{ratio:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.drop_in", description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="run the rows that contain this text")
    parser.add_argument("--seconds", type=float, default=5, help="time for each row (default: 5)")
    arguments = parser.parse_args()

    # The engine's other rows need options that this interface lacks.
    rows = [row for row in COMPARISONS if row.ours is OURS and arguments.filter in row.title]
    if not rows:
        parser.error(f"no row contains {arguments.filter!r}")
    asyncio.run(report(rows, arguments.seconds))


if __name__ == "__main__":
    main()
