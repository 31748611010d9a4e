"""Items fetched under each eviction policy: `python -m benchmarks.eviction [TRACE ...]`.

A trace file holds the keys that were asked for, in order, as big-endian 32-bit integers. It may be
compressed as `.xz`.
"""

import argparse
import asyncio
import lzma
import random
import struct
from collections.abc import Sequence
from importlib.metadata import version
from itertools import accumulate, count
from pathlib import Path
from typing import Literal

import theine

from dataloader import DataLoader, Emit

from .harness import check, print_header, print_row

KEYS = 50_000
ZIPF_READS = 200_000
SHARES = (0.01, 0.05, 0.2)


def zipf(reads: int) -> list[int]:
    """The nth most popular key is read 1/n as often as the first."""
    weights = list(accumulate(1 / rank for rank in range(1, KEYS + 1)))
    return random.Random(0).choices(range(KEYS), cum_weights=weights, k=reads)


def with_scans(trace: Sequence[int]) -> list[int]:
    """After each tenth of the trace comes a scan, half as long, of keys that are read once."""
    unseen, part, mixed = count(KEYS), max(1, len(trace) // 10), list[int]()
    for start in range(0, len(trace), part):
        mixed += trace[start : start + part]
        mixed += (next(unseen) for _ in range(part // 2))
    return mixed


def read_trace(path: Path) -> list[int]:
    data = path.read_bytes()
    if path.suffix == ".xz":
        data = lzma.decompress(data)
    if not data or len(data) % 4 or (data.isascii() and b"\0" not in data):
        raise ValueError("it is not a series of 32-bit integers")
    return [key for (key,) in struct.iter_unpack(">i", data)]


async def fetched_by_loader(
    trace: Sequence[int], size: int, eviction: Literal["lru", "s3fifo"]
) -> int:
    async def echo(keys: list[int], emit: Emit[int, int]) -> None:
        emit.many(zip(keys, keys, strict=True))

    async with DataLoader(echo, max_cache_size=size, eviction=eviction) as loader:
        for key in trace:
            check(await loader.load(key), expect=key)
        return loader.stats().items_fetched


def fetched_by_theine(trace: Sequence[int], size: int) -> int:
    cache, fetched = theine.Cache[int, int](size), 0
    for key in trace:
        if not cache.get(key)[1]:
            fetched += 1
            cache.set(key, key)
    cache.close()
    return fetched


async def compare(name: str, trace: Sequence[int], keys: int) -> None:
    for share in SHARES:
        size = max(1, round(keys * share))
        lru = await fetched_by_loader(trace, size, "lru")
        others = await fetched_by_loader(trace, size, "s3fifo"), fetched_by_theine(trace, size)
        cells = (f"{fetched:,} ({fetched / lru - 1:+.1%})" for fetched in others)
        print_row(name, f"{len(trace):,}", f"{size:,}", f"{lru:,}", *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="*", type=Path, metavar="TRACE")
    parser.add_argument("--reads", type=int, default=1_000_000, help="the most to take of a trace")
    arguments = parser.parse_args()
    if arguments.reads < 1:
        parser.error("--reads must be at least 1")
    popular = zipf(min(ZIPF_READS, arguments.reads))
    traces = [("Zipf", popular, KEYS), ("Zipf with scans", with_scans(popular), KEYS)]
    for path in arguments.traces:
        try:
            trace = read_trace(path)[: arguments.reads]
        except (OSError, ValueError, lzma.LZMAError) as error:
            parser.error(f"cannot read {path}: {error}")
        traces.append((path.name.partition(".")[0], trace, len(set(trace))))
    print(f"Items fetched, and the change from LRU. theine {version('theine')}.")
    print_header("trace", "reads", "cache size", '`"lru"`', '`"s3fifo"`', "theine")
    for name, trace, keys in traces:
        asyncio.run(compare(name, trace, keys))


if __name__ == "__main__":
    main()
