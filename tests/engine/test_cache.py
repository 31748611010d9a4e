"""What the cache keeps, and what goes first when it is full."""

import pytest

from dataloader import State
from tests.engine.kit import Source, start


@pytest.mark.parametrize("size", [3, 2000])
@pytest.mark.parametrize("method", ["load", "load_or_value", "load_many", "stream"])
async def test_a_full_cache_evicts_the_least_recently_used(open_loader, source, size, method):
    loader = await open_loader(source, max_cache_size=size)
    await loader.load_many(range(size + 1))
    if method == "load_or_value":
        loader.load_or_value(1)
    elif method == "stream":
        assert [pair async for pair in loader.stream([1])] == [(1, "v1")]
    else:
        await getattr(loader, method)(1 if method == "load" else [1])
    await loader.load("new")
    assert [loader.peek(item) for item in range(4)] == [None, "v1", None, "v3"]
    assert loader.stats().size == size


@pytest.mark.parametrize("size", [2, 2000])
async def test_an_evicted_item_is_fetched_again_although_it_was_a_hit(open_loader, source, size):
    loader = await open_loader(source, max_cache_size=size)
    for _ in range(3):
        assert await loader.load("hot") == "vhot"
    await loader.load_many(range(2 * size))
    source.value_of = lambda item: "newer"
    assert await loader.load("hot") == "newer"
    assert source.batches[-1] == ["hot"]


async def test_load_many_outlasts_a_cache_smaller_than_itself(open_loader, source):
    loader = await open_loader(source, max_cache_size=2, max_batch_size=3)
    await loader.load(9)
    assert await loader.load_many([*range(6), 9, 0]) == [f"v{n}" for n in (*range(6), 9, 0)]
    assert source.batches == [[9], [0, 1, 2], [3, 4, 5]]


async def test_a_cache_of_0_keeps_nothing_yet_merges_concurrent_loads(open_loader, held):
    loader = await open_loader(held, max_cache_size=0, on_missing=lambda item: None)
    jobs = [await start(lambda: loader.load_many([1, 2])) for _ in range(2)]
    await held.calls[0].answer({1: "v1"})
    assert [job.value for job in jobs] == [["v1", None]] * 2
    assert (loader.state(1), loader.state(2)) == (State.NOT_LOADED, State.NOT_LOADED)
    assert loader.stats().size == 0
    await start(lambda: loader.load_many([1, 2]))
    assert held.batches == [[1, 2], [1, 2]]


async def test_missing_markers_take_room_and_are_evicted(open_loader):
    source = Source(absent=[1])
    loader = await open_loader(source, max_cache_size=1)
    await loader.load_many([1], return_exceptions=True)
    assert loader.stats().size == 1
    await loader.load(2)
    source.absent.clear()
    assert await loader.load(1) == "v1"
    assert loader.state(1) is State.LOADED
    assert source.batches == [[1], [2], [1]]


async def test_the_latest_10000_failures_are_remembered_and_evict_no_value(open_loader):
    async def fail(items, emit):
        raise OSError

    loader = await open_loader(fail, max_cache_size=1)
    loader.prime("kept", "value")
    await loader.load_many(range(10_001), return_exceptions=True)
    assert (loader.state(0), loader.state(10_000)) == (State.NOT_LOADED, State.FAILED)
    assert (loader.peek("kept"), loader.stats().size) == ("value", 1)


async def test_every_kind_of_hit_counts_before_the_cache_first_fills(open_loader, source, read):
    loader = await open_loader(source, max_cache_size=2000)
    await loader.load_many(range(2000))
    await read(loader, 0)
    await loader.load("one more")
    assert (loader.state(0), loader.state(1)) == (State.LOADED, State.NOT_LOADED)
