"""`Retry` sends a failed call's unsettled items again."""

import pytest

from dataloader import Limiter, LoaderClosed, MultiplexUnsupported, NotFound, Retry, State
from tests.engine.kit import settle, start


@pytest.fixture
def open_failed(open_loader, held, clock):
    """A loader whose first call has failed and waits at most a second, and that call's caller."""

    async def open_failed(items, **options):
        loader = await open_loader(held, retry=Retry(backoff=1, max_backoff=1), **options)
        job = await start(lambda: loader.load_many(items))
        await held.calls[0].fail(OSError())
        return loader, job

    return open_failed


async def test_only_unsettled_items_are_sent_again(open_loader, held, clock, caplog):
    loader = await open_loader(held, retry=Retry())
    job = await start(lambda: loader.load_many([1, 2, 3, 4], return_exceptions=True))
    held.calls[0].emit(2, "early")
    held.calls[0].emit.error(3, final := OSError())
    await held.calls[0].fail(OSError())
    assert (loader.state(1), loader.stats().pending, len(held.calls)) == (State.LOADING, 2, 1)
    await clock.advance(0.05)
    await held.calls[1].answer()
    assert await job.result() == ["v1", "early", final, "v4"]
    assert (held.batches, clock.timers, caplog.records) == ([[1, 2, 3, 4], [1, 4]], [], [])
    stats = loader.stats()
    assert (stats.batches, stats.retries, stats.items_fetched) == (2, 1, 6)
    assert (stats.misses, stats.errors) == (4, 1)


async def test_waits_double_up_to_the_cap_then_the_last_error_is_raised(open_loader, held, clock):
    loader = await open_loader(held, retry=Retry(attempts=6, backoff=1, max_backoff=5))
    job = await start(lambda: loader.load(1))
    for bound in (1, 2, 4, 5, 5):
        await held.calls[-1].fail(OSError())
        [wait] = clock.timers
        assert bound / 2 <= wait <= bound
        await clock.advance(bound)
    await held.calls[-1].fail(last := OSError())
    assert (job.error, held.batches, clock.timers) == (last, [[1]] * 6, [])
    assert (loader.stats().retries, loader.stats().errors) == (5, 1)
    await start(lambda: loader.load(1))
    await held.calls[-1].fail(OSError())
    assert clock.timers[0] <= 1


async def test_waits_are_jittered(open_loader, clock):
    async def request_data(items, emit):
        raise OSError

    loader = await open_loader(request_data, retry=Retry(), max_batch_size=1)
    await start(lambda: loader.load_many(range(8)))
    assert len(set(clock.timers)) == 8


@pytest.mark.parametrize(
    ("retry", "error", "calls"),
    [
        (Retry(), ConnectionResetError(), 2),
        (Retry(), ValueError(), 1),
        (Retry(attempts=1), OSError(), 1),
        (Retry(backoff=0), OSError(), 2),
        (Retry(on=ValueError), ValueError(), 2),
        (Retry(on=[KeyError, ValueError]), ValueError(), 2),
        (Retry(on=ValueError), OSError(), 1),
        (Retry(on=lambda error: error.args == (503,)), Exception(503), 2),
        (Retry(on=lambda error: error.args == (503,)), OSError(404), 1),
    ],
)
async def test_what_is_retried(open_loader, held, clock, retry, error, calls):
    loader = await open_loader(held, retry=retry)
    job = await start(lambda: loader.load(1))
    await held.calls[0].fail(error)
    await clock.advance(1)
    assert (held.batches, job.error) == ([[1]] * calls, error if calls == 1 else None)


async def test_a_broken_predicate_is_logged_and_hides_nothing(open_loader, held, caplog):
    loader = await open_loader(held, retry=Retry(on=lambda error: error.status))
    job = await start(lambda: loader.load(1))
    await held.calls[0].fail(error := OSError())
    assert job.error is error
    assert [record.exc_info[0] for record in caplog.records] == [AttributeError]


async def test_a_missing_item_is_not_retried(open_loader, source, clock):
    source.absent = {1}
    loader = await open_loader(source, retry=Retry(on=Exception))
    with pytest.raises(NotFound):
        await (await start(lambda: loader.load(1))).result()
    assert (source.batches, clock.timers) == ([[1]], [])


async def test_a_timeout_is_retried_and_its_late_emit_dropped(open_loader, held, clock):
    loader = await open_loader(held, timeout=5, retry=Retry())
    job = await start(lambda: loader.load(1))
    await clock.advance(9.5)
    held.calls[0].emit(1, "late")
    await held.calls[1].answer()
    assert (await job.result(), loader.peek(1), held.batches) == ("v1", "v1", [[1], [1]])


