"""`refresh` fetches again while readers go on getting the values held."""

import pytest

from dataloader import MultiplexUnsupported, NotFound, Overloaded, State
from tests.engine.kit import settle, start


@pytest.fixture
def open_primed(open_loader, held):
    async def open_primed(items, **options):
        loader = await open_loader(held, **options)
        for item in items:
            loader.prime(item, "old")
        return loader

    return open_primed


async def test_readers_get_the_held_value_until_the_new_one_lands(open_primed, held):
    loader = await open_primed([1, 2])
    refresh = await start(loader.refresh)
    assert (loader.state(1), await loader.load(1)) == (State.STALE, "old")
    held.calls[0].emit(1, "new")
    assert (loader.state(1), await loader.load(1)) == (State.LOADED, "new")
    assert await loader.load_many([1, 2]) == ["new", "old"]
    await settle()
    assert not refresh.done
    await held.calls[0].answer({2: "new"})
    assert await refresh.result() is None
    assert held.batches == [[1, 2]]


async def test_it_goes_in_bounded_batches_by_group(open_loader, source):
    loader = await open_loader(source, max_batch_size=2, group_by=lambda item: item[0])
    await loader.refresh()
    for item in ("a1", "b1", "a2", "a3"):
        loader.prime(item, "old")
    await loader.refresh([])
    await loader.refresh()
    assert sorted(source.batches) == [["a1", "a2"], ["a3"], ["b1"]]


async def test_named_items_are_fetched_once_whether_held_or_not(open_primed, held):
    loader = await open_primed([1, 2])
    await start(lambda: loader.refresh([2, 3, 2]))
    reader = await start(lambda: loader.load_many([1, 3]))
    await held.calls[0].answer()
    assert await reader.result() == ["old", "v3"]
    assert held.batches == [[2, 3]]


async def test_refreshes_let_a_running_fetch_end_and_share_one_follow_up(open_primed, held):
    loader = await open_primed([1])
    first = await start(loader.refresh)
    later = [await start(loader.refresh) for _ in range(3)]
    assert held.batches == [[1]]
    await held.calls[0].answer({1: "first"})
    assert (first.done, loader.peek(1)) == (True, "first")
    assert not any(job.done for job in later)
    await held.calls[1].answer({1: "second"})
    assert [await job.result() for job in later] == [None] * 3
    assert (loader.peek(1), held.batches) == ("second", [[1], [1]])


async def test_it_joins_a_fetch_that_is_only_queued(open_primed, held):
    loader = await open_primed([], max_concurrency=1)
    await start(lambda: loader.load(0))
    await start(lambda: loader.load(1))
    refresh = await start(lambda: loader.refresh([1]))
    await held.calls[0].answer()
    await held.calls[1].answer()
    assert await refresh.result() is None
    assert held.batches == [[0], [1]]


@pytest.mark.parametrize("error", [OSError(), MultiplexUnsupported()])
async def test_it_fetches_anew_however_the_earlier_fetch_ends(open_primed, held, error):
    loader = await open_primed([])
    await start(lambda: loader.load(1))
    refresh = await start(lambda: loader.refresh([1]))
    await held.calls[0].fail(error)
    if isinstance(error, MultiplexUnsupported):
        await held.calls[1].answer({1: "resent"})
    assert not refresh.done
    await held.calls[-1].answer({1: "new"})
    assert (await refresh.result(), loader.peek(1), held.running) == (None, "new", [])


async def test_items_go_missing_and_come_back(open_loader, source):
    loader = await open_loader(source)
    source.absent = {2}
    await loader.load_many([1, 2], return_exceptions=True)
    source.absent = {1}
    await loader.refresh()
    assert (loader.state(1), await loader.load(2)) == (State.MISSING, "v2")
    with pytest.raises(NotFound):
        await loader.load(1)
    assert source.batches == [[1, 2], [1, 2]]


async def test_failures_keep_their_values_and_the_first_is_raised_at_the_end(open_primed, held):
    loader = await open_primed([1, 2, 3], max_batch_size=1)
    refresh = await start(loader.refresh)
    await held.calls[1].fail(OSError("first"))
    await held.calls[0].fail(OSError("second"))
    assert not refresh.done
    await held.calls[2].answer()
    with pytest.raises(OSError, match="first"):
        await refresh.result()
    assert await loader.load_many([1, 2, 3]) == ["old", "old", "v3"]
    assert (loader.state(1), held.batches) == (State.LOADED, [[1], [2], [3]])


async def test_an_item_cleared_meanwhile_is_not_brought_back(open_primed, held):
    loader = await open_primed([1, 2])
    refresh = await start(loader.refresh)
    loader.clear(1)
    await held.calls[0].answer()
    assert (await refresh.result(), loader.peek(1), loader.peek(2)) == (None, None, "v2")


@pytest.mark.parametrize(("cancelled", "batches"), [(1, [[1], [1]]), (2, [[1]])])
async def test_the_follow_up_goes_unless_all_are_cancelled(open_primed, held, cancelled, batches):
    loader = await open_primed([1])
    await start(loader.refresh)
    later = [await start(loader.refresh) for _ in range(2)]
    for job in later[:cancelled]:
        job.cancel()
    await settle()
    await held.calls[0].answer()
    assert held.batches == batches


async def test_one_that_would_pass_max_pending_queues_nothing(open_primed, held):
    loader = await open_primed([1, 2, 3], max_pending=2)
    with pytest.raises(Overloaded):
        await loader.refresh()
    await settle()
    assert (held.batches, loader.stats().pending) == ([], 0)
