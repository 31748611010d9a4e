"""`split_on=` halves a refused batch until the bad item is alone."""

import pytest

from dataloader import MultiplexUnsupported, Retry
from tests.engine.kit import start
from tests.engine.metered_kit import Poison, PoisonedSource, answer_all, kinds
from tests.engine.store_kit import load, world_fixture  # noqa: F401


@pytest.mark.parametrize("bad", [0, 21, 63])
async def test_one_bad_item_in_64_fails_alone_in_13_calls(open_loader, bad, caplog):
    source = PoisonedSource(bad)
    loader = await open_loader(source, split_on=Poison)
    answers = await loader.load_many(range(64), return_exceptions=True)
    assert kinds(answers) == [Poison if item == bad else f"v{item}" for item in range(64)]
    assert (answers[bad].args, len(source.batches), caplog.records) == ((bad,), 13, [])
    stats = loader.stats()
    assert (stats.splits, stats.errors, stats.retries, stats.pending) == (6, 1, 0, 0)


@pytest.mark.parametrize(
    "split_on", [Poison, Exception, (KeyError, Poison), [Poison], lambda error: 2 in error.args]
)
async def test_it_takes_types_or_a_predicate(open_loader, split_on):
    source = PoisonedSource(2)
    loader = await open_loader(source, split_on=split_on, max_concurrency=1)
    answers = await loader.load_many([1, 2, 3], return_exceptions=True)
    assert kinds(answers) == ["v1", Poison, "v3"]
    assert sorted(source.batches) == [[1], [1, 2], [1, 2, 3], [2], [3]]


@pytest.mark.parametrize("split_on", [KeyError, lambda error: False, lambda error: 1 / 0])
async def test_another_error_fails_the_whole_batch(open_loader, split_on):
    loader = await open_loader(source := PoisonedSource(2), split_on=split_on)
    assert kinds(await loader.load_many([1, 2], return_exceptions=True)) == [Poison, Poison]
    assert (source.batches, loader.stats().splits) == ([[1, 2]], 0)


async def test_only_the_unsettled_are_halved_and_they_go_first(open_loader, held):
    loader = await open_loader(held, split_on=Poison, max_batch_size=6, max_concurrency=1)
    await start(lambda: loader.load_many(range(7), return_exceptions=True))
    held.calls[0].emit(0, "early")
    held.calls[0].emit.error(3, OSError())
    await held.calls[0].fail(Poison())
    await start(lambda: loader.load(7))
    await answer_all(held)
    assert held.batches[1:] == [[1, 2], [4, 5], [6, 7]]


async def test_the_last_unsettled_item_is_blamed_only_for_a_call_of_its_own(open_loader, held):
    loader = await open_loader(held, split_on=Poison)
    job = await start(lambda: loader.load_many([1, 2]))
    held.calls[0].emit(1, "v1")
    await held.calls[0].fail(Poison())
    await held.calls[1].answer()
    assert (await job.result(), held.batches) == (["v1", "v2"], [[1, 2], [2]])


async def test_it_comes_before_retry(open_loader, clock):
    source = PoisonedSource(2)
    loader = await open_loader(source, split_on=Poison, retry=Retry(on=Exception))
    assert kinds(await loader.load_many([1, 2], return_exceptions=True)) == ["v1", Poison]
    assert (sorted(source.batches), clock.timers) == ([[1], [1, 2], [2]], [])


async def test_a_half_is_retried_for_another_error(open_loader, held, clock):
    loader = await open_loader(held, split_on=Poison, retry=Retry(attempts=2), max_concurrency=1)
    job = await start(lambda: loader.load_many([1, 2]))
    await held.calls[0].fail(Poison())
    await held.calls[1].fail(OSError())
    await clock.advance(1)
    await answer_all(held)
    assert (await job.result(), held.batches[1:]) == (["v1", "v2"], [[1], [2], [1]])


async def test_it_comes_after_multiplex_unsupported(open_loader, held):
    loader = await open_loader(held, split_on=Exception)
    await start(lambda: loader.load_many([1, 2, 3, 4]))
    await held.calls[0].fail(MultiplexUnsupported())
    assert (sorted(held.batches[1:]), loader.stats().splits) == ([[1], [2], [3], [4]], 0)


async def test_a_timeout_can_split_and_each_half_has_its_own(open_loader, held, clock):
    loader = await open_loader(held, split_on=TimeoutError, timeout=1, max_concurrency=1)
    job = await start(lambda: loader.load_many([1, 2], return_exceptions=True))
    await clock.advance(2.5)
    await held.calls[2].answer()
    assert (kinds(await job.result()), held.batches) == ([TimeoutError, "v2"], [[1, 2], [1], [2]])


async def test_the_good_items_are_stored_and_the_bad_one_is_released(world):
    loader = await world.local(PoisonedSource(2), split_on=Poison)
    assert kinds(await load(loader, 1, 2, 3)) == ["v1", Poison, "v3"]
    other = await world.remote(source := PoisonedSource())
    job = await start(lambda: other.load_many([1, 2, 3]))
    assert (await job.result(), source.batches) == (["v1", "v2", "v3"], [[2]])
