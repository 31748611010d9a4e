"""A `Breaker` stops calling a source that keeps failing, and tests it now and then."""

import asyncio
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from dataloader import (
    Breaker,
    DataLoader,
    DataLoaderError,
    Limiter,
    NotFound,
    Rate,
    Retry,
    RetryAfter,
    SourceDown,
)
from tests.engine.kit import Source, settle, start
from tests.engine.metered_kit import Poison, PoisonedSource, answer_all, kinds
from tests.engine.store_kit import load, world_fixture  # noqa: F401

pytestmark = pytest.mark.usefixtures("clock")


async def fail_once(loader, held, error=None):
    job = await start(lambda: loader.load("down"))
    await held.calls[-1].fail(error or OSError())
    return job


@pytest.fixture
def open_tripped(open_loader, held, clock):
    """A loader whose breaker opened `after` seconds ago, for 30. The failed call is forgotten."""

    async def open_tripped(after=0, breaker=None, **options):
        loader = await open_loader(held, breaker=breaker or Breaker(failures=1), **options)
        await fail_once(loader, held)
        held.calls.clear()
        await clock.advance(after)
        return loader

    return open_tripped


async def test_it_opens_after_five_failures_in_a_row(open_loader, held, clock):
    loader = await open_loader(held, breaker=Breaker())
    for _ in range(4):
        await fail_once(loader, held)
    assert loader.stats().breaker == "closed"
    job = await fail_once(loader, held, last := ValueError())
    assert (job.error, loader.stats().breaker) == (last, "open")
    error = (await start(lambda: loader.load(1))).error
    assert (type(error), error.__cause__) == (SourceDown, last)
    assert isinstance(error, DataLoaderError)
    assert (len(held.calls), loader.stats().errors, clock.timers) == (5, 6, [])


async def test_a_success_starts_the_count_again(open_loader, held):
    loader = await open_loader(held, breaker=Breaker(failures=2))
    for item in range(3):
        await fail_once(loader, held)
        await start(lambda item=item: loader.load(item))
        await held.calls[-1].answer()
    assert (len(held.calls), loader.stats().breaker) == (6, "closed")


async def test_timeouts_and_retries_count(open_loader, held, clock):
    retry = Retry(attempts=9, backoff=0)
    loader = await open_loader(held, breaker=Breaker(failures=3), timeout=1, retry=retry)
    job = await start(lambda: loader.load(1))
    await clock.advance(3)
    assert (type(job.error), type(job.error.__cause__)) == (SourceDown, TimeoutError)
    assert (held.batches, clock.timers) == ([[1]] * 3, [])


@pytest.mark.parametrize("ending", ["missing", "emit.error", "emit.again", "pause", "split"])
async def test_these_are_not_failures(open_loader, held, ending):
    loader = await open_loader(held, breaker=Breaker(failures=1), split_on=Poison)
    await start(lambda: loader.load(1))
    call = held.calls[0]
    if ending == "emit.error":
        call.emit.error(1, OSError())
    elif ending == "emit.again":
        call.emit.again([1])
    await call.fail({"pause": RetryAfter(100), "split": Poison()}.get(ending))
    assert loader.stats().breaker == "closed"


@pytest.mark.parametrize(
    "holding_back",
    [
        lambda: {"max_concurrency": 1},
        lambda: {"rate": Rate(calls=1)},
        lambda: {"batch_window": 9},
    ],
    ids=["a slot", "the rate", "the window"],
)
async def test_waiting_batches_fail_as_it_opens(open_loader, held, clock, holding_back):
    breaker = Breaker(failures=1)
    loader = await open_loader(held, breaker=breaker, max_batch_size=2, **holding_back())
    job = await start(lambda: loader.load_many([1, 2, 3], return_exceptions=True))
    await held.calls[0].fail(OSError())
    assert kinds(await job.result()) == [OSError, OSError, SourceDown]
    assert (held.batches, clock.timers, loader.stats().pending) == ([[1, 2]], [], 0)


