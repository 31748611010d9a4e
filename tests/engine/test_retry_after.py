"""`raise RetryAfter(seconds)` pauses the loader, and those that share its `Rate`."""

import math

import pytest

from dataloader import Limiter, LoaderClosed, Rate, Retry, RetryAfter, State
from tests.engine.kit import Source, settle, start
from tests.engine.metered_kit import TimedSource, answer_all
from tests.engine.store_kit import load, world_fixture  # noqa: F401

pytestmark = pytest.mark.usefixtures("clock")


@pytest.mark.parametrize("has_rate", [False, True])
async def test_nothing_starts_until_then_and_the_unsettled_go_first(
    open_loader, held, clock, caplog, has_rate
):
    rate = Rate(calls=100) if has_rate else None
    loader = await open_loader(held, rate=rate, max_batch_size=2, max_concurrency=1)
    job = await start(lambda: loader.load_many([1, 2, 3]))
    held.calls[0].emit(1, "early")
    await held.calls[0].fail(RetryAfter(4))
    await clock.advance(3.5)
    await start(lambda: loader.load(4))
    assert (held.batches, loader.stats().running) == ([[1, 2]], 0)
    await clock.advance(0.5)
    await answer_all(held)
    assert (held.batches, await job.result()) == ([[1, 2], [2], [3, 4]], ["early", "v2", "v3"])
    stats = loader.stats()
    assert (stats.waited, stats.retries, stats.errors) == (4 + 4, 0, 0)
    assert (clock.timers, caplog.records) == ([], [])


async def test_a_batch_that_was_about_to_start_waits_too(open_loader, clock):
    async def request_data(items, emit):
        if not refused:
            refused.append(items)
            raise RetryAfter(2)
        await timed(items, emit)

    refused, timed = [], TimedSource(clock)
    loader = await open_loader(request_data, max_batch_size=1)
    job = await start(lambda: loader.load_many([1, 2, 3]))
    await clock.advance(2)
    assert await job.result() == ["v1", "v2", "v3"]
    assert sorted(timed.starts) == [(2, [1]), (2, [2]), (2, [3])]


async def test_the_longest_of_several_pauses_holds(open_loader, held, clock):
    loader = await open_loader(held, max_batch_size=1)
    await start(lambda: loader.load_many([1, 2, 3]))
    for call, seconds in zip(held.calls, (2, 4, 1), strict=True):
        await call.fail(RetryAfter(seconds))
    await clock.advance(3.5)
    assert len(held.calls) == 3
    await clock.advance(0.5)
    assert sorted(held.batches[3:]) == [[1], [2], [3]]


async def test_no_attempt_is_spent(open_loader, held, clock):
    events = []
    retry = Retry(attempts=2, on=Exception, backoff=0)
    loader = await open_loader(held, retry=retry, split_on=RetryAfter, observers=[events.append])
    job = await start(lambda: loader.load_many([1, 2]))
    for error in (RetryAfter(1), RetryAfter(1), OSError(), RetryAfter(1)):
        await held.calls[-1].fail(error)
        await clock.advance(1)
    await held.calls[-1].answer()
    assert (await job.result(), held.batches) == (["v1", "v2"], [[1, 2]] * 5)
    assert [event.attempt for event in events if event.outcome] == [1, 1, 1, 2, 2]
    assert loader.stats().retries == 1


async def test_it_pauses_those_that_share_the_rate_but_not_the_limiter(open_loader, held, clock):
    rate, limiter, timed = Rate(calls=100), Limiter(1), TimedSource(clock)
    loader = await open_loader(held, rate=rate, max_concurrency=limiter)
    sharing = await open_loader(timed, rate=rate)
    apart = await open_loader(timed, max_concurrency=limiter)
    await start(lambda: loader.load(1))
    await held.calls[0].fail(RetryAfter(2))
    await start(lambda: sharing.load("sharing"))
    await start(lambda: apart.load("apart"))
    await clock.advance(2)
    assert timed.starts == [(0, ["apart"]), (2, ["sharing"])]


