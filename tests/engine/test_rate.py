"""No span of a `Rate` holds more starts, or more weight, than it allows."""

import asyncio
import time

import anyio
import pytest

from dataloader import (
    DataLoader,
    Limiter,
    LoaderClosed,
    MultiplexUnsupported,
    Rate,
    Retry,
    State,
)
from tests.engine.kit import Source, settle, start
from tests.engine.metered_kit import Poison, TimedSource, answer_all, itself, kinds
from tests.engine.store_kit import load, world_fixture  # noqa: F401


@pytest.fixture
def timed(clock):
    return TimedSource(clock)


async def ask(loader, *items):
    return await start(lambda: loader.load_many(items, return_exceptions=True))


async def test_the_first_span_is_bounded_like_any_other(open_loader, timed, clock):
    loader = await open_loader(timed, rate=Rate(calls=2, per=4), max_batch_size=1)
    job = await ask(loader, *range(5))
    await clock.advance(8)
    assert timed.starts == [(0, [0]), (0, [1]), (4, [2]), (4, [3]), (8, [4])]
    assert (job.done, clock.timers, loader.stats().waited) == (True, [], 4 + 4 + 8)


async def test_the_span_slides_and_idleness_earns_nothing(open_loader, timed, clock):
    loader = await open_loader(timed, rate=Rate(calls=2, per=4), max_batch_size=1)
    await clock.advance(100)
    await ask(loader, 0)
    await clock.advance(3)
    await ask(loader, 1, 2, 3, 4)
    await clock.advance(9)
    assert [time for time, _ in timed.starts] == [100, 103, 104, 107, 108]


async def test_calls_that_follow_each_other_are_counted(open_loader, timed, clock):
    async def one_by_one():
        return [await loader.load(item) for item in range(3)]

    loader = await open_loader(timed, rate=Rate(calls=1))
    await start(one_by_one)
    await clock.advance(2)
    assert timed.starts == [(0, [0]), (1, [1]), (2, [2])]


async def test_a_batch_is_cut_to_the_weight_of_one_span(open_loader, timed, clock):
    loader = await open_loader(timed, rate=Rate(weight=10), weight=itself, max_batch_weight=99)
    await ask(loader, 4, 5, 6, 3, 10)
    await clock.advance(2)
    assert timed.starts == [(0, [4, 5]), (1, [6, 3]), (2, [10])]


@pytest.mark.parametrize("weight", [3, 3.5])
async def test_without_weight_an_item_weighs_one(open_loader, timed, clock, weight):
    loader = await open_loader(timed, rate=Rate(weight=weight))
    await ask(loader, *range(7))
    await clock.advance(2)
    assert timed.starts == [(0, [0, 1, 2]), (1, [3, 4, 5]), (2, [6])]


async def test_both_bounds_hold_in_one_rate(open_loader, timed, clock):
    loader = await open_loader(timed, rate=Rate(calls=2, weight=9), weight=itself, max_batch_size=1)
    await ask(loader, 1, 2, 3, 7, 0)
    await clock.advance(2)
    assert timed.starts == [(0, [1]), (0, [2]), (1, [3]), (2, [7]), (2, [0])]


async def test_an_item_that_no_span_allows_fails_alone(open_loader, timed):
    loader = await open_loader(timed, rate=Rate(weight=10), weight=itself)
    answers = await (await ask(loader, 1, 11, 2)).result()
    assert (kinds(answers), timed.starts) == (["v1", ValueError, "v2"], [(0, [1, 2])])
    assert "weighs 11" in str(answers[1])
    assert "allows 10" in str(answers[1])


async def test_light_batches_do_not_starve_a_heavy_one(open_loader, timed, clock):
    rate = Rate(weight=10, per=2)
    light = await open_loader(timed, rate=rate)
    heavy = await open_loader(timed, rate=rate, weight=lambda item: 10)
    await ask(light, 1)
    await ask(heavy, "heavy")
    await clock.advance(1)
    await ask(light, 2)
    await clock.advance(3)
    assert timed.starts == [(0, [1]), (2, ["heavy"]), (4, [2])]


