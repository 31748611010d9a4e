"""The bounds on calls running and on items pending."""

import pytest

from dataloader import Limiter, Overloaded, State
from tests.engine.kit import settle, start, turns


async def test_64000_items_never_run_more_than_16_calls(open_loader):
    batches, running, peak = [], 0, 0

    async def slow(items, emit):
        nonlocal running, peak
        batches.append(items)
        running += 1
        peak = max(peak, running)
        await turns(3)
        emit.many(zip(items, items, strict=True))
        running -= 1

    loader = await open_loader(slow)
    assert await loader.load_many(range(64_000)) == list(range(64_000))
    assert peak == 16
    assert batches == [list(range(at, at + 64)) for at in range(0, 64_000, 64)]


async def test_a_slot_is_held_until_the_callback_ends_however_it_ends(open_loader, held):
    loader = await open_loader(held, max_batch_size=1, max_concurrency=2)
    await start(lambda: loader.load_many(range(5), return_exceptions=True))
    held.calls[0].emit(0, "v0")
    await settle()
    assert held.batches == [[0], [1]]
    await held.calls[1].fail(OSError())
    assert held.batches == [[0], [1], [2]]
    await held.calls[0].finish()
    assert held.batches == [[0], [1], [2], [3]]


async def test_loaders_that_share_a_limiter_take_turns(open_loader, held):
    limiter = Limiter(1)
    first, second = [await open_loader(held, max_concurrency=limiter) for _ in range(2)]
    for loader, item in [(first, "a1"), (second, "b1"), (first, "a2"), (second, "b2")]:
        await start(lambda loader=loader, item=item: loader.load(item))
    while held.running:
        [call] = held.running
        await call.answer()
    assert held.batches == [["a1"], ["b1", "b2"], ["a2"]]


async def test_closing_a_loader_frees_its_share_of_a_limiter(open_loader, held):
    limiter = Limiter(1)
    first = await open_loader(held, max_concurrency=limiter, max_batch_size=1)
    second = await open_loader(held, max_concurrency=limiter)
    await start(lambda: first.load_many([1, 2]))
    await start(lambda: second.load(3))
    await first.aclose()
    await settle()
    assert held.batches == [[1], [3]]


async def test_an_int_limit_is_not_shared(open_loader, held):
    for item in range(2):
        (await open_loader(held, max_concurrency=1)).load(item)
        await settle()
    assert [call.items for call in held.running] == [[0], [1]]


async def test_a_request_past_max_pending_queues_nothing(open_loader, held):
    loader = await open_loader(held, max_pending=3, name="users")
    job = await start(lambda: loader.load_many([1, 2]))
    before = loader.stats()
    with pytest.raises(Overloaded, match=r"users.*max_pending=3"):
        loader.load_many([1, 3, 4])
    with pytest.raises(Overloaded):
        await anext(loader.stream([3, 4]))
    assert (loader.stats(), loader.state(3)) == (before, State.NOT_LOADED)
    loader.load(5)
    for method in (loader.load, loader.load_or_value):
        with pytest.raises(Overloaded):
            method(6)
    await held.calls[0].answer()
    assert await job.result() == ["v1", "v2"]
    assert held.batches == [[1, 2], [5]]


async def test_hits_joins_and_duplicates_are_not_pending(open_loader, source):
    loader = await open_loader(source, max_pending=2)
    await loader.load_many([1, 2])
    loads = [loader.load_many([1, 2, 3, 3, 4]), loader.load(3), loader.load_many([4, 1])]
    assert [await load for load in loads] == [["v1", "v2", "v3", "v3", "v4"], "v3", ["v4", "v1"]]
    assert source.batches == [[1, 2], [3, 4]]


async def test_settling_or_cancelling_makes_room_at_once(open_loader, held):
    loader = await open_loader(held, max_pending=2, max_concurrency=1)
    await start(lambda: loader.load(1))
    queued = await start(lambda: loader.load(2))
    queued.cancel()
    await settle()
    held.calls[0].emit(1, "v1")
    loader.load_many([3, 4])
    await held.calls[0].finish()
    assert held.batches == [[1], [3, 4]]
