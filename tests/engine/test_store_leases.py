"""Workers that miss together fetch once, and however a fetch ends, its lease does too."""

import pytest

from dataloader import LoaderClosed, MultiplexUnsupported, Retry
from tests.engine.kit import HeldSource, settle, start
from tests.engine.store_kit import (
    RELEASED,
    load,
    world_fixture,  # noqa: F401
)


async def holder(world, held, *items, **options):
    """Another worker, in the middle of fetching the items."""
    loader = await world.remote(held, **options)
    return loader, await start(lambda: loader.load_many(items))


async def test_waiting_for_anothers_fetch_holds_no_slot(world, source, held, clock):
    await holder(world, held, 1)
    loader = await world.local(source, max_concurrency=1)
    waiting = await start(lambda: loader.load_many([1, 2]))
    assert await load(loader, 3) == ["v3"]
    assert (waiting.done, loader.stats().pending, loader.stats().running) == (False, 1, 0)
    await held.calls[0].answer({1: "theirs"})
    await clock.advance(0.1)
    assert (await waiting.result(), source.batches) == (["theirs", "v2"], [[2], [3]])


async def test_the_wait_is_bounded_and_a_slow_holder_breaks_nothing(world, source, held, clock):
    slow, job = await holder(world, held, 1, lease_timeout=0.2)
    loader = await world.local(source, lease_timeout=0.2)
    waiting = await start(lambda: loader.load(1))
    await clock.advance(0.19)
    assert not waiting.done
    await clock.advance(0.02)
    assert await waiting.result() == "v1"
    await held.calls[0].answer({1: "slow"})
    assert (await job.result(), await load(slow, 1), held.batches) == (["slow"], ["v1"], [[1]])


async def test_the_wait_is_bounded_even_if_the_lease_stays_busy(world, source, held, clock):
    await holder(world, held, 1)
    loader = await world.local(source, lease_timeout=0.05)
    waiting = await start(lambda: loader.load(1))
    await clock.advance(0.051)
    assert (await waiting.result(), await world.here.contents()) == ("v1", {})


@pytest.mark.parametrize("ending", ["error", "emit.error", "timeout", "abandoned", "closed"])
async def test_a_holder_that_fails_releases_its_lease(world, source, held, clock, ending):
    loader, job = await holder(world, held, 1, timeout=1, cancel_abandoned=True)
    match ending:
        case "error":
            await held.calls[0].fail(OSError())
        case "emit.error":
            held.calls[0].emit.error(1, OSError())
        case "timeout":
            await clock.advance(1)
        case "abandoned":
            job.cancel()
        case "closed":
            await loader.aclose()
    assert await world.there.operations() == [("read", [1]), ("write", {1: RELEASED})]
    assert await load(await world.local(source), 1) == ["v1"]


async def test_a_slow_reader_cannot_undo_an_invalidation(world, source, held):
    reader, job = await holder(world, held, 1, 2)
    world.there.hold("hear")
    await (await world.local(source)).invalidate([1, 2])
    await held.calls[0].answer({1: "old"})
    assert job.done
    assert (await world.here.contents(), reader.stats().size) == ({}, 0)


async def test_a_record_read_before_an_invalidation_is_not_kept(world, source):
    writer, loader = await world.remote(source), await world.local(source)
    await load(writer, 1)
    world.here.hold("answer")
    early = await start(lambda: loader.load(1))
    await writer.invalidate([1])
    await settle()
    await world.here.release()
    assert (await early.result(), loader.peek(1)) == ("v1", None)


async def test_a_load_after_clear_does_not_wait_for_the_fetch_it_voided(world, held, clock):
    loader, _ = await holder(world, held, 1)
    loader.clear(1)
    later = await start(lambda: loader.load(1))
    await clock.advance(0.1)
    assert held.batches == [[1], [1]]
    await held.calls[0].answer({1: "old"})
    await held.calls[1].answer({1: "new"})
    assert (await later.result(), await world.here.contents()) == ("new", {1: "new"})


async def test_a_retry_keeps_its_leases_and_reads_no_more(world, held, clock):
    _, job = await holder(world, held, 1, 2, retry=Retry())
    held.calls[0].emit(1, "v1")
    await held.calls[0].fail(OSError())
    await clock.advance(1)
    await held.calls[1].answer()
    assert await job.result() == ["v1", "v2"]
    expected = [("read", [1, 2]), ("write", {1: "v1"}), ("write", {2: "v2"})]
    assert await world.there.operations() == expected


@pytest.mark.parametrize("multiplex", [False, None])
async def test_items_that_go_singly_are_still_read_in_bulk(world, source, multiplex):
    async def request_data(items, emit):
        if len(items) > 1:
            raise MultiplexUnsupported
        await source(items, emit)

    await load(await world.remote(source), 1)
    loader = await world.local(request_data, multiplex=multiplex)
    await load(loader, 1, 2, 3)
    await load(loader, 4, 5)
    reads = [items for kind, items in await world.here.operations() if kind == "read"]
    assert (reads, source.batches) == ([[1, 2, 3], [4, 5]], [[1], [2], [3], [4], [5]])
    assert await world.here.contents() == {n: f"v{n}" for n in range(1, 6)}


async def test_a_nested_load_may_wait_for_anothers_lease(world, held, clock):
    async def request_data(items, emit):
        for item in items:
            emit(item, [await loader.load(item - 1)] if item else "root")

    await holder(world, held, 0)
    loader = await world.local(request_data, max_concurrency=1)
    job = await start(lambda: loader.load(2))
    await clock.advance(0.02)
    await held.calls[0].fail(OSError())
    await clock.advance(0.1)
    assert await job.result() == [["root"]]


async def test_the_timeout_does_not_count_the_store(world, source, clock):
    loader = await world.local(source, timeout=1)
    world.here.hold("read")
    job = await start(lambda: loader.load(1))
    await clock.advance(2)
    await world.here.release()
    assert await job.result() == "v1"


async def test_a_caller_that_leaves_during_the_read_leaves_no_lease(world, source):
    loader = await world.local(source)
    world.here.hold("answer")
    first, staying = loader.load(1), loader.load(2)
    (await start(lambda: first)).cancel()
    await settle()
    await world.here.release()
    assert (await staying, source.batches) == ("v2", [[2]])
    assert await world.here.operations() == [("read", [1, 2]), ("write", {1: RELEASED, 2: "v2"})]


async def test_closing_during_the_read_leaves_no_lease(world, source):
    loader = await world.local(source)
    world.here.hold("answer")
    job = await start(lambda: loader.load(1))
    closing = await start(loader.aclose)
    assert isinstance(job.error, LoaderClosed)
    await world.here.release()
    await closing.result()
    assert await world.here.operations() == [("read", [1]), ("write", {1: RELEASED})]
    assert source.batches == []


@pytest.mark.parametrize("closing", [False, True])
async def test_a_wait_that_nobody_needs_stops_asking(world, held, clock, closing):
    await holder(world, held, 1)
    loader = await world.local(HeldSource())
    job = await start(lambda: loader.load(1))
    await loader.aclose() if closing else job.cancel()
    await clock.advance(1)
    assert (await world.here.operations(), loader.stats().pending) == ([("read", [1])], 0)
