"""Background work gives way to other callers, and does not starve."""

import pytest

from dataloader import Limiter, Rate, Retry, RetryAfter
from tests.engine.kit import Job, settle, start, turns
from tests.engine.metered_kit import Poison, TimedSource, answer_all
from tests.engine.store_kit import world_fixture  # noqa: F401


async def drain(stream):
    return [value async for _, value in stream]


@pytest.fixture(params=["load_many", "stream", "stream ahead", "refresh"])
def backfill(request):
    """`await backfill(loader, items)` starts each of the kinds of background work."""

    async def backfill(loader, items):
        work = {
            "load_many": lambda: loader.load_many(items, background=True),
            "stream": lambda: drain(loader.stream(items, background=True)),
            "stream ahead": lambda: drain(loader.stream(items, background=True, ahead=100)),
            "refresh": lambda: loader.refresh(items, background=True),
        }
        return await start(work[request.param])

    return backfill


@pytest.fixture
def open_busy(open_loader, held):
    """A loader whose only slot is taken by a call for "busy"."""

    async def open_busy(max_concurrency=1, **options):
        loader = await open_loader(held, max_concurrency=max_concurrency, **options)
        await start(lambda: loader.load("busy"))
        return loader

    return open_busy


async def in_background(loader, *items):
    return await start(lambda: loader.load_many(items, background=True))


async def test_alone_it_runs_like_any_other_work(open_loader, source, backfill):
    loader = await open_loader(source, max_batch_size=2)
    await (await backfill(loader, [1, 2, 3])).result()
    assert source.batches == [[1, 2], [3]]


async def test_a_later_foreground_item_goes_first(open_busy, held, backfill):
    loader = await open_busy(max_batch_size=2)
    job = await backfill(loader, [1, 2, 3])
    await start(lambda: loader.load("now"))
    await answer_all(held)
    await job.result()
    assert held.batches[1:] == [["now"], [1, 2], [3]]


async def test_it_takes_no_room_from_foreground_items(open_busy, held):
    loader = await open_busy(max_batch_size=2)
    await start(lambda: loader.load("a"))
    await in_background(loader, 1)
    await start(lambda: loader.load("b"))
    await answer_all(held)
    assert held.batches[1:] == [["a", "b"], [1]]


@pytest.mark.parametrize("foreground_first", [False, True], ids=["partial", "full"])
async def test_it_gives_way_to_an_item_of_the_same_turn(open_loader, clock, foreground_first):
    source = TimedSource(clock)
    loader = await open_loader(source, rate=Rate(calls=1), max_batch_size=2)
    if foreground_first:
        waits = [loader.load("now"), loader.load_many([1, 2], background=True)]
    else:
        waits = [loader.load_many([1], background=True), loader.load("now")]
    await clock.advance(1)
    for wait in waits:
        await wait
    assert source.starts[0] == (0, ["now"])


@pytest.mark.parametrize("has_rate", [False, True])
async def test_prefetching_does_not_break_up_a_foreground_batch(open_loader, source, has_rate):
    async def handle(item):
        await turns(item)
        wanted, prefetched = loader.load(item), loader.load_many([-item], background=True)
        return await wanted, await prefetched

    loader = await open_loader(source, rate=Rate(calls=100) if has_rate else None)
    for job in [Job(lambda item=item: handle(item)) for item in range(1, 7)]:
        await job.result()
    assert [sorted(batch) for batch in source.batches] == [[*range(1, 7)], [*range(-6, 0)]]


async def test_it_gets_one_start_in_ten(open_busy, held):
    loader = await open_busy(max_batch_size=1)
    await in_background(loader, "a", "b", "c", "d")
    await start(lambda: loader.load_many(range(20)))
    await answer_all(held)
    order = [*range(9), "a", *range(9, 18), "b", 18, 19, "c", "d"]
    assert held.batches[1:] == [[item] for item in order]


@pytest.mark.parametrize("how", ["load", "load_many", "stream", "refresh"])
async def test_a_foreground_caller_promotes_a_queued_item(open_busy, held, how):
    loader = await open_busy(max_batch_size=2)
    job = await in_background(loader, 1, 2, 3, 4)
    work = {
        "load": lambda: loader.load(4),
        "load_many": lambda: loader.load_many([4]),
        "stream": lambda: drain(loader.stream([4])),
        "refresh": lambda: loader.refresh([4]),
    }
    joiner = await start(work[how])
    await answer_all(held)
    await joiner.result()
    assert await job.result() == ["v1", "v2", "v3", "v4"]
    assert held.batches[1:] == [[4], [1, 2], [3]]


async def test_a_view_promotes_what_it_shows(open_busy, held):
    loader = await open_busy(max_batch_size=1)
    await in_background(loader, 1, 2)
    async with loader.watch([2]):
        await answer_all(held)
    assert held.batches[1:] == [[2], [1]]


async def test_a_background_caller_promotes_and_demotes_nothing(open_busy, held):
    loader = await open_busy(max_batch_size=1)
    await in_background(loader, 1, 2)
    await start(lambda: loader.load(3))
    await in_background(loader, 2, 3)
    await answer_all(held)
    assert held.batches[1:] == [[3], [1], [2]]


