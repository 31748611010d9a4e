"""Observers hear of each call's start and end."""

import asyncio
from dataclasses import FrozenInstanceError

import pytest

from dataloader import BatchEvent, DataLoader, MultiplexUnsupported, Retry
from tests.engine.kit import settle, start


@pytest.fixture
def events():
    return []


def summary(events):
    return [(event.size, event.attempt, event.outcome) for event in events]


async def test_a_call_is_reported_as_it_starts_and_ends(open_loader, held, clock, events):
    loader = await open_loader(held, name="users", observers=iter([events.append]))
    await start(lambda: loader.load_many([1, 2, 1]))
    assert events == [BatchEvent(name="users", size=2, attempt=1)]
    await clock.advance(3)
    await held.calls[0].answer({1: "only one"})
    await loader.load(1)
    assert events[1:] == [BatchEvent(name="users", size=2, attempt=1, duration=3, outcome="ok")]
    with pytest.raises(FrozenInstanceError):
        events[0].size = 0


@pytest.mark.parametrize("ending", ["error", "timeout", "close", "abandon"])
async def test_each_ending_is_reported_once(open_loader, held, clock, events, ending):
    loader = await open_loader(held, observers=[events.append], timeout=5, cancel_abandoned=True)
    job = await start(lambda: loader.load("secret item"))
    match ending:
        case "error":
            await held.calls[0].fail(OSError("secret message"))
        case "close":
            await loader.aclose()
        case "abandon":
            job.cancel()
    await clock.advance(10)
    outcome = "cancelled" if ending in ("close", "abandon") else ending
    assert summary(events) == [(1, 1, None), (1, 1, outcome)]
    if outcome != "cancelled":
        assert events[1].error_type is (OSError if ending == "error" else TimeoutError)
    assert "secret" not in repr(events)


async def test_retries_and_single_calls_are_each_a_call(open_loader, held, clock, events):
    loader = await open_loader(held, observers=[events.append], retry=Retry(), max_concurrency=1)
    await start(lambda: loader.load_many([1, 2]))
    await held.calls[0].fail(MultiplexUnsupported())
    await held.calls[1].answer()
    await held.calls[2].fail(OSError())
    await clock.advance(1)
    await held.calls[3].answer()
    ends = [(2, 1, "error"), (1, 1, "ok"), (1, 1, "error"), (1, 2, "ok")]
    assert summary(events[1::2]) == ends
    assert summary(events[::2]) == [(size, attempt, None) for size, attempt, _ in ends]


async def test_waiting_for_a_slot_is_not_part_of_a_call(open_loader, held, clock, events):
    loader = await open_loader(held, observers=[events.append], max_concurrency=1, max_batch_size=1)
    await start(lambda: loader.load_many([1, 2]))
    (await start(lambda: loader.load(3))).cancel()
    for index, seconds in enumerate((7, 2)):
        await clock.advance(seconds)
        await held.calls[index].answer()
    assert [event.duration for event in events] == [None, 7, None, 2]


async def test_one_that_raises_is_logged_and_harms_nothing(open_loader, source, events, caplog):
    loader = await open_loader(source, observers=[lambda event: 1 / 0, events.append])
    assert await (await start(lambda: loader.load(1))).result() == "v1"
    assert summary(events) == [(1, 1, None), (1, 1, "ok")]
    assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError] * 2


@pytest.mark.parametrize("outcome", [None, "ok"])
@pytest.mark.asyncio
async def test_one_that_reads_a_cancelled_future_harms_nothing(source, outcome):
    def observer(event):
        if event.outcome == outcome:
            raise asyncio.CancelledError

    loader = DataLoader(source, observers=[observer])  # a leaked call would hang its closing
    job = await start(lambda: loader.load(1))
    state = (job.value, loader.stats().running)
    job.cancel()
    await settle()
    assert state == ("v1", 0)


async def test_one_added_later_gets_whole_pairs_of_this_loader(open_loader, held, source, events):
    loader, other = await open_loader(held), await open_loader(source)
    await start(lambda: loader.load(1))
    loader.observe(events.append)
    await held.calls[0].answer()
    await other.load(1)
    await start(lambda: loader.load_many([2, 3]))
    await held.calls[1].answer()
    assert summary(events) == [(2, 1, None), (2, 1, "ok")]


async def test_one_may_clear_the_loader(open_loader, source):
    loader = await open_loader(source, observers=[lambda event: loader.clear_all()])
    assert await (await start(lambda: loader.load_many([1, 2]))).result() == ["v1", "v2"]
    assert (loader.stats().size, loader.stats().pending) == (0, 0)
