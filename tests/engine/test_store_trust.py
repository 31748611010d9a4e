"""A memory is trusted only while notices are heard, and every item can be forgotten everywhere."""

import enum
import gc
import weakref
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from dataloader import DataLoader, StoreError
from dataloader._core import cache
from dataloader._tier import identities
from tests.engine.kit import settle, start
from tests.engine.screen import updates
from tests.engine.store_kit import NAME, Spy, change, load, options_for, world_fixture  # noqa: F401


class Plan(enum.Enum):
    FREE = 1


@dataclass(frozen=True)
class UserId:
    id: object


REPEATED = datetime(2026, 11, 1, 1, tzinfo=ZoneInfo("America/New_York"))
UNSTORED = object()


async def test_a_memory_lasts_while_notices_are_heard(world, source, clock):
    loader = await world.local(source)
    await load(loader, 1)
    await clock.advance(10)
    assert loader.peek(1) == "v1"


async def test_a_loader_that_cannot_subscribe_keeps_nothing_for_long(world, source, clock, caplog):
    world.here.failing = {"listen"}
    loader, other = await world.local(source), await world.remote(source)
    for round_number in range(3):
        source.value_of = lambda item, value=round_number: value
        await other.invalidate([1])
        await clock.advance(2)
        assert (await load(loader, 1), loader.peek(1)) == ([round_number], round_number)
    assert ["cannot hear" in message for message in caplog.messages] == [True]


async def test_a_view_is_told_when_trust_runs_out(world, source, clock):
    world.here.failing = {"listen"}
    loader, other = await world.local(source), await world.remote(source)
    async with loader.watch([1]) as view:
        await settle()
        change(source)
        await other.invalidate([1])
        await clock.advance(2)
        assert (await updates(view))[-1] == (1, "loaded", "new1")


async def test_a_loop_that_stood_still_does_not_answer_from_memory(world, source, clock, read):
    loader, other = await world.local(source), await world.remote(source)
    await load(loader, 1)
    world.here.hold("hear")
    change(source)
    await other.invalidate([1])
    clock.time += 2
    assert (loader.peek(1), await read(loader, 1)) == (None, "new1")


@pytest.mark.parametrize("is_invalidated", [False, True])
async def test_a_fetch_that_outlasts_a_stall_is_stored_if_its_lease_holds(
    world, held, clock, is_invalidated
):
    loader, other = await world.local(held), await world.remote(held)
    await start(lambda: loader.load(1))
    world.here.hold("hear")
    await other.invalidate([1] if is_invalidated else [2])
    clock.time += 2
    await start(lambda: loader.load(3))
    await held.calls[0].answer({1: "slow"})
    assert (loader.peek(1), await world.here.contents()) == (
        None,
        {} if is_invalidated else {1: "slow"},
    )


@pytest.mark.parametrize("how", ["invalidate", "refresh"])
@pytest.mark.parametrize(
    ("item", "equal", "spares_others"),
    [
        (UserId(1), UserId(1.0), True),
        ((Plan.FREE, 1), (Plan.FREE, 1), True),
        (REPEATED, REPEATED.replace(fold=1), False),
        (UNSTORED, UNSTORED, False),
        (7, Fraction(7), False),
        (Fraction(7), 7, True),
        (UserId(Fraction(7)), UserId(7), False),
    ],
    ids=[
        "dataclass",
        "enum",
        "repeated hour",
        "unstored",
        "by a stranger",
        "stranger",
        "in a class",
    ],
)
async def test_an_equal_item_is_forgotten_everywhere(
    world, source, how, item, equal, spares_others
):
    source.value_of = lambda item: "old"
    loader, sibling, other = (
        await world.local(source),
        await world.local(source),
        await world.remote(source),
    )
    for each in (sibling, other):
        await load(each, item, "unrelated")
    source.value_of = lambda item: "new"
    await getattr(loader, how)([equal])
    await settle()
    for each in (sibling, other):
        assert (each.peek("unrelated") is not None) == spares_others
        assert await load(each, item) == ["new"]


async def test_a_primed_or_keyed_dataclass_is_forgotten(world, source):
    loader, other = await world.local(source, key=UserId), await world.remote(source, key=UserId)
    other.prime(1, "primed")
    await load(other, 2, 3)
    await loader.invalidate([1, 2])
    await settle()
    assert [other.peek(item) for item in (1, 2, 3)] == [None, None, "v3"]


