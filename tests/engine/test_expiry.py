"""How long values and missing markers stay fresh."""

import asyncio
import math

import pytest

from dataloader import DataLoader, NotFound, State
from tests.engine.kit import settle, start


async def test_a_value_is_fresh_until_its_ttl(open_loader, source, clock, read):
    loader = await open_loader(source, ttl=10)
    for seconds in (0, 5, 4.5):  # a hit does not extend it
        await clock.advance(seconds)
        assert (await read(loader, 1), source.batches) == ("v1", [[1]])
    await clock.advance(0.5)
    source.value_of = str
    assert [await read(loader, 1), await read(loader, 1)] == ["1", "1"]
    assert source.batches == [[1], [1]]
    assert (loader.stats().hits, loader.stats().misses) == (3, 2)


@pytest.mark.parametrize("size", [10, 100_000])
async def test_only_expired_items_are_fetched_again(open_loader, source, clock, size):
    loader = await open_loader(source, ttl=10, max_cache_size=size)
    await loader.load_many([1, 2])
    await clock.advance(6)
    await loader.load_many([2, 3])
    await clock.advance(6)
    assert await loader.load_many([3, 2, 1, 2]) == ["v3", "v2", "v1", "v2"]
    assert source.batches == [[1, 2], [3], [2, 1]]


async def test_the_ttl_runs_from_the_emit(open_loader, held, clock):
    loader = await open_loader(held, ttl=10)
    await start(lambda: loader.load(1))
    await clock.advance(100)
    await held.calls[0].answer()
    await clock.advance(9)
    assert loader.state(1) is State.LOADED


async def test_a_ttl_of_zero_still_merges_and_answers(open_loader, source, clock):
    loader = await open_loader(source, ttl=0)
    first, second = loader.load(1), loader.load_many([1, 2])
    assert (await first, await second, await loader.load(1)) == ("v1", ["v1", "v2"], "v1")
    assert source.batches == [[1, 2], [1]]


@pytest.mark.parametrize(("ttl", "usual_lasts"), [(None, "d"), (10, None)])
async def test_an_emit_sets_its_own_ttl(open_loader, held, clock, ttl, usual_lasts):
    loader = await open_loader(held, ttl=ttl)
    await start(lambda: loader.load_many([1, 2, 3, 4]))
    emit = held.calls[0].emit
    emit(1, "a", ttl=1)
    emit.many({2: "b"}, ttl=20)
    emit(3, "c", ttl=None)
    emit(4, "d")
    for seconds, expected in [
        (0.5, ["a", "b", "c", "d"]),
        (0.5, [None, "b", "c", "d"]),
        (10, [None, "b", "c", usual_lasts]),
        (1e9, [None, None, "c", usual_lasts]),
    ]:
        await clock.advance(seconds)
        assert [loader.peek(item) for item in (1, 2, 3, 4)] == expected


@pytest.mark.parametrize(("first", "second", "expires"), [(None, 1, True), (1, None, False)])
async def test_a_new_value_brings_its_own_lifetime(open_loader, clock, first, second, expires):
    ttls = [first, second, None]

    async def request_data(items, emit):
        emit(1, len(ttls), ttl=ttls.pop(0))

    loader = await open_loader(request_data)
    assert [await loader.load(1), await loader.load(1)] == [3, 3]
    await loader.refresh()
    assert await loader.load(1) == 2
    await clock.advance(5)
    assert await loader.load(1) == (1 if expires else 2)


@pytest.mark.parametrize(
    ("ttl", "error"), [(-1, ValueError), (math.nan, ValueError), ("1", TypeError)]
)
async def test_a_bad_ttl_in_an_emit_settles_nothing(open_loader, held, ttl, error):
    loader = await open_loader(held)
    job = await start(lambda: loader.load(1))
    with pytest.raises(error, match="ttl"):
        held.calls[0].emit(1, "bad", ttl=ttl)
    with pytest.raises(error, match="ttl"):
        held.calls[0].emit.many({1: "bad"}, ttl=ttl)
    await held.calls[0].answer()
    assert await job.result() == "v1"


