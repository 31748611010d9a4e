"""The work that is measured. Each function does it once and returns its cost per item."""

import asyncio
import time
import tracemalloc
from collections.abc import Awaitable, Callable
from typing import TypeVar

from benchmarks.contenders import ITEMS, VALUES, Contender, Loader, emit_each
from benchmarks.harness import check, quiesce, timed
from dataloader import DataLoader

Result = TypeVar("Result")
Ask = Callable[[Loader, list[int]], Awaitable[list[str]]]
"""A way to ask a loader for several items."""

COUNT = 10_000
ITEMS_PER_REQUEST = 20
ITEMS_PER_GROUP = 4
SMALL_CACHE = 1_000


def gathered(loader: Loader, items: list[int]) -> Awaitable[list[str]]:
    return asyncio.gather(*[loader.load(item) for item in items])


def in_tasks(loader: Loader, items: list[int]) -> Awaitable[list[str]]:
    async def load_one(item: int) -> str:
        return await loader.load(item)

    return asyncio.gather(*map(load_one, items))


def at_once(loader: Loader, items: list[int]) -> Awaitable[list[str]]:
    return loader.load_many(items)


async def in_turn(loader: Loader, items: list[int]) -> list[str]:
    return [await loader.load(item) for item in items]


async def short_lived_loaders(ask: Ask, contender: Contender) -> float:
    """A loader for each request, whose building is part of the cost."""
    build, requests = contender.build, _slices(ITEMS, ITEMS_PER_REQUEST)

    async def work() -> list[list[str]]:
        return [await ask(build(), items) for items in requests]

    return await _cpu_seconds(work, expect=_slices(VALUES, ITEMS_PER_REQUEST)) / COUNT


async def new_items(ask: Ask, contender: Contender, count: int = COUNT) -> float:
    return await _cost_of_asking(ask, contender.build(), ITEMS[:count])


async def through_full_cache(contender: Contender) -> float:
    loader, requests = contender.build_with_cache_size(SMALL_CACHE), _slices(ITEMS, 100)
    await loader.load_many(ITEMS[-SMALL_CACHE:])

    async def work() -> list[list[str]]:
        return [await loader.load_many(items) for items in requests]

    return await _cpu_seconds(work, expect=_slices(VALUES, 100)) / COUNT


async def cached_items(ask: Ask, contender: Contender) -> float:
    """Each item's first hit."""
    loader, items = contender.build(), ITEMS[:COUNT]
    await loader.load_many(items)
    return await _cost_of_asking(ask, loader, items)


async def one_cached_item(contender: Contender) -> float:
    loader, item = contender.build(), ITEMS[7]
    await loader.load(item)
    return await _cost_of_asking(in_turn, loader, [item] * COUNT)


async def hits_in_full_cache(contender: Contender) -> float:
    """A cache that has begun to evict, so every hit has to be recorded as a use."""
    loader = contender.build_with_cache_size(SMALL_CACHE)
    for items in _slices(ITEMS, 100)[: 2 * SMALL_CACHE // 100]:
        await loader.load_many(items)
    # The newest tenth, which any eviction policy still holds.
    return await _cost_of_asking(in_turn, loader, items * (COUNT // len(items)))


async def bytes_held(contender: Contender) -> float:
    """After each item has been fetched and then hit, which is when a loader holds the most."""
    items, expected = ITEMS[:COUNT], VALUES[:COUNT]
    await quiesce()
    tracemalloc.start()
    try:
        loader = contender.build()
        check(await loader.load_many(items), expect=expected)
        check(await in_turn(loader, items), expect=expected)
        await quiesce()
        held, _peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return held / COUNT


async def grouped_items(groups: int) -> float:
    """Ours alone: the peers have no groups."""
    loader = DataLoader(emit_each, group_by=lambda item: item % groups)
    return await _cost_of_asking(at_once, loader, ITEMS[: groups * ITEMS_PER_GROUP])


async def _cost_of_asking(ask: Ask, loader: Loader, items: list[int]) -> float:
    expected = [VALUES[item] for item in items]
    return await _cpu_seconds(lambda: ask(loader, items), expect=expected) / len(items)


async def _cpu_seconds(work: Callable[[], Awaitable[Result]], *, expect: Result) -> float:
    """Nothing here waits, so CPU time is the whole cost, less the machine's other work."""
    return await timed(work, expect=expect, clock=time.process_time)


def _slices(whole: list[Result], size: int) -> list[list[Result]]:
    return [whole[start : start + size] for start in range(0, COUNT, size)]
