"""`weight=` and `max_batch_weight=` bound a call by what its items weigh."""

import math
from decimal import Decimal
from fractions import Fraction

import pytest

from dataloader import MultiplexUnsupported, Retry, RetryAfter, State
from tests.engine.kit import Source, settle, start
from tests.engine.metered_kit import Poison, answer_all, itself
from tests.engine.store_kit import load, world_fixture  # noqa: F401


@pytest.mark.parametrize(
    ("items", "batches"),
    [
        ([1, 2, 3], [[1, 2, 3]]),
        ([4, 6, 1], [[4, 6], [1]]),
        ([5, 6, 3, 2], [[5], [6, 3], [2]]),
        ([1, 2, 3, 0, 4], [[1, 2, 3, 0], [4]]),
        ([10, 1], [[10], [1]]),
        ([1, 11, 2], [[11], [1, 2]]),
        ([0, math.inf], [[math.inf], [0]]),
        ([9.5, 0.5, 0.25], [[9.5, 0.5], [0.25]]),
    ],
)
@pytest.mark.parametrize("singly", [False, True])
async def test_a_call_keeps_both_bounds_and_a_heavier_item_goes_alone(
    open_loader, source, items, batches, singly
):
    loader = await open_loader(source, weight=itself, max_batch_weight=10, max_batch_size=4)
    for wait in [loader.load(item) for item in items] if singly else [loader.load_many(items)]:
        await wait
    assert source.batches == batches


async def test_each_group_has_its_own_total(open_loader, source):
    loader = await open_loader(
        source, weight=itself, max_batch_weight=9, group_by=lambda item: item % 2
    )
    await loader.load_many([1, 2, 3, 4, 5, 6])
    assert sorted(source.batches) == [[1, 3, 5], [2, 4], [6]]


async def test_it_weighs_the_item_and_not_its_key(open_loader, source):
    loader = await open_loader(source, key=str.strip, weight=len, max_batch_weight=4)
    await loader.load_many(["a  ", "b  "])
    assert source.batches == [["a  "], ["b  "]]


async def test_an_item_that_leaves_makes_room(open_loader, held):
    loader = await open_loader(held, weight=itself, max_batch_weight=10, max_concurrency=1)
    _, _, leaving = [await start(lambda item=item: loader.load(item)) for item in (1, 2, 7)]
    leaving.cancel()
    await settle()
    await start(lambda: loader.load_many([8, 3]))
    await answer_all(held)
    assert held.batches == [[1], [2, 8], [3]]


@pytest.mark.parametrize(
    "error", [OSError(), Poison(), RetryAfter(1), MultiplexUnsupported()], ids=repr
)
async def test_it_is_computed_once_for_each_fetch(open_loader, held, clock, error):
    weighed, events = [], []

    def weigh(item):
        weighed.append(item)
        return item

    loader = await open_loader(
        held, weight=weigh, retry=Retry(), split_on=Poison, observers=[events.append]
    )
    await start(lambda: loader.load_many([1, 2, 2, 4]))
    await start(lambda: loader.load(1))
    held.calls[0].emit(4, "early")
    await held.calls[0].fail(error)
    await clock.advance(1)
    await answer_all(held)
    await loader.load_many([1, 2, 4])
    assert weighed == [1, 2, 4]
    weights = [event.weight for event in events if event.outcome is None]
    assert weights == [sum(batch) for batch in held.batches]
    await start(lambda: loader.refresh([2]))
    assert weighed == [1, 2, 4, 2]


@pytest.mark.parametrize(("options", "weight"), [({"weight": itself}, 7), ({}, 2)])
async def test_both_events_of_a_call_give_its_weight(open_loader, source, options, weight):
    events = []
    loader = await open_loader(source, observers=[events.append], **options)
    await loader.load_many([3, 4])
    await settle()
    assert [event.weight for event in events] == [weight, weight]


@pytest.mark.parametrize(
    ("weight", "error"),
    [(-1, ValueError), (math.nan, ValueError), ("3", TypeError), (None, TypeError)],
)
async def test_a_bad_weight_is_raised_at_the_call_with_nothing_queued(
    open_loader, source, weight, error
):
    loader = await open_loader(source, weight={1: 1, 2: 2, "bad": weight}.get, max_batch_size=1)
    with pytest.raises(error, match="weight"):
        loader.load_many([1, 2, "bad"])
    with pytest.raises(error, match="weight"):
        loader.load("bad")
    with pytest.raises(error, match="weight"):
        await loader.refresh([1, "bad"])
    with pytest.raises(error, match="weight"):
        await anext(loader.stream([1, "bad"]))
    await settle()
    stats = loader.stats()
    assert (source.batches, stats.pending, stats.misses) == ([], 0, 0)
    assert loader.state("bad") is State.NOT_LOADED


@pytest.mark.parametrize("number", [Decimal, Fraction, float])
async def test_any_kind_of_number_will_do(open_loader, source, number):
    loader = await open_loader(source, weight=number, max_batch_weight=5)
    await loader.load_many([2, 3, 4])
    assert source.batches == [[2, 3], [4]]


async def test_with_a_store_only_the_misses_are_counted(world, held):
    await load(await world.remote(Source()), 6)
    events = []
    loader = await world.local(
        held, weight=itself, max_batch_weight=10, max_concurrency=1, observers=[events.append]
    )
    for items in ([1], [6, 3], [5], [4]):
        await start(lambda items=items: loader.load_many(items))
    await answer_all(held)
    assert held.batches == [[1], [3, 5], [4]]
    assert [event.weight for event in events if event.outcome] == [1, 8, 4]
