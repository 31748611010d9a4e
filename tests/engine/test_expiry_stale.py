"""Values served past their `ttl`: while they are fetched again, or because that failed."""

import pytest

from dataloader import NotFound, Retry, State
from tests.engine.kit import Job, settle, start


@pytest.fixture
def open_expired(open_loader, held, clock):
    """A loader that holds "old" for items 1 to 3, one second past their ttl."""

    async def open_expired(**options):
        loader = await open_loader(held, ttl=10, **options)
        for item in (1, 2, 3):
            loader.prime(item, "old")
        await clock.advance(11)
        return loader

    return open_expired


async def test_stale_values_are_served_while_one_batch_refetches(open_expired, held, read):
    loader = await open_expired(stale_while_revalidate=5)
    assert (loader.state(1), loader.peek(1)) == (State.STALE, "old")
    await settle()
    assert held.batches == []
    assert [await read(loader, item) for item in (2, 1, 2)] == ["old"] * 3
    loader.load(4)
    await settle()
    assert (await read(loader, 1), loader.state(1)) == ("old", State.STALE)
    await held.calls[0].answer()
    assert (await read(loader, 1), loader.state(1)) == ("v1", State.LOADED)
    assert held.batches == [[2, 1, 4]]
    assert (loader.stats().hits, loader.stats().misses) == (5, 1)


async def test_past_the_window_a_reader_joins_the_refetch(open_expired, held, clock, read):
    loader = await open_expired(stale_while_revalidate=5)
    await loader.load(1)
    await clock.advance(4)
    job = await start(lambda: read(loader, 1))
    assert (job.done, loader.peek(1)) == (False, None)
    await held.calls[0].answer()
    assert (await job.result(), held.batches) == ("v1", [[1]])


async def test_a_failed_refetch_is_logged_and_tried_at_the_next_read(open_expired, held, caplog):
    loader = await open_expired(stale_while_revalidate=5)
    await start(lambda: loader.load(1))
    await held.calls[0].fail(error := OSError())
    assert [record.exc_info[1] for record in caplog.records] == [error]
    assert (loader.state(1), held.batches) == (State.STALE, [[1]])
    assert (await start(lambda: loader.load(1))).value == "old"
    assert held.batches == [[1], [1]]


async def test_a_refetch_outlives_a_cancelled_caller(open_expired, held):
    loader = await open_expired(stale_while_revalidate=5, cancel_abandoned=True)
    (await start(lambda: loader.load_many([1, 4]))).cancel()
    await settle()
    await held.calls[0].answer()
    assert (held.batches, loader.peek(1)) == ([[4, 1]], "v1")


async def test_a_full_loader_still_serves_stale_values(open_expired, held):
    loader = await open_expired(stale_while_revalidate=5, max_pending=1)
    await start(lambda: loader.load(4))
    assert await loader.load_many([1, 2]) == ["old", "old"]
    assert loader.stats().pending == 1


async def test_a_clear_voids_a_refetch(open_expired, held):
    loader = await open_expired(stale_while_revalidate=5)
    await start(lambda: loader.load(1))
    loader.clear(1)
    job = await start(lambda: loader.load(1))
    await held.calls[0].answer({1: "before"})
    assert (job.done, loader.peek(1)) == (False, None)
    await held.calls[1].answer({1: "after"})
    assert await job.result() == "after"


@pytest.mark.parametrize("window", ["stale_while_revalidate", "stale_if_error"])
async def test_a_deleted_item_stays_deleted(open_expired, held, clock, window):
    loader = await open_expired(missing_ttl=1, **{window: 100})
    await start(lambda: loader.load(1))
    await held.calls[0].finish()
    with pytest.raises(NotFound):
        await loader.load(1)
    await clock.advance(1)
    job = await start(lambda: loader.load(1))
    await held.calls[1].fail(error := OSError())
    assert (job.error, loader.state(1)) == (error, State.FAILED)


@pytest.mark.parametrize("failure", ["raise", "emit.error", "timeout"])
async def test_a_stale_value_stands_in_for_a_failure(open_expired, held, clock, read, failure):
    loader = await open_expired(stale_if_error=5, timeout=1)
    jobs = [Job(lambda: read(loader, 1)), await start(lambda: read(loader, 1))]
    assert (jobs[0].done, loader.peek(1)) == (False, None)
    if failure == "emit.error":
        held.calls[0].emit.error(1, OSError())
    await (held.calls[0].fail(OSError()) if failure == "raise" else clock.advance(1))
    assert [await job.result() for job in jobs] == ["old", "old"]
    assert (loader.state(1), loader.stats().errors) == (State.STALE, 1)
    job = await start(lambda: read(loader, 1))
    await held.calls[1].answer()
    assert (await job.result(), held.batches) == ("v1", [[1], [1]])


async def test_only_items_that_had_a_value_are_excused(open_expired, held):
    loader = await open_expired(stale_if_error=5)
    job = await start(lambda: loader.load_many([1, 2, 4], return_exceptions=True))
    held.calls[0].emit(2, "new")
    await held.calls[0].fail(error := OSError())
    assert await job.result() == ["old", "new", error]


@pytest.mark.parametrize("options", [{}, {"stale_if_error": 5}, {"stale_while_revalidate": 1}])
async def test_the_window_is_judged_when_the_fetch_fails(open_expired, held, clock, options):
    loader = await open_expired(**options)
    job = await start(lambda: loader.load(1))
    await clock.advance(4)
    await held.calls[0].fail(error := OSError())
    assert job.error is error


@pytest.mark.parametrize("when", ["before", "during"])
@pytest.mark.parametrize("everything", [False, True])
async def test_an_invalidated_value_is_never_revived(open_expired, held, when, everything):
    loader = await open_expired(stale_if_error=100)
    jobs = [await start(lambda: loader.load(1))] if when == "during" else []
    await (loader.invalidate_all() if everything else loader.invalidate([1]))
    jobs.append(await start(lambda: loader.load(1)))
    error = OSError()
    for call in held.calls:
        await call.fail(error)
    assert [job.error for job in jobs] == [error] * len(jobs)


async def test_retries_come_before_the_stale_value(open_expired, held, clock):
    loader = await open_expired(stale_if_error=5, retry=Retry(attempts=2))
    job = await start(lambda: loader.load(1))
    await held.calls[0].fail(OSError())
    await clock.advance(1)
    assert not job.done
    await held.calls[1].fail(OSError())
    assert await job.result() == "old"


async def test_refresh_still_raises(open_expired, held):
    loader = await open_expired(stale_if_error=5)
    refresh, load = await start(loader.refresh), await start(lambda: loader.load(1))
    await held.calls[0].fail(error := OSError())
    assert (refresh.error, load.value, held.batches) == (error, "old", [[1, 2, 3]])
