"""What is particular to asyncio: real futures, and its ways of cancelling."""

import asyncio
import gc

import pytest

from dataloader import DataLoader, DataLoaderError, State
from tests.engine.kit import Source, settle, start, turns


async def test_hits_and_misses_are_futures_that_asyncio_accepts(open_loader, source):
    loader = await open_loader(source)
    for _ in ("fetched", "cached", "cached again"):
        loads = [loader.load(1), loader.load(1), loader.load_many([2, 1])]
        assert all(asyncio.ensure_future(load) is load for load in loads)
        assert await asyncio.gather(*loads) == ["v1", "v1", ["v2", "v1"]]
        assert await loads[0] == "v1"
    assert source.batches == [[1, 2]]


async def test_cancelling_a_hit_harms_no_other(open_loader, source):
    loader = await open_loader(source)
    await loader.load(1)
    first, second = loader.load(1), loader.load(1)
    first.cancel()
    assert await second == await loader.load(1) == "v1"


async def test_a_future_cancelled_on_any_turn_before_the_call_is_not_fetched(open_loader):
    for delay in range(10):
        source = Source()
        loader = await open_loader(source, max_concurrency=1)
        load = loader.load(1)
        await turns(delay)
        sent = list(source.batches)
        load.cancel()
        assert await (await start(lambda loader=loader: loader.load(2))).result() == "v2"
        assert source.batches == [*sent, [2]]
        assert loader.stats().batches == len(source.batches)


async def test_one_caller_timing_out_leaves_the_other_waiting(open_loader, held):
    loader = await open_loader(held, cancel_abandoned=True)
    patient = await start(lambda: loader.load(1))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(loader.load(1), 0.001)
    await held.calls[0].answer()
    assert await patient.result() == "v1"
    assert held.batches == [[1]]


async def test_a_callback_that_raises_cancelled_error_fails_every_caller(open_loader, held):
    loader = await open_loader(held, max_concurrency=1)
    loads = [loader.load(1), loader.load(1), loader.load_many([2, 3]), loader.load(3)]
    await settle()
    held.calls[0].emit(3, "v3")
    await held.calls[0].fail(asyncio.CancelledError())
    assert [type(load.exception()) for load in loads[:3]] == [DataLoaderError] * 3
    assert loads[3].result() == "v3"
    held.calls[0].emit(1, "late")
    again = await start(lambda: loader.load(1))
    await held.calls[1].answer()
    assert await again.result() == "v1"
    assert held.batches == [[1, 2, 3], [1]]


async def test_a_callback_whose_task_is_cancelled_frees_its_slot(open_loader, clock):
    async def cancel_the_first(items, emit):
        if items == [1]:
            asyncio.current_task().cancel()
            await turns(1)
        emit(items[0], "value")

    loader = await open_loader(cancel_the_first, max_batch_size=1, max_concurrency=1)
    load = loader.load_many([1, 2], return_exceptions=True)
    await clock.advance(1)
    error, value = load.result()
    assert (type(error), value) == (DataLoaderError, "value")


async def test_a_failed_task_group_in_a_callback_does_not_delay_the_next(open_loader, clock):
    # Before Python 3.13, such a group leaves its parent's `cancelling()` count raised.
    batches = []

    async def query():
        await turns(1)
        raise OSError

    async def fan_out(items, emit):
        batches.append(items)
        async with asyncio.TaskGroup() as group:
            group.create_task(query())

    loader = await open_loader(fan_out, max_batch_size=1, max_concurrency=1)
    await start(lambda: loader.load_many([1, 2], return_exceptions=True))
    assert batches == [[1], [2]]


async def test_on_missing_may_cancel_another_load_of_its_batch():
    # Not `open_loader`: were the call left stuck, closing would hang the run.
    loader = DataLoader(Source(absent=[1, 2, 3]), on_missing=lambda item: second.cancel())
    first, second, third = loader.load(1), loader.load(2), loader.load(3)
    await settle()
    assert [first.done(), second.cancelled(), third.done()] == [True] * 3
    assert (loader.stats().pending, loader.stats().running) == (0, 0)


async def test_callers_that_leave_cause_no_never_retrieved_line(open_loader, held, caplog):
    gc.collect()  # what earlier tests left
    caplog.clear()
    loader = await open_loader(held)
    loader.load(1), loader.load_many([1, 2])
    cancelled = loader.load(3)
    await settle()
    cancelled.cancel()
    await held.calls[0].fail(OSError())
    assert loader.state(3) is State.FAILED
    del cancelled
    held.calls.clear()
    gc.collect()
    assert "never retrieved" not in caplog.text