async def test_a_batch_that_waits_to_retry_fails_as_it_opens(open_loader, held, clock):
    loader = await open_loader(held, breaker=Breaker(failures=2), retry=Retry(), max_batch_size=1)
    job = await start(lambda: loader.load_many([1, 2], return_exceptions=True))
    for call in held.calls:
        await call.fail(OSError())
    assert (kinds(await job.result()), clock.timers) == ([SourceDown, SourceDown], [])


async def test_a_miss_does_not_wait_for_the_window(open_loader, open_tripped, source):
    await open_tripped(breaker=(breaker := Breaker(failures=1)))
    loader = await open_loader(source, breaker=breaker, batch_window=9)
    assert type((await start(lambda: loader.load(1))).error) is SourceDown


async def test_a_running_call_still_lands_and_does_not_close_it(open_loader, held):
    loader = await open_loader(held, breaker=Breaker(failures=1))
    job = await start(lambda: loader.load(1))
    await fail_once(loader, held)
    await held.calls[0].answer()
    assert (await job.result(), loader.stats().breaker) == ("v1", "open")


async def test_hits_and_stale_values_are_still_served(open_tripped, held, clock):
    loader = await open_tripped(ttl=2, stale_if_error=10)
    loader.prime(1, "stale")
    await clock.advance(3)
    loader.prime(2, "fresh")
    answers = await loader.load_many([1, 2, 3], return_exceptions=True)
    assert (kinds(answers), held.calls) == (["stale", "fresh", SourceDown], [])


async def test_store_hits_are_still_served(world, held):
    await load(await world.remote(Source(absent=[2])), 1, 2)
    loader = await world.local(held, breaker=Breaker(failures=1))
    await fail_once(loader, held)
    assert kinds(await load(loader, 1, 2, 3)) == ["v1", NotFound, SourceDown]
    # It gave up its lease, so another worker need not wait for it.
    other = await world.remote(Source())
    assert await (await start(lambda: other.load(3))).result() == "v3"


async def test_a_refresh_fails_and_keeps_the_value(open_tripped):
    loader = await open_tripped()
    loader.prime(1, "kept")
    with pytest.raises(SourceDown):
        await loader.refresh()
    assert loader.peek(1) == "kept"


async def test_after_the_reset_one_call_tests_the_source(open_tripped, held, clock):
    loader = await open_tripped(after=29.5, max_batch_size=2)
    assert type((await start(lambda: loader.load(1))).error) is SourceDown
    await clock.advance(0.5)
    assert loader.stats().breaker == "half_open"
    job = await start(lambda: loader.load_many([1, 2, 3], return_exceptions=True))
    await held.calls[0].answer()
    assert (kinds(await job.result()), held.batches) == (["v1", "v2", SourceDown], [[1, 2]])
    await start(lambda: loader.load_many([3, 4, 5]))
    assert (held.batches[1:], loader.stats().breaker) == ([[3, 4], [5]], "closed")


async def test_a_failed_test_opens_it_for_as_long_again(open_loader, held, clock):
    loader = await open_loader(held, breaker=Breaker(failures=2, reset=8))
    for _ in range(2):
        await fail_once(loader, held)
    await clock.advance(8)
    await fail_once(loader, held, last := OSError())
    await clock.advance(7.5)
    assert (await start(lambda: loader.load(1))).error.__cause__ is last
    await clock.advance(0.5)
    await start(lambda: loader.load(1))
    assert held.batches[3:] == [[1]]


@pytest.mark.parametrize("how", ["abandoned", "never sent", "closed", "too long a pause"])
async def test_a_test_that_ends_with_no_verdict_makes_way(open_loader, open_tripped, held, how):
    breaker, source, limiter = Breaker(failures=1), Source(), Limiter(1)
    loader = await open_tripped(30, breaker, cancel_abandoned=True, max_concurrency=limiter)
    if how == "never sent":
        busy = await open_loader(held, max_concurrency=limiter)
        await start(lambda: busy.load("busy"))
    job = await start(lambda: loader.load(1))
    if how == "closed":
        await loader.aclose()
    elif how == "too long a pause":
        await held.calls[0].fail(RetryAfter(100))
    else:
        job.cancel()
    await settle()
    other = await open_loader(source, breaker=breaker)
    assert (await other.load(2), other.stats().breaker) == ("v2", "closed")


