"""Concurrent loads of an item share one fetch."""

from tests.engine.kit import start


async def test_a_load_joins_the_fetch_that_is_running(open_loader, held):
    loader = await open_loader(held)
    first = await start(lambda: loader.load(1))
    second = await start(lambda: loader.load_many([1, 2]))
    assert held.batches == [[1], [2]]
    for call in held.calls:
        await call.answer()
    assert await first.result() == "v1"
    assert await second.result() == ["v1", "v2"]


async def test_widening_the_set_fetches_only_the_new_items(open_loader, source, clock):
    loader = await open_loader(source)
    await loader.load_many([1, 2])
    await clock.advance(1e6)
    assert await loader.load_many([1, 2, 3, 4]) == ["v1", "v2", "v3", "v4"]
    assert source.batches == [[1, 2], [3, 4]]
