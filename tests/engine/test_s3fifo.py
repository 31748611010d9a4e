"""With `eviction="s3fifo"`, a scan does not push out the items that are used again and again."""

import random

import pytest

from dataloader import DataLoader, State
from tests.engine.kit import Source

HOT = range(5)


def kept(loader, items):
    return [item for item in items if loader.state(item) is State.LOADED]


@pytest.mark.parametrize("bound", [{"max_cache_size": 20}, {"max_cache_bytes": 20}], ids=str)
@pytest.mark.parametrize(
    ("options", "survivors"), [({"eviction": "s3fifo"}, list(HOT)), ({}, [])], ids=["s3fifo", "lru"]
)
async def test_a_backfill_evicts_the_hot_items_only_by_default(
    open_loader, source, read, bound, options, survivors
):
    loader = await open_loader(source, sizeof=lambda value: 1, **bound, **options)
    await loader.load_many(HOT)
    for item in HOT:
        await read(loader, item)
    await loader.load_many(range(100, 400))
    assert (kept(loader, HOT), loader.stats().size) == (survivors, 20)


@pytest.mark.parametrize("options", [{}, {"sizeof": len}], ids=["unmeasured", "measured"])
async def test_a_refreshed_item_stays_hot(open_loader, source, options):
    loader = await open_loader(source, eviction="s3fifo", max_cache_size=20, **options)
    for _ in range(2):
        await loader.load_many(HOT)
    await loader.load_many(range(100, 200))
    await loader.refresh(HOT)
    await loader.load_many(range(200, 300))
    assert kept(loader, HOT) == list(HOT)


async def test_an_item_that_is_fetched_again_soon_becomes_hot(open_loader, source):
    loader = await open_loader(source, eviction="s3fifo", max_cache_size=20)
    await loader.load_many(range(21))
    assert kept(loader, [0]) == []
    await loader.load(0)
    await loader.load_many(range(100, 200))
    assert kept(loader, range(21)) == [0]


async def test_items_that_were_hot_make_way_for_those_that_are(open_loader, source):
    loader = await open_loader(source, eviction="s3fifo", max_cache_size=20)
    for items in (range(18), range(100, 118)):
        for _ in range(6):
            await loader.load_many(items)
    assert kept(loader, range(100, 118)) == list(range(100, 118))


@pytest.mark.parametrize("size", [0, 1, 2])
async def test_the_smallest_caches_work(open_loader, source, size):
    loader = await open_loader(source, eviction="s3fifo", max_cache_size=size)
    for item in (1, 1, 2, 2, 1, 3, 3, 2, 1):
        assert await loader.load(item) == f"v{item}"
    assert loader.stats().size == size


def test_it_fetches_less_than_lru_when_popularity_is_skewed():
    trace = random.Random(1).choices(range(2_000), [1 / n for n in range(1, 2_001)], k=10_000)
    fetched = {}
    for eviction in ("lru", "s3fifo"):
        with DataLoader(Source(), eviction=eviction, max_cache_size=100) as loader:
            for first in range(0, len(trace), 10):
                loader.load_many(trace[first : first + 10]).result()
            fetched[eviction] = loader.stats().items_fetched
    assert fetched["s3fifo"] < 0.94 * fetched["lru"]
