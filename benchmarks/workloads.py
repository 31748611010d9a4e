"""The work that is measured. Each function does it once and returns its cost per item."""

import asyncio
import tracemalloc
from typing import TypeVar

from benchmarks.contenders import ITEMS, VALUES, Contender, emit_each
from benchmarks.harness import check, quiesce, timed
from dataloader import DataLoader

Element = TypeVar("Element")

COUNT = 10_000
ITEMS_PER_GROUP = 4


async def new_items(contender: Contender, count: int = COUNT) -> float:
    loader, items = contender.build(), ITEMS[:count]
    return await timed(lambda: loader.load_many(items), expect=VALUES[:count]) / count


async def cached_items(contender: Contender) -> float:
    loader, items = contender.build(), ITEMS[:COUNT]
    await loader.load_many(items)
    return await timed(lambda: loader.load_many(items), expect=VALUES[:COUNT]) / COUNT


async def short_lived_loaders(contender: Contender) -> float:
    build, requests = contender.build, _slices(ITEMS, 20)

    async def work() -> list[list[str]]:
        return [await build().load_many(items) for items in requests]

    return await timed(work, expect=_slices(VALUES, 20)) / COUNT


async def task_per_item(contender: Contender) -> float:
    loader, items = contender.build(), ITEMS[:COUNT]

    async def load_one(item: int) -> str:
        return await loader.load(item)

    return await timed(lambda: asyncio.gather(*map(load_one, items)), expect=VALUES[:COUNT]) / COUNT


async def one_cached_item(contender: Contender) -> float:
    loader, item = contender.build(), ITEMS[7]
    await loader.load(item)

    async def work() -> list[str]:
        return [await loader.load(item) for _ in range(COUNT)]

    return await timed(work, expect=[VALUES[item]] * COUNT) / COUNT


async def each_cached_item(contender: Contender) -> float:
    loader, items = contender.build(), ITEMS[:COUNT]
    await loader.load_many(items)

    async def work() -> list[str]:
        return [await loader.load(item) for item in items]

    return await timed(work, expect=VALUES[:COUNT]) / COUNT


async def bytes_held(contender: Contender) -> float:
    items, expected = ITEMS[:COUNT], VALUES[:COUNT]
    await quiesce()
    tracemalloc.start()
    try:
        loader = contender.build()
        check(await loader.load_many(items), expect=expected)
        await quiesce()
        held, _peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return held / COUNT


async def through_small_cache(contender: Contender) -> float:
    loader, requests = contender.build_with_cache_size(1_000), _slices(ITEMS, 100)

    async def work() -> list[list[str]]:
        return [await loader.load_many(items) for items in requests]

    return await timed(work, expect=_slices(VALUES, 100)) / COUNT


async def grouped_items(groups: int) -> float:
    """Ours alone: the peers have no groups."""
    count = groups * ITEMS_PER_GROUP
    loader, items = DataLoader(emit_each, group_by=lambda item: item % groups), ITEMS[:count]
    return await timed(lambda: loader.load_many(items), expect=VALUES[:count]) / count


def _slices(whole: list[Element], size: int) -> list[list[Element]]:
    return [whole[start : start + size] for start in range(0, COUNT, size)]