async def test_when_a_heavy_batch_leaves_the_next_need_not_wait(open_loader, timed):
    loader = await open_loader(timed, rate=Rate(weight=10), weight=itself)
    _, heavy, _ = [await ask(loader, item) for item in (1, 10, 2)]
    heavy.cancel()
    await settle()
    assert timed.starts == [(0, [1]), (0, [2])]


@pytest.mark.parametrize(
    ("error", "batches"),
    [(OSError(), [[1, 2]]), (Poison(), [[1], [2]]), (MultiplexUnsupported(), [[1], [2]])],
    ids=["a retry", "halves", "single requests"],
)
async def test_calls_that_go_again_count(open_loader, held, clock, error, batches):
    loader = await open_loader(held, rate=Rate(calls=1), retry=Retry(backoff=0), split_on=Poison)
    await ask(loader, 1, 2)
    await held.calls[0].fail(error)
    for sent in range(len(batches)):
        await clock.advance(0.5)
        assert held.batches[1:] == batches[:sent]
        await clock.advance(0.5)
    assert held.batches[1:] == batches


async def test_a_waiting_batch_fills_holds_no_slot_and_has_no_timeout(open_loader, held, clock):
    limiter, other_source = Limiter(1), Source()
    loader = await open_loader(held, rate=Rate(calls=1, per=8), max_concurrency=limiter, timeout=2)
    other = await open_loader(other_source, max_concurrency=limiter)
    await ask(loader, 0)
    await held.calls[0].answer()
    job = await ask(loader, 1)
    await clock.advance(4)
    await ask(loader, 2)
    assert (await (await ask(other, 3)).result(), loader.stats().running) == (["v3"], 0)
    await clock.advance(4 + 1.5)
    await held.calls[1].answer()
    assert (held.batches, await job.result()) == ([[0], [1, 2]], ["v1"])


async def test_batches_that_waited_for_slots_do_not_start_in_a_burst(open_loader, held, clock):
    loader = await open_loader(held, rate=Rate(calls=1), max_concurrency=1, max_batch_size=1)
    await ask(loader, 1, 2, 3)
    await clock.advance(10)
    await answer_all(held)
    assert held.batches == [[1], [2]]


async def test_loaders_that_share_one_take_turns(open_loader, timed, clock):
    rate = Rate(calls=1)
    one, other = [await open_loader(timed, rate=rate, max_batch_size=1) for _ in range(2)]
    for loader, item in [(one, 0), (other, 1), (one, 2), (one, 3), (other, 4)]:
        await ask(loader, item)
    await clock.advance(4)
    assert timed.starts == [(0, [0]), (1, [1]), (2, [2]), (3, [4]), (4, [3])]


async def test_a_loader_with_no_free_slot_does_not_hold_up_another(open_loader, held, timed, clock):
    rate = Rate(calls=1)
    stuck = await open_loader(held, rate=rate, max_batch_size=1, max_concurrency=1)
    await ask(stuck, 1, 2)
    await ask(await open_loader(timed, rate=rate), 3)
    await clock.advance(1)
    await held.calls[0].answer()
    assert (timed.starts, held.batches) == ([(1, [3])], [[1]])
    await clock.advance(1)
    assert held.batches == [[1], [2]]


async def test_a_new_loader_finds_the_span_as_a_closed_one_left_it(open_loader, timed, clock):
    rate = Rate(calls=1)
    async with DataLoader(timed, rate=rate) as loader:
        await loader.load(1)
    await ask(await open_loader(timed, rate=rate), 2)
    await clock.advance(1)
    assert timed.starts == [(0, [1]), (1, [2])]


def test_the_span_outlives_an_event_loop():
    starts = []

    async def request_data(items, emit):
        starts.append(time.monotonic())
        emit(items[0], None)

    async def main():
        await DataLoader(request_data, rate=rate).load(1)

    rate, began = Rate(calls=1, per=0.05), time.monotonic()
    asyncio.run(main())
    asyncio.run(main())
    assert starts[1] - began >= 0.05 - 1 / 1024


async def test_a_cancelled_batch_is_not_sent_and_costs_nothing(open_loader, timed, clock):
    loader = await open_loader(timed, rate=Rate(calls=1), max_batch_size=1)
    _, leaving, last = [await ask(loader, item) for item in range(3)]
    leaving.cancel()
    await clock.advance(1)
    assert (timed.starts, last.done) == ([(0, [0]), (1, [2])], True)
    (await ask(loader, 3)).cancel()
    await settle()
    assert (clock.timers, loader.stats().pending) == ([], 0)