async def test_promoted_items_keep_their_weights_and_groups(open_busy, held):
    weighed = []

    def weigh(item):
        weighed.append(item)
        return len(item)

    loader = await open_busy(weight=weigh, max_batch_weight=4, group_by=lambda item: item[0])
    await in_background(loader, "aa", "aaa", "c", "a")
    await start(lambda: loader.load_many(["aaa", "aa", "c"]))
    await answer_all(held)
    assert held.batches[1:] == [["aaa"], ["aa"], ["c"], ["a"]]
    assert sorted(weighed) == ["a", "aa", "aaa", "busy", "c"]


async def test_joining_never_delays_an_item_that_was_about_to_be_sent(open_loader, clock):
    source = TimedSource(clock)
    loader = await open_loader(source, rate=Rate(calls=1), max_batch_size=2)
    backfill, wanted = loader.load_many([1, 2], background=True), loader.load(2)
    await clock.advance(1)
    assert (await backfill, await wanted) == (["v1", "v2"], "v2")
    assert [time for time, items in source.starts if 2 in items] == [0]


@pytest.mark.parametrize("error", [OSError(), Poison(), RetryAfter(0)], ids=repr)
async def test_what_is_sent_again_is_still_background_work(open_loader, held, clock, error):
    loader = await open_loader(held, max_concurrency=1, retry=Retry(backoff=0), split_on=Poison)
    job = await in_background(loader, 1, 2)
    await start(lambda: loader.load("a"))
    await held.calls[0].fail(error)
    await clock.advance(0)
    await start(lambda: loader.load("b"))
    await answer_all(held)
    assert (held.batches[1:3], await job.result()) == ([["a"], ["b"]], ["v1", "v2"])


async def test_halves_go_in_order_before_other_background_work(open_loader, held):
    loader = await open_loader(held, max_concurrency=1, max_batch_size=2, split_on=Poison)
    await in_background(loader, 1, 2, 3)
    await held.calls[0].fail(Poison())
    await answer_all(held)
    assert held.batches == [[1, 2], [1], [2], [3]]


async def test_a_foreground_caller_promotes_a_paused_batch(open_loader, held, clock):
    loader = await open_loader(held, max_concurrency=1)
    await in_background(loader, 1)
    await held.calls[0].fail(RetryAfter(1))
    await start(lambda: loader.load(1))
    await start(lambda: loader.load("later"))
    await clock.advance(1)
    await answer_all(held)
    assert held.batches == [[1], [1], ["later"]]


async def test_it_gives_way_across_a_limiter(open_loader, open_busy, held):
    limiter = Limiter(1)
    one = await open_busy(limiter, max_batch_size=1)
    other = await open_loader(held, max_concurrency=limiter, max_batch_size=1)
    await in_background(one, "a", "b")
    await start(lambda: other.load_many(range(10)))
    await answer_all(held)
    assert held.batches[1:] == [[item] for item in [*range(9), "a", 9, "b"]]


async def test_it_gives_way_across_a_rate(open_loader, source, clock):
    rate = Rate(calls=1)
    one, other = [await open_loader(source, rate=rate, max_batch_size=1) for _ in range(2)]
    await in_background(one, "first", "a", "b")
    await start(lambda: other.load_many(range(10)))
    await clock.advance(12)
    assert source.batches[1:] == [[item] for item in [*range(9), "a", 9, "b"]]


async def test_with_a_store_it_gives_way_and_is_promoted(world, held):
    loader = await world.local(held, max_concurrency=1, max_batch_size=1)
    await in_background(loader, 1, 2, 3)
    await start(lambda: loader.load("now"))
    await start(lambda: loader.load(3))
    await answer_all(held)
    assert held.batches == [[1], ["now"], [3], [2]]
    assert await world.here.contents() == {1: "v1", 2: "v2", 3: "v3", "now": "vnow"}


@pytest.mark.parametrize("promoted", [False, True])
async def test_a_callback_can_wait_for_it_with_the_only_slot(open_loader, held, promoted):
    async def request_totals(items, emit):
        emit("all", await rows.load_many([1, 2], background=True))

    limiter = Limiter(1)
    rows = await open_loader(held, max_concurrency=limiter, max_batch_size=1)
    totals = await open_loader(request_totals, max_concurrency=limiter)
    job = await start(lambda: totals.load("all"))
    if promoted:
        Job(lambda: rows.load(2))
        await settle()
    await answer_all(held)
    assert (await job.result(), held.batches) == (["v1", "v2"], [[1], [2]])


async def test_a_promoted_item_outlives_its_background_caller(open_busy, held):
    loader = await open_busy()
    job = await in_background(loader, 1, 2)
    joiner = await start(lambda: loader.load(2))
    job.cancel()
    await settle()
    await answer_all(held)
    assert (await joiner.result(), held.batches[1:]) == ("v2", [[2]])


async def test_a_view_does_not_promote_a_background_refresh(open_loader, held):
    loader = await open_loader(held, max_concurrency=1, max_batch_size=1)
    loader.prime("shown", "old")
    async with loader.watch(["shown"]):
        await start(lambda: loader.load("running"))
        await start(lambda: loader.refresh(["shown"], background=True))
        await start(lambda: loader.load("urgent"))
        await held.calls[0].answer()
    assert held.batches == [["running"], ["urgent"]]
