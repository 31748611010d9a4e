"""What each way of asking returns, and what a loader reports about itself."""

import dataclasses

import pytest

from dataloader import State
from tests.engine.kit import Source, settle, start


@pytest.mark.parametrize("method", ["load", "load_or_value", "load_many"])
async def test_an_item_is_queued_at_the_call_not_at_the_await(open_loader, source, method):
    loader = await open_loader(source)
    many = method == "load_many"
    load = getattr(loader, method)([1] if many else 1)
    assert (loader.state(1), source.batches) == (State.LOADING, [])
    await settle()
    assert source.batches == [[1]]
    assert await load == (["v1"] if many else "v1")


async def test_load_many_takes_any_iterable_and_returns_a_list_of_its_own(open_loader, source):
    loader = await open_loader(source)
    asked = [2, 1, 2]
    load = loader.load_many(asked)
    asked.clear()
    assert await load == ["v2", "v1", "v2"]
    (await loader.load_many([1, 2])).clear()
    assert await loader.load_many(item for item in (1, 2)) == ["v1", "v2"]
    assert await loader.load_many({3: None}) == ["v3"]
    assert await loader.load_many([]) == []
    assert source.batches == [[2, 1], [3]]


@pytest.mark.parametrize("value", [None, False, (), (1, 2), OSError(), StopAsyncIteration()])
async def test_any_object_is_a_value(open_loader, source, value):
    source.value_of = lambda item: value
    loader = await open_loader(source)
    for _ in ("fetched", "cached"):
        assert await loader.load(1) is value
        assert await loader.load_many([2]) == [value]
        assert [pair async for pair in loader.stream([3])] == [(3, value)]
    assert loader.load_or_value(1) is loader.peek(1, "default") is value
    assert source.batches == [[1], [2], [3]]


async def test_falsy_items_are_items(open_loader, source):
    loader = await open_loader(source)
    assert await loader.load_many([None, 0, "", ()]) == ["vNone", "v0", "v", "v()"]
    assert await loader.load(None) == "vNone"
    assert source.batches == [[None, 0, "", ()]]


async def test_state_and_peek_follow_an_item_and_start_nothing(open_loader, held):
    loader = await open_loader(held)

    def look(item):
        return loader.state(item), loader.peek(item, "default")

    assert (look(0), loader.peek(0)) == ((State.NOT_LOADED, "default"), None)
    await start(lambda: loader.load_many([1, 2, 3]))
    assert look(1) == (State.LOADING, "default")
    held.calls[0].emit.error(2, OSError())
    await held.calls[0].answer({1: "v1"})
    assert look(1) == (State.LOADED, "v1")
    assert look(2) == (State.FAILED, "default")
    assert look(3) == (State.MISSING, "default")
    await start(lambda: loader.load(2))
    assert look(2) == (State.LOADING, "default")
    await held.calls[1].answer()
    assert look(2) == (State.LOADED, "v2")
    await start(lambda: loader.refresh([1]))
    assert look(1) == (State.STALE, "v1")
    assert held.batches == [[1, 2, 3], [2], [1]]


async def test_stats_count_each_item_asked_once(open_loader):
    loader = await open_loader(Source(absent=[4]))

    def counts():
        stats = loader.stats()
        return stats.hits, stats.coalesced, stats.misses

    loads = [loader.load(1), loader.load(1), loader.load_many([1, 2, 2])]
    assert counts() == (0, 3, 2)
    for load in loads:
        await load
    await loader.load(1), await loader.load(1), await loader.load_many([1, 1])
    loader.load_or_value(2), loader.peek(2), loader.state(2)
    assert counts() == (5, 3, 2)
    assert len([_ async for _ in loader.stream([1, 3, 3, 4], return_exceptions=True)]) == 3
    assert counts() == (6, 4, 4)
    await loader.load_many([4], return_exceptions=True)
    assert counts() == (7, 4, 4)


async def test_stats_are_a_frozen_snapshot_of_the_work(open_loader, held):
    loader = await open_loader(held, max_batch_size=3, max_concurrency=1)

    def work(stats):
        names = ("batches", "items_fetched", "errors", "size", "pending", "running")
        return [getattr(stats, name) for name in names]

    before = loader.stats()
    await start(lambda: loader.load_many(range(5)))
    assert work(loader.stats()) == [1, 3, 0, 0, 5, 1]
    await held.calls[0].answer({0: "v0"})
    assert work(loader.stats()) == [2, 5, 0, 3, 2, 1]
    await held.calls[1].fail(OSError())
    assert work(loader.stats()) == [2, 5, 2, 3, 0, 0]
    assert (work(before), before.multiplexing) == ([0] * 6, True)
    with pytest.raises(dataclasses.FrozenInstanceError):
        before.hits = 1
