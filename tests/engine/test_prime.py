"""`prime` puts a value in the cache without a fetch."""

import pytest

from dataloader import NotFound, State
from tests.engine.kit import settle, start


@pytest.mark.parametrize("value", ["primed", None, OSError("a value like any other")])
async def test_a_primed_item_is_not_fetched(open_loader, source, value):
    loader = await open_loader(source)
    loader.prime(1, value)
    assert loader.state(1) is State.LOADED
    assert await loader.load(1) is value
    assert await loader.load_many([1, 2]) == [value, "v2"]
    assert source.batches == [[2]]


@pytest.mark.parametrize("size", [2, 100_000])
@pytest.mark.parametrize(("force", "kept"), [(False, "v1"), (True, "primed")])
async def test_only_force_replaces_a_value(open_loader, source, size, force, kept):
    loader = await open_loader(source, max_cache_size=size)
    assert [await loader.load(1), await loader.load(1)] == ["v1", "v1"]
    loader.prime(1, "primed", force=force)
    assert await loader.load(1) == kept
    assert source.batches == [[1]]


@pytest.mark.parametrize("on_missing", [None, lambda item: "default"])
async def test_it_replaces_a_missing_or_failed_item(open_loader, held, on_missing):
    loader = await open_loader(held, on_missing=on_missing)
    await start(lambda: loader.load_many([1, 2]))
    held.calls[0].emit.error(2, OSError())
    await held.calls[0].finish()
    for item in (1, 2):
        loader.prime(item, "primed")
        assert (loader.state(item), await loader.load(item)) == (State.LOADED, "primed")
    assert held.batches == [[1, 2]]


@pytest.mark.parametrize(("force", "kept"), [(False, "v1"), (True, "primed")])
async def test_a_running_fetch_overwrites_it_unless_forced(open_loader, held, force, kept):
    loader = await open_loader(held)
    earlier = await start(lambda: loader.load(1))
    loader.prime(1, "primed", force=force)
    assert await loader.load(1) == "primed"
    await held.calls[0].answer()
    assert (await earlier.result(), await loader.load(1)) == ("v1", kept)
    assert held.batches == [[1]]


async def test_a_forced_value_outlives_a_fetch_that_finds_nothing(open_loader, held):
    loader = await open_loader(held)
    earlier = await start(lambda: loader.load(1))
    loader.prime(1, "primed", force=True)
    await held.calls[0].finish()
    with pytest.raises(NotFound):
        await earlier.result()
    assert await loader.load(1) == "primed"


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize("size", [0, 100])
@pytest.mark.parametrize(("items", "batches"), [([1], []), ([1, 2], [[2]]), ([1, 2, 3], [[2, 3]])])
async def test_a_queued_item_is_answered_with_it(open_loader, source, force, size, items, batches):
    loader = await open_loader(source, max_batch_size=3, max_cache_size=size)
    values = loader.load_many(items)
    loader.prime(1, "primed", force=force)
    assert await values == ["primed", "v2", "v3"][: len(items)]
    await settle()
    assert source.batches == batches


async def test_an_item_that_waits_for_a_slot_is_answered_with_it(open_loader, held):
    loader = await open_loader(held, max_concurrency=1)
    await start(lambda: loader.load(1))
    queued = await start(lambda: loader.load(2))
    loader.prime(2, "primed")
    assert await queued.result() == "primed"
    await held.calls[0].answer()
    assert held.batches == [[1]]


async def test_it_obeys_the_key_and_the_cache_size(open_loader, source):
    loader = await open_loader(source, key=str, max_cache_size=2)
    for item in "123":
        loader.prime(item, "primed")
    assert await loader.load_many([1, 2, 3]) == ["v1", "primed", "primed"]
    assert source.batches == [[1]]
