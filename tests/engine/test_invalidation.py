"""Once an item is forgotten, no later load gets the answer of an earlier fetch."""

import pytest

from dataloader import MultiplexUnsupported, NotFound, State
from tests.engine.kit import start


@pytest.fixture(params=["clear", "clear_all", "invalidate", "invalidate_all"])
def forget(request):
    async def forget(loader, item):
        match request.param:
            case "clear":
                loader.clear(item)
            case "clear_all":
                loader.clear_all()
            case "invalidate":
                await loader.invalidate([item])
            case "invalidate_all":
                await loader.invalidate_all()

    return forget


@pytest.mark.parametrize("size", [2, 100_000])
async def test_a_forgotten_value_is_fetched_again(open_loader, source, forget, size):
    loader = await open_loader(source, max_cache_size=size)
    assert [await loader.load(1) for _ in range(3)] == ["v1"] * 3
    source.value_of = lambda item: "new"
    await forget(loader, 1)
    assert loader.state(1) is State.NOT_LOADED
    assert [await loader.load(1) for _ in range(3)] == ["new"] * 3
    assert source.batches == [[1], [1]]


async def test_missing_and_failed_items_are_forgotten_too(open_loader, held, forget):
    loader = await open_loader(held)
    await start(lambda: loader.load_many([1, 2]))
    held.calls[0].emit.error(2, OSError())
    await held.calls[0].finish()
    for item in (1, 2, "never asked"):
        await forget(loader, item)
        assert loader.state(item) is State.NOT_LOADED
    await start(lambda: loader.load_many([1, 2]))
    assert held.batches == [[1, 2], [1, 2]]


@pytest.mark.parametrize("ending", ["value", "missing", "failure"])
async def test_a_result_that_lands_afterwards_is_not_kept(open_loader, held, forget, ending):
    loader = await open_loader(held)
    earlier = await start(lambda: loader.load(1))
    await forget(loader, 1)
    if ending == "value":
        await held.calls[0].answer()
        assert await earlier.result() == "v1"
    else:
        await (held.calls[0].finish() if ending == "missing" else held.calls[0].fail(OSError()))
        with pytest.raises(NotFound if ending == "missing" else OSError):
            await earlier.result()
    assert loader.state(1) is State.NOT_LOADED
    assert (loader.stats().size, loader.stats().pending) == (0, 0)
    assert held.batches == [[1]]


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
async def test_each_caller_gets_its_own_fetch_and_the_last_is_kept(
    open_loader, held, forget, order
):
    loader = await open_loader(held)
    jobs = []
    for _ in range(3):
        await forget(loader, 1)
        jobs.append(await start(lambda: loader.load(1)))
    for index in order:
        await held.calls[index].answer({1: index})
    assert [await job.result() for job in jobs] == [0, 1, 2]
    assert await loader.load(1) == 2
    assert held.batches == [[1], [1], [1]]


async def test_a_queued_item_is_fetched_once_and_kept(open_loader, source, forget):
    loader = await open_loader(source)
    earlier = loader.load(1)
    await forget(loader, 1)
    later = loader.load(1)
    assert [await earlier, await later, loader.peek(1)] == ["v1"] * 3
    assert source.batches == [[1]]


async def test_a_void_fetch_stays_void_when_it_is_resent_singly(open_loader, held, forget):
    loader = await open_loader(held)
    earlier = await start(lambda: loader.load(1))
    await forget(loader, 1)
    await held.calls[0].fail(MultiplexUnsupported())
    later = await start(lambda: loader.load(1))
    assert held.batches == [[1], [1], [1]]
    await held.calls[2].answer({1: "new"})
    await held.calls[1].answer({1: "old"})
    assert (await earlier.result(), await later.result(), loader.peek(1)) == ("old", "new", "new")


async def test_cancelling_the_earlier_caller_leaves_the_new_fetch(open_loader, held, forget):
    loader = await open_loader(held, cancel_abandoned=True)
    earlier = await start(lambda: loader.load(1))
    await forget(loader, 1)
    later = await start(lambda: loader.load(1))
    earlier.cancel()
    await held.calls[1].answer()
    assert await later.result() == "v1"
    assert [call.cancelled for call in held.calls] == [True, False]


async def test_other_items_are_untouched(open_loader, held):
    loader = await open_loader(held, key=str)
    await start(lambda: loader.load_many([1, 2, 3, 4]))
    held.calls[0].emit.many({1: "v1", 2: "v2"})
    loader.clear("1")
    await loader.invalidate(iter(["3"]))
    await held.calls[0].answer({3: "v3", 4: "v4"})
    assert [loader.peek(item) for item in (1, 2, 3, 4)] == [None, "v2", None, "v4"]


@pytest.mark.parametrize("items", ["ab", ["a", ["unhashable"]]])
async def test_bad_items_are_refused_and_nothing_is_forgotten(open_loader, source, items):
    loader = await open_loader(source)
    await loader.load("a")
    with pytest.raises(TypeError):
        await loader.invalidate(items)
    assert loader.peek("a") == "va"
