"""`emit.again(items)` has the items that the source left unprocessed sent again."""

import pytest

from dataloader import ContractError, DataLoaderError, NotFound, Rate, Retry
from tests.engine.kit import start
from tests.engine.metered_kit import answer_all, kinds

pytestmark = pytest.mark.usefixtures("clock")


async def stall(held):
    call = held.calls[-1]
    call.emit.again(call.items)
    await call.finish()


async def test_they_go_again_at_once_and_the_rest_are_missing(open_loader, held, clock):
    loader = await open_loader(held, max_batch_size=4, max_concurrency=1)
    job = await start(lambda: loader.load_many([1, 2, 3, 4, 5], return_exceptions=True))
    held.calls[0].emit.again(item for item in (4, 2))
    await held.calls[0].answer({1: "first"})
    await answer_all(held)
    assert kinds(await job.result()) == ["first", "v2", NotFound, "v4", "v5"]
    assert (held.batches, clock.timers) == ([[1, 2, 3, 4], [2, 4], [5]], [])


@pytest.mark.parametrize("in_a_thread", [False, True])
async def test_progress_costs_no_attempt(open_loader, in_a_thread):
    def one_at_a_time(items, emit):
        emit(items[0], "value")
        emit.again(items[1:])

    async def on_the_loop(items, emit):
        one_at_a_time(items, emit)

    events = []
    callback = one_at_a_time if in_a_thread else on_the_loop
    loader = await open_loader(callback, retry=Retry(attempts=2), observers=[events.append])
    assert await loader.load_many(range(15)) == ["value"] * 15
    assert {event.attempt for event in events} == {1}
    assert (loader.stats().batches, loader.stats().retries) == (15, 0)


async def test_calls_that_settle_nothing_back_off_and_the_tenth_fails(open_loader, held, clock):
    loader = await open_loader(held, on_missing=lambda item: "missing")
    job, waits = await start(lambda: loader.load(1)), []
    for _ in range(9):
        await stall(held)
        assert loader.stats().running == 0
        waits += clock.timers
        await clock.advance(waits[-1] * 1.001)
    await stall(held)
    assert (held.batches, clock.timers, type(job.error)) == ([[1]] * 10, [], DataLoaderError)
    assert "unprocessed" in str(job.error)
    assert 0 < waits[0] < waits[2] < waits[4] < waits[8]


@pytest.mark.parametrize("ending", [None, OSError()], ids=["returns", "raises"])
async def test_progress_starts_the_count_again(open_loader, held, clock, ending):
    loader = await open_loader(held, retry=Retry())
    job = await start(lambda: loader.load_many([1, 2]))
    for item in (1, 2):
        for _ in range(9):
            await stall(held)
            await clock.advance(2)
        call = held.calls[-1]
        call.emit(item, "at last")
        call.emit.again(call.items[1:])
        await call.fail(ending if item == 1 else None)
        await clock.advance(2)
    assert await job.result() == ["at last"] * 2


async def test_the_repeat_waits_for_the_rate(open_loader, held, clock):
    loader = await open_loader(held, rate=Rate(calls=1))
    await start(lambda: loader.load_many([1, 2]))
    held.calls[0].emit.again([2])
    await held.calls[0].answer({1: "v1"})
    assert held.batches == [[1, 2]]
    await clock.advance(1)
    assert held.batches == [[1, 2], [2]]


async def test_they_fail_with_the_rest_if_the_call_raises(open_loader, held):
    loader = await open_loader(held)
    job = await start(lambda: loader.load_many([1, 2], return_exceptions=True))
    held.calls[0].emit.again([1])
    await held.calls[0].fail(error := OSError())
    assert (await job.result(), held.batches) == ([error, error], [[1, 2]])


async def test_items_are_named_by_their_key(open_loader, held):
    loader = await open_loader(held, key=str.lower)
    await start(lambda: loader.load_many(["A", "B"]))
    held.calls[0].emit.again(["b"])
    await held.calls[0].finish()
    assert held.batches == [["A", "B"], ["B"]]


async def test_misuse_is_reported(open_loader, held):
    loader = await open_loader(held)
    await start(lambda: loader.load_many(["a", "b"]))
    emit = held.calls[0].emit
    with pytest.raises(TypeError, match="'ab'"):
        emit.again("ab")
    with pytest.raises(ContractError, match="not in its batch"):
        emit.again(["c"])
    emit.again(["a"])
    with pytest.raises(ContractError, match=r"emit\.again"):
        emit("a", "value")
    await held.calls[0].finish()
    with pytest.raises(ContractError, match="after it had returned"):
        emit.again(["b"])


async def test_it_is_ignored_after_a_timeout(open_loader, held, clock):
    loader = await open_loader(held, timeout=1)
    job = await start(lambda: loader.load(1))
    await clock.advance(1)
    held.calls[0].emit.again([1])
    await clock.advance(5)
    assert (type(job.error), held.batches) == (TimeoutError, [[1]])