async def test_a_paused_test_goes_on(open_tripped, held, clock):
    loader = await open_tripped(after=30)
    job = await start(lambda: loader.load(1))
    await held.calls[0].fail(RetryAfter(2))
    await clock.advance(2)
    await held.calls[1].answer()
    assert (await job.result(), loader.stats().breaker) == ("v1", "closed")


async def test_a_split_test_goes_on(open_tripped, held):
    loader = await open_tripped(after=30, split_on=Poison)
    job = await start(lambda: loader.load_many([1, 2]))
    await held.calls[0].fail(Poison())
    await answer_all(held)
    assert (await job.result(), loader.stats().breaker) == (["v1", "v2"], "closed")


async def test_loaders_can_share_one(open_loader, held):
    breaker = Breaker(failures=2)
    one, other = [await open_loader(held, breaker=breaker, max_concurrency=1) for _ in range(2)]
    await fail_once(one, held)
    await start(lambda: one.load(1))
    queued = await start(lambda: one.load(2))
    await fail_once(other, held)
    assert (type(queued.error), one.stats().breaker) == (SourceDown, "open")


@pytest.mark.parametrize("max_batch_size", [1, 64])
async def test_the_test_may_load_from_a_loader_that_shares_it(
    open_loader, open_tripped, source, max_batch_size
):
    async def request_totals(items, emit):
        emit("all", await rows.load_many([1, 2]))

    await open_tripped(30, breaker := Breaker(failures=1))
    rows = await open_loader(source, breaker=breaker, max_batch_size=max_batch_size)
    totals = await open_loader(request_totals, breaker=breaker)
    assert (await totals.load("all"), totals.stats().breaker) == (["v1", "v2"], "closed")


@pytest.mark.parametrize("max_batch_size", [1, 64])
async def test_one_call_tests_it_though_callbacks_are_asking(
    open_loader, open_tripped, held, max_batch_size
):
    async def request_pages(items, emit):
        emit(items[0], await rows.load(items[0]))

    rows = await open_tripped(after=30, max_batch_size=max_batch_size)
    pages = await open_loader(request_pages)
    jobs = [await start(lambda item=item: pages.load(item)) for item in range(3)]
    assert held.batches == [[0]]
    assert [type(job.error) for job in jobs[1:]] == [SourceDown] * 2


def test_it_fails_the_waiting_batches_of_a_loop_in_another_thread():
    async def never_answer(items, emit):
        is_called.set()
        await asyncio.Event().wait()

    async def wait_behind_a_call():
        options = {"breaker": breaker, "max_concurrency": 1, "max_batch_size": 1}
        async with DataLoader(never_answer, **options) as loader, asyncio.timeout(30):
            await loader.load_many([1, 2])

    breaker, is_called = Breaker(failures=1), threading.Event()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(asyncio.run, wait_behind_a_call())
        assert is_called.wait(30)
        with DataLoader(PoisonedSource(1), breaker=breaker) as loader, pytest.raises(Poison):
            loader.load(1).result()
        assert type(waiting.exception()) is SourceDown


async def test_while_closed_it_keeps_no_loader_alive():
    breaker, value = Breaker(), Source()
    async with DataLoader(PoisonedSource(1), breaker=breaker) as loader:
        loader.prime(0, value)
        await loader.load_many([1], return_exceptions=True)
    cached = weakref.ref(value)
    del loader, value
    await settle()
    gc.collect()
    assert cached() is None


async def test_stats_say_when_there_is_none(open_loader, source):
    assert (await open_loader(source)).stats().breaker is None