async def test_with_no_rate_only_its_own_queued_batches_wait(open_loader, held, clock):
    limiter, timed = Limiter(1), TimedSource(clock)
    loader = await open_loader(held, max_concurrency=limiter, max_batch_size=1)
    other = await open_loader(timed, max_concurrency=limiter)
    await start(lambda: loader.load_many([1, 2]))
    await start(lambda: other.load(3))
    await held.calls[0].fail(RetryAfter(2))
    assert (held.batches, timed.starts) == ([[1]], [(0, [3])])
    await clock.advance(2)
    await answer_all(held)
    assert held.batches == [[1], [1], [2]]


@pytest.mark.parametrize(
    ("options", "waits"),
    [({}, [61]), ({}, [30, 30, 0.5]), ({"max_retry_after": 0.3}, [0, 0, 0.01, 0])],
)
async def test_a_batch_whose_waits_would_pass_the_limit_fails_at_once(
    open_loader, held, clock, options, waits
):
    loader = await open_loader(held, retry=Retry(on=Exception), **options)
    job = await start(lambda: loader.load(1))
    for seconds in waits[:-1]:
        await held.calls[-1].fail(RetryAfter(seconds))
        await clock.advance(seconds * 1.001)
    await held.calls[-1].fail(last := RetryAfter(waits[-1]))
    assert (job.error, len(held.calls), clock.timers) == (last, len(waits), [])


async def test_the_pause_still_holds_for_other_calls(open_loader, held, clock):
    loader = await open_loader(held)
    await start(lambda: loader.load(1))
    await held.calls[0].fail(RetryAfter(100))
    await start(lambda: loader.load(2))
    await clock.advance(99)
    assert held.batches == [[1]]
    await clock.advance(1)
    assert held.batches == [[1], [2]]


async def test_a_call_that_settled_everything_can_still_ask_for_one(open_loader, held, caplog):
    loader = await open_loader(held)
    job = await start(lambda: loader.load(1))
    held.calls[0].emit(1, "v1")
    await held.calls[0].fail(RetryAfter(2))
    await start(lambda: loader.load(2))
    assert (await job.result(), held.batches, caplog.records) == ("v1", [[1]], [])


async def test_the_pause_is_no_part_of_the_timeout(open_loader, held, clock):
    loader = await open_loader(held, timeout=1)
    job = await start(lambda: loader.load(1))
    await held.calls[0].fail(RetryAfter(5))
    await clock.advance(5.5)
    await held.calls[1].answer()
    assert await job.result() == "v1"


async def test_a_single_request_can_ask_for_one(open_loader, source, clock):
    async def request_one(item):
        asked.append(item)
        if len(asked) == 1:
            raise RetryAfter(1)
        return f"one {item}"

    asked = []
    loader = await open_loader(source, multiplex=False, request_one=request_one)
    job = await start(lambda: loader.load(1))
    await clock.advance(1)
    assert (await job.result(), asked, source.batches) == ("one 1", [1, 1], [])


async def test_hits_are_served_meanwhile(world, held):
    await load(await world.remote(Source()), "stored")
    loader = await world.local(held)
    loader.prime("cached", "primed")
    await start(lambda: loader.load(1))
    await held.calls[0].fail(RetryAfter(30))
    assert await load(loader, "cached", "stored") == ["primed", "vstored"]


async def test_a_refresh_during_the_pause_ends_after_it(open_loader, held, clock):
    loader = await open_loader(held)
    await start(lambda: loader.load(1))
    await held.calls[0].fail(RetryAfter(1))
    job = await start(lambda: loader.refresh([1]))
    await clock.advance(1)
    await answer_all(held)
    await job.result()
    assert (loader.state(1), loader.stats().pending) == (State.LOADED, 0)


async def test_closing_ends_the_pause(open_loader, held, clock):
    loader = await open_loader(held)
    job = await start(lambda: loader.load(1))
    await held.calls[0].fail(RetryAfter(30))
    await loader.aclose()
    await settle()
    assert (type(job.error), clock.timers) == (LoaderClosed, [])


def test_a_time_that_has_passed_is_no_wait():
    assert (RetryAfter(-3).seconds, RetryAfter(1.5).seconds) == (0, 1.5)


@pytest.mark.parametrize(
    ("seconds", "error"),
    [("2", TypeError), (None, TypeError), (math.nan, ValueError), (math.inf, ValueError)],
)
def test_bad_seconds_are_refused(seconds, error):
    with pytest.raises(error, match="RetryAfter"):
        RetryAfter(seconds)