async def test_no_slot_is_held_while_it_waits(open_failed, open_loader, held, clock):
    limiter = Limiter(1)
    loader, job = await open_failed([1], max_concurrency=limiter)
    assert loader.stats().running == 0
    other = await open_loader(held, max_concurrency=limiter)
    await start(lambda: other.load(2))
    await clock.advance(1)
    assert held.batches == [[1], [2]]
    await held.calls[1].answer()
    await held.calls[2].answer()
    assert await job.result() == ["v1"]


async def test_a_new_caller_joins_it_and_a_new_item_does_not_wait(open_failed, held, clock):
    loader, _ = await open_failed([1])
    job = await start(lambda: loader.load_many([1, 2]))
    await held.calls[1].answer()
    await clock.advance(1)
    await held.calls[2].answer()
    assert (await job.result(), held.batches) == (["v1", "v2"], [[1], [2], [1]])


async def test_items_abandoned_during_the_wait_are_not_sent(open_failed, held, clock):
    loader, job = await open_failed([1, 2])
    await start(lambda: loader.load(2))
    job.cancel()
    await clock.advance(1)
    assert held.batches == [[1, 2], [2]]


async def test_nothing_is_retried_for_nobody(open_loader, held, clock):
    loader = await open_loader(held, retry=Retry())
    (await start(lambda: loader.load(1))).cancel()
    await settle()
    await held.calls[0].fail(OSError())
    assert (clock.timers, loader.stats().pending) == ([], 0)


async def test_closing_or_cancelling_ends_the_wait(open_failed, held, clock):
    loader, job = await open_failed([1])
    other = await start(lambda: loader.load(2))
    await held.calls[1].fail(OSError())
    other.cancel()
    await settle()
    assert len(clock.timers) == 1
    await loader.aclose()
    assert clock.timers == []
    with pytest.raises(LoaderClosed):
        await job.result()


@pytest.mark.parametrize("change", ["clear", "invalidate_all", "prime"])
@pytest.mark.parametrize("moment", range(5))
async def test_no_stale_write_through_retries_and_the_fallback(
    open_loader, held, clock, change, moment
):
    loader = await open_loader(held, retry=Retry(attempts=4, backoff=1, max_backoff=1))
    job = await start(lambda: loader.load_many([1, 2]))
    steps = [
        lambda: held.calls[0].fail(OSError()),
        lambda: clock.advance(1),
        lambda: held.calls[1].fail(MultiplexUnsupported()),
        lambda: held.calls[2].fail(OSError()),
        lambda: clock.advance(1),
    ]
    for index, step in enumerate(steps):
        if index == moment and change == "prime":
            loader.prime(1, "primed", force=True)
        elif index == moment:
            loader.clear(1) if change == "clear" else await loader.invalidate_all()
        await step()
    assert held.batches == [[1, 2], [1, 2], [1], [2], [1]]
    later = await start(lambda: loader.load(1))
    await held.calls[3].answer()
    await held.calls[4].answer({1: "stale"})
    assert await job.result() == ["stale", "v2"]
    if change == "prime":
        assert (later.value, loader.peek(1)) == ("primed", "primed")
    else:
        assert (later.done, loader.peek(1)) == (False, None)
        await held.calls[5].answer()
        assert (later.value, loader.peek(1)) == ("v1", "v1")
    assert (loader.stats().retries, loader.stats().pending) == (2, 0)


async def test_a_voided_retry_leaves_a_newer_failure_on_record(open_failed, held, clock):
    loader, _ = await open_failed([1])
    loader.clear(1)
    await start(lambda: loader.load(1))
    await held.calls[1].fail(ValueError())
    await clock.advance(1)
    await held.calls[2].answer()
    assert loader.state(1) is State.FAILED


async def test_a_refresh_waits_for_a_fetch_of_its_own(open_failed, held, clock):
    loader, _ = await open_failed([1])
    refresh = await start(lambda: loader.refresh([1]))
    await clock.advance(1)
    await held.calls[1].answer({1: "retried"})
    assert not refresh.done
    await held.calls[2].answer({1: "refreshed"})
    assert (await refresh.result(), loader.peek(1)) == (None, "refreshed")


async def test_a_retry_that_a_callback_waits_for_gets_its_slot(open_loader, held, clock):
    async def request_data(items, emit):
        if items == ["parent"]:
            emit("parent", await loader.load("child"))
        else:
            await held(items, emit)

    loader = await open_loader(request_data, max_concurrency=1, retry=Retry())
    job = await start(lambda: loader.load("parent"))
    await held.calls[0].fail(OSError())
    await clock.advance(1)
    await held.calls[1].answer()
    assert await job.result() == "vchild"