async def test_closing_ends_the_wait_and_the_other_loader_goes_on(open_loader, timed, clock):
    rate = Rate(calls=1)
    closing, other = [await open_loader(timed, rate=rate) for _ in range(2)]
    await ask(closing, 0)
    job = await ask(closing, 1)
    await ask(other, 2)
    await closing.aclose()
    assert kinds(await job.result()) == [LoaderClosed]
    await clock.advance(1)
    assert (timed.starts, clock.timers) == ([(0, [0]), (1, [2])], [])


async def test_clearing_a_waiting_item_costs_no_second_fetch(open_loader, timed, clock):
    loader = await open_loader(timed, rate=Rate(calls=1))
    await ask(loader, 0)
    await ask(loader, 1)
    await loader.invalidate([1])
    await ask(loader, 1)
    await clock.advance(2)
    assert (timed.starts[1:], loader.state(1)) == ([(1, [1])], State.LOADED)


async def test_a_callback_can_wait_for_a_loader_with_its_rate_and_slot(open_loader, timed, clock):
    async def request_totals(items, emit):
        emit(items[0], await rows.load(f"row {items[0]}"))

    shared = {"rate": Rate(calls=1), "max_concurrency": Limiter(1), "max_batch_size": 1}
    rows = await open_loader(timed, **shared)
    job = await ask(await open_loader(request_totals, **shared), 1, 2)
    await clock.advance(3)
    assert await job.result() == ["vrow 1", "vrow 2"]
    assert timed.starts == [(1, ["row 1"]), (3, ["row 2"])]


async def test_a_callback_that_gave_up_on_one_item_still_gets_the_next(open_loader, timed, clock):
    async def request_totals(items, emit):
        with patience:
            await rows.load("slow")
        emit("all", await rows.load("next"))

    limiter, patience = Limiter(1), anyio.CancelScope()
    rows = await open_loader(timed, rate=Rate(calls=1), max_concurrency=limiter, max_batch_size=1)
    await ask(rows, "first")
    job = await ask(await open_loader(request_totals, max_concurrency=limiter), "all")
    await ask(rows, "slow")
    patience.cancel()
    await clock.advance(2)
    assert await job.result() == ["vnext"]
    assert timed.starts[1:] == [(1, ["next"]), (2, ["slow"])]


async def test_waiting_for_a_slot_is_not_counted_as_waiting_for_the_rate(open_loader, held, clock):
    loader = await open_loader(held, rate=Rate(calls=100), max_concurrency=1, max_batch_size=1)
    await ask(loader, 1, 2)
    await clock.advance(5)
    await answer_all(held)
    assert (held.batches, loader.stats().waited) == ([[1], [2]], 0)


async def test_store_hits_neither_count_nor_wait(world, timed, clock):
    await load(await world.remote(Source()), "a", "b", "c")
    loader = await world.local(timed, rate=Rate(calls=1))
    assert await load(loader, "a") == ["va"]
    await load(loader, 0)
    await ask(loader, "b", 1)
    await ask(loader, 2, "c")
    assert (loader.peek("b"), loader.peek("c"), timed.starts) == ("vb", "vc", [(0, [0])])
    await clock.advance(1)
    assert timed.starts == [(0, [0]), (1, [1, 2])]
    assert (await world.here.contents()).keys() == {"a", "b", "c", 0, 1, 2}


async def test_a_miss_that_waits_longer_than_its_lease_is_still_stored(world, timed, clock):
    loader = await world.local(timed, rate=Rate(calls=1, per=60))
    await ask(loader, 0)
    await ask(loader, 1)
    await clock.advance(59)
    await clock.advance(1)
    assert (await world.here.contents()).get(1) == "v1"


async def test_an_invalidation_reaches_a_miss_that_joined_another_batch(world, held, clock):
    loader = await world.local(held, rate=Rate(calls=1))
    for item in range(3):
        job = await ask(loader, item)
    await clock.advance(1)
    await loader.invalidate([2])
    await answer_all(held)
    assert (held.batches, await job.result(), loader.peek(2)) == ([[0], [1, 2]], ["v2"], None)
    assert (await world.here.contents()).get(2) != "v2"
