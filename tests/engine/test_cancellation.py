"""Cancelling one caller changes nothing for another."""

import anyio
import pytest

from dataloader import State
from tests.engine.kit import settle, start, turns


@pytest.fixture(params=["load", "load_many", "stream"])
def ask(request):
    """`await ask(loader, item)`: a job that waits for the item, in each of the ways there are."""

    async def value(loader, item):
        if request.param == "load":
            return await loader.load(item)
        if request.param == "load_many":
            return (await loader.load_many([item]))[0]
        return {item: value async for item, value in loader.stream([item])}[item]

    return lambda loader, item: start(lambda: value(loader, item))


async def cancel(*jobs):
    for job in jobs:
        job.cancel()
    await settle()
    assert all(job.cancelled for job in jobs)


@pytest.mark.parametrize("cancel_abandoned", [False, True])
@pytest.mark.parametrize("leaver", [0, 1])
async def test_the_other_caller_and_a_later_load_get_the_value(
    open_loader, held, ask, leaver, cancel_abandoned
):
    loader = await open_loader(held, cancel_abandoned=cancel_abandoned)
    jobs = [await ask(loader, 1), await ask(loader, 1)]
    await cancel(jobs.pop(leaver))
    await held.calls[0].answer()
    assert await jobs[0].result() == await loader.load(1) == "v1"
    assert held.batches == [[1]]


async def test_a_queued_item_is_fetched_only_if_a_caller_remains(open_loader, held, ask):
    loader = await open_loader(held, max_concurrency=1)
    jobs = [await ask(loader, item) for item in (0, 1, 1, 2, 2, 3)]
    await cancel(*jobs[1:4])
    assert (loader.state(1), loader.stats().pending) == (State.NOT_LOADED, 3)
    while held.running:
        await held.running[0].answer()
    assert [job.value for job in jobs[4:]] == ["v2", "v3"]
    assert held.batches == [[0], [2, 3]]


async def test_a_batch_that_everyone_left_is_not_sent(open_loader, source, clock, ask):
    loader = await open_loader(source, batch_window=1)
    await cancel(await ask(loader, 1))
    assert clock.timers == []
    again = await ask(loader, 1)
    await clock.advance(5)
    assert await again.result() == "v1"
    assert source.batches == [[1]]


async def test_a_running_call_finishes_and_is_cached(open_loader, held, ask):
    loader = await open_loader(held)
    await cancel(await ask(loader, 1))
    assert not held.calls[0].cancelled
    await held.calls[0].answer()
    assert loader.peek(1) == "v1"


async def test_a_later_load_joins_the_call_that_everyone_left(open_loader, held, ask):
    loader = await open_loader(held)
    await cancel(await ask(loader, 1))
    later = await ask(loader, 1)
    await held.calls[0].answer()
    assert await later.result() == "v1"
    assert held.batches == [[1]]


async def test_cancel_abandoned_waits_for_the_last_caller_to_leave(open_loader, held, ask, caplog):
    loader = await open_loader(held, cancel_abandoned=True, max_concurrency=1)
    first, second, third = [await ask(loader, item) for item in (0, 1, 2)]
    await held.calls[0].answer()
    await cancel(second)
    assert not held.calls[1].cancelled
    await cancel(third)
    assert held.calls[1].cancelled
    assert (loader.state(1), loader.stats().errors) == (State.NOT_LOADED, 0)
    again = await ask(loader, 1)
    await held.calls[2].answer()
    assert (first.value, again.value) == ("v0", "v1")
    assert held.batches == [[0], [1, 2], [1]]
    assert caplog.records == []


@pytest.mark.parametrize("outcome", ["value", OSError()])
async def test_cancel_abandoned_acts_when_the_last_wanted_item_settles(open_loader, held, outcome):
    loader = await open_loader(held, cancel_abandoned=True)
    both = await start(lambda: loader.load_many([1, 2]))
    await start(lambda: loader.load(1))
    await cancel(both)
    emit = held.calls[0].emit
    (emit if outcome == "value" else emit.error)(1, outcome)
    await settle()
    assert held.calls[0].cancelled
    assert held.batches == [[1, 2]]


async def test_cancel_abandoned_lets_a_call_with_nothing_unsettled_finish(open_loader, held):
    loader = await open_loader(held, cancel_abandoned=True)
    both = await start(lambda: loader.load_many([1, 2]))
    await start(lambda: loader.load(1))
    await cancel(both)
    held.calls[0].emit.many({1: "v1", 2: "v2"})
    await settle()
    assert not held.calls[0].cancelled
    assert loader.peek(2) == "v2"


async def test_an_emit_after_cancellation_is_dropped(open_loader, held):
    loader = await open_loader(held, cancel_abandoned=True)
    await cancel(await start(lambda: loader.load(1)))
    again = await start(lambda: loader.load(1))
    held.calls[0].emit(1, "late")
    held.calls[0].emit.error(1, OSError())
    assert loader.state(1) is State.LOADING
    await held.calls[1].answer()
    assert await again.result() == "v1"


@pytest.mark.parametrize("cancel_abandoned", [False, True])
async def test_a_caller_may_leave_on_any_turn(open_loader, cancel_abandoned):
    async def slow(items, emit):
        for item in items:
            await turns(2)
            emit(item, -item)

    async def leave():
        with scope:
            await loader.load_many([1, 2])

    for delay in range(14):
        for gap in range(4):
            loader = await open_loader(slow, max_concurrency=1, cancel_abandoned=cancel_abandoned)
            scope = anyio.CancelScope()
            with anyio.fail_after(10):
                async with anyio.create_task_group() as group:
                    group.start_soon(leave)
                    await turns(delay)
                    scope.cancel()
                    await turns(gap)
                    assert await loader.load_many([2, 1]) == [-2, -1]
            assert loader.stats().pending == 0
