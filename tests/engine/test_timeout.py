"""`timeout` bounds each call of a callback, and frees its slot."""

import anyio
import pytest

from dataloader import MultiplexUnsupported, State
from tests.engine.kit import settle, start


async def test_only_unsettled_items_fail(open_loader, held, clock, caplog):
    loader = await open_loader(held, timeout=5, name="users")
    job = await start(lambda: loader.load_many([1, 2], return_exceptions=True))
    await clock.advance(4.5)
    held.calls[0].emit(1, "in time")
    assert not job.done
    await clock.advance(0.5)
    value, error = await job.result()
    assert (value, type(error), held.calls[0].cancelled) == ("in time", TimeoutError, True)
    assert "users" in str(error)
    assert [loader.state(1), loader.state(2)] == [State.LOADED, State.FAILED]
    stats = loader.stats()
    assert (stats.errors, stats.pending, stats.running, caplog.records) == (1, 0, 0, [])


async def test_a_late_emit_is_dropped_and_the_next_load_tries_again(open_loader, held, clock):
    loader = await open_loader(held, timeout=5)
    await start(lambda: loader.load_many([1, 2, 3]))
    await clock.advance(5)
    job = await start(lambda: loader.load_many([1, 2, 3]))
    late = held.calls[0].emit
    late(1, "late")
    late.many({2: "late"})
    late.error(3, OSError())
    await held.calls[1].answer()
    assert await job.result() == ["v1", "v2", "v3"]


async def test_the_window_and_the_wait_for_a_slot_do_not_count(open_loader, held, clock):
    loader = await open_loader(held, timeout=5, max_concurrency=1, batch_window=6)
    await start(lambda: loader.load(1))
    await clock.advance(6)
    await loader.invalidate([1])
    job = await start(lambda: loader.load_many(range(64)))
    await clock.advance(9.5)
    await held.calls[1].answer()
    assert (len(await job.result()), held.batches) == (64, [[1], list(range(64))])


@pytest.mark.parametrize("ending", ["answer", "fail", "close", "abandon"])
async def test_a_call_that_ends_leaves_no_timer(open_loader, held, clock, ending):
    loader = await open_loader(held, timeout=5, cancel_abandoned=True)
    job = await start(lambda: loader.load(1))
    assert clock.timers == [5]
    match ending:
        case "answer":
            await held.calls[0].answer()
        case "fail":
            await held.calls[0].fail(OSError())
        case "close":
            await loader.aclose()
        case "abandon":
            job.cancel()
    await settle()
    assert clock.timers == []


async def test_a_callback_that_ignores_it_gives_up_its_slot_once(open_loader, held, clock):
    release = anyio.Event()

    async def request_data(items, emit):
        if items != ["stubborn"]:
            return await held(items, emit)
        try:
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                await release.wait()
            emit("stubborn", "late")

    loader = await open_loader(request_data, timeout=5, max_concurrency=1, max_batch_size=1)
    job = await start(lambda: loader.load("stubborn"))
    await start(lambda: loader.load_many([1, 2]))
    await clock.advance(5)
    before = (type(job.error), held.batches, loader.stats().running)
    release.set()
    await settle()
    assert before == (TimeoutError, [[1]], 1)
    assert (held.batches, loader.peek("stubborn")) == ([[1]], None)


async def test_a_callback_that_lingers_after_its_last_emit_is_stopped(open_loader, held, clock):
    loader = await open_loader(held, timeout=5)
    await start(lambda: loader.load(1))
    held.calls[0].emit(1, "value")
    await clock.advance(5)
    assert (held.calls[0].cancelled, loader.peek(1), loader.stats().errors) == (True, "value", 0)


async def test_each_single_call_has_its_own_time(open_loader, held, clock):
    loader = await open_loader(held, timeout=5)
    job = await start(lambda: loader.load_many([1, 2], return_exceptions=True))
    await clock.advance(4)
    await held.calls[0].fail(MultiplexUnsupported())
    await clock.advance(4)
    await held.calls[1].answer()
    await clock.advance(1)
    value, error = await job.result()
    assert (value, type(error), held.batches) == ("v1", TimeoutError, [[1, 2], [1], [2]])


async def test_it_bounds_request_one(open_loader, source, clock):
    async def request_one(item):
        await anyio.sleep_forever()

    loader = await open_loader(source, request_one=request_one, multiplex=False, timeout=5)
    job = await start(lambda: loader.load(1))
    await clock.advance(5)
    assert isinstance(job.error, TimeoutError)


async def test_timing_out_in_a_nested_load_keeps_the_limit(open_loader, held, clock):
    async def request_data(items, emit):
        await (loader.load("child") if items == ["parent"] else held(items, emit))

    loader = await open_loader(request_data, timeout=5, max_concurrency=1, max_batch_size=1)
    job = await start(lambda: loader.load("parent"))
    await clock.advance(5)
    assert isinstance(job.error, TimeoutError)
    await start(lambda: loader.load_many([1, 2]))
    assert [call.items for call in held.running] == [[1]]


async def test_a_refresh_that_times_out_keeps_the_value(open_loader, held, clock):
    loader = await open_loader(held, timeout=5)
    loader.prime(1, "old")
    job = await start(loader.refresh)
    await clock.advance(5)
    assert (type(job.error), loader.peek(1)) == (TimeoutError, "old")