async def test_a_dataclass_that_is_primed_while_it_is_queued_is_forgotten(world, source):
    loader, other = await world.local(source), await world.remote(source)
    queued = loader.load(UserId(1))
    loader.prime(UserId(1), "primed")
    assert await queued == "primed"
    await other.invalidate([UserId(1)])
    await settle()
    assert loader.peek(UserId(1)) is None


async def test_a_watched_dataclass_is_recognised_after_its_eviction(world, source, monkeypatch):
    monkeypatch.setattr(identities, "FEWEST_TO_PRUNE", 2)
    source.value_of = lambda item: "old"
    loader, other = await world.local(source, max_cache_size=2), await world.remote(source)
    async with loader.watch([UserId(0)]) as view:
        for number in range(1, 10):
            await load(loader, UserId(number))
        source.value_of = lambda item: "new"
        await other.invalidate([UserId(0)])
        assert (await updates(view))[-1] == (UserId(0), "loaded", "new")


@pytest.mark.parametrize("unused_for", [1, 2])
async def test_what_is_primed_before_the_first_use_is_not_trusted_for_long(
    world, source, clock, monkeypatch, unused_for
):
    monkeypatch.setattr(cache, "time", SimpleNamespace(monotonic=clock.now))
    loader, other = DataLoader(source, **options_for(world.here)), await world.remote(source)
    loader.prime(1, "primed")
    await other.invalidate([1])
    await clock.advance(unused_for)
    early = "primed" if unused_for < 2 else None
    assert loader.peek(1) == early
    async with loader:
        assert loader.peek(1) == early
        await clock.advance(2 - unused_for)
        assert await load(loader, 1) == ["v1"]


async def test_what_is_primed_before_the_subscription_begins_is_not_trusted_for_long(
    world, source, clock
):
    world.here.hold("listen")
    loader, other = await world.local(source), await world.remote(source)
    loader.prime(1, "primed")
    await other.invalidate([1])
    await world.here.release()
    async with loader.watch([1]) as view:
        assert (await updates(view))[-1] == (1, "loaded", "primed")
        await clock.advance(1.8)
        assert (await updates(view))[-1] == (1, "loaded", "v1")
    loader.prime(2, "primed")
    await clock.advance(5)
    assert loader.peek(2) == "primed"


async def test_a_store_written_for_release_0_1_may_have_a_subscribe_of_its_own(
    world, source, clock, caplog
):
    class Bus(Spy):
        def subscribe(self, channel, handler):
            raise AssertionError("this is no part of the protocol")

    world.here = Bus(world.here.url)
    loader = await world.local(source)
    await load(loader, 1)
    await clock.advance(3)
    assert (loader.peek(1), caplog.messages) == ("v1", [])


async def test_what_is_kept_to_recognise_items_is_bounded(world, source, monkeypatch):
    monkeypatch.setattr(identities, "FEWEST_TO_PRUNE", 2)
    loader, other = await world.local(source, max_cache_size=2), await world.remote(source)
    alive = weakref.WeakSet()
    for number in range(30):
        alive.add(item := UserId(number))
        await load(loader, item)
    source.batches.clear()
    gc.collect()
    assert len(alive) < 10
    await other.invalidate([UserId(28), UserId(29)])
    await settle()
    assert [loader.peek(UserId(number)) for number in (28, 29)] == [None, None]


@pytest.mark.parametrize("items", [None, [1]])
async def test_a_worker_that_may_not_publish_deletes_only_once(world, source, clock, items):
    loader, other = await world.local(source, max_cache_size=0), await world.remote(source)
    world.here.failing = {"notify", "invalidate"}
    with pytest.raises(StoreError):
        await (loader.invalidate_all() if items is None else loader.invalidate(items))
    await world.here.operations()
    await load(other, 2)
    await clock.advance(5)
    assert await world.here.operations() == [("notify", [])] * 5
    assert (await load(loader, 2), loader.stats().store_hits) == (["v2"], 1)


async def test_a_clearing_that_keeps_failing_is_tried_less_and_less(world, source, clock):
    loader = await world.local(source)
    world.here.failing = {"clear"}
    with pytest.raises(StoreError):
        await loader.invalidate_all()
    await clock.advance(16)
    assert (await world.here.operations()).count(("clear", NAME)) == 5


async def test_a_store_that_fails_on_and_off_is_not_warned_of_each_time(world, source, caplog):
    loader = await world.local(source)
    world.here.failing = {"clear"}
    for item in range(5):
        with pytest.raises(StoreError):
            await loader.invalidate_all()
        await loader.invalidate([item])
    assert len(caplog.messages) == 1