@pytest.mark.parametrize(
    ("options", "lifetime"),
    [({"ttl": 10}, 10), ({"missing_ttl": 2}, 2), ({"ttl": 1, "missing_ttl": 30}, 30)],
)
async def test_how_long_not_found_is_remembered(
    open_loader, source, clock, read, options, lifetime
):
    source.absent = {1}
    loader = await open_loader(source, **options)
    for seconds in (0, lifetime - 0.5):
        await clock.advance(seconds)
        with pytest.raises(NotFound):
            await read(loader, 1)
        assert (loader.state(1), source.batches) == (State.MISSING, [[1]])
    await clock.advance(0.5)
    source.absent = set()
    assert loader.state(1) is State.NOT_LOADED
    assert (await read(loader, 1), source.batches) == ("v1", [[1], [1]])


async def test_a_missing_ttl_of_zero_forgets_the_old_value_too(open_loader, source):
    loader = await open_loader(source, missing_ttl=0, on_missing=str)
    await loader.load_many([1, 2])
    source.absent = {1}
    await loader.refresh([1])
    assert (loader.state(1), loader.stats().size) == (State.NOT_LOADED, 1)
    assert [await loader.load_many([1, 2]) for _ in range(2)] == [["1", "v2"]] * 2
    assert source.batches == [[1, 2], [1], [1], [1]]


async def test_the_value_of_on_missing_follows_missing_ttl(open_loader, source, clock):
    source.absent = {1}
    loader = await open_loader(source, ttl=100, missing_ttl=1, on_missing=str)
    assert [await loader.load_many([1, 2]), await loader.load(1)] == [["1", "v2"], "1"]
    await clock.advance(1)
    assert (loader.peek(1), loader.peek(2)) == (None, "v2")
    assert (await loader.load(1), source.batches) == ("1", [[1, 2], [1]])


async def test_looking_at_an_expired_value_starts_nothing(open_loader, source, clock):
    loader = await open_loader(source, ttl=10)
    await loader.load(1)
    await clock.advance(10)
    assert (loader.state(1), loader.peek(1, "default")) == (State.STALE, "default")
    await settle()
    assert source.batches == [[1]]


async def test_a_primed_value_expires_and_replaces_an_expired_one(open_loader, source, clock):
    loader = await open_loader(source, ttl=10)
    loader.prime(1, "first")
    await clock.advance(9)
    loader.prime(1, "ignored")
    assert await loader.load(1) == "first"
    await clock.advance(1)
    loader.prime(1, "second")
    await clock.advance(9)
    assert (await loader.load(1), source.batches) == ("second", [])
    await clock.advance(1)
    assert await loader.load(1) == "v1"


async def test_an_evicted_entry_leaves_no_deadline(open_loader, clock):
    ttls = [1, None, None]

    async def request_data(items, emit):
        emit(items[0], "value", ttl=ttls.pop(0))

    loader = await open_loader(request_data, max_cache_size=1)
    for item in (1, 2, 1):
        await loader.load(item)
    await clock.advance(5)
    assert loader.state(1) is State.LOADED


async def test_expiry_sets_no_timer(open_loader, source, clock):
    source.absent = {0}
    loader = await open_loader(source, ttl=1, stale_while_revalidate=1, stale_if_error=1)
    await loader.load_many(range(50), return_exceptions=True)
    assert clock.timers == []
    await clock.advance(100)
    assert source.batches == [list(range(50))]


@pytest.mark.parametrize("options", [{}, {"ttl": math.inf}, {"missing_ttl": 0}])
async def test_the_clock_is_not_read_without_a_ttl(open_loader, source, clock, read, options):
    readings = []
    clock.now = lambda: readings.append(clock.time) or clock.time
    source.absent = {2}
    loader = await open_loader(source, on_missing=str, **options)
    loader.prime(3, "primed")
    assert [await read(loader, item) for item in (1, 1, 2, 3)] == ["v1", "v1", "2", "primed"]
    await loader.refresh()
    assert (loader.state(1), loader.peek(1), readings) == (State.LOADED, "v1", [])


def test_the_time_left_carries_over_to_a_loop_with_another_clock(source):
    class Loop(asyncio.SelectorEventLoop):
        def time(self):
            return self.seconds

    def load_at(*times):
        async def load():
            for loop.seconds in times:
                await loader.load(1)

        loop = Loop()
        loop.seconds = times[0]
        loop.run_until_complete(load())
        loop.close()
        return len(source.batches)

    loader = DataLoader(source, ttl=10)
    assert [load_at(100, 104), load_at(9000, 9003), load_at(0, 2), load_at(50, 51)] == [1, 1, 1, 2]
