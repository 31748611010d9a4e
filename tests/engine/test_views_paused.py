"""A paused view fetches nothing until it resumes."""

import pytest

from dataloader import MultiplexUnsupported, Retry
from tests.engine.kit import settle, start
from tests.engine.screen import updates


async def test_what_piles_up_goes_as_one_batch(open_loader, source):
    loader = await open_loader(source)
    loader.prime(0, "old")
    async with loader.watch([0, 1, 2]) as view:
        view.pause()
        view.set_items([0, 1, 3])
        loader.clear(0)
        settled = await start(view.settled)
        await loader.refresh()
        assert await updates(view) == [(item, "loading", None) for item in (0, 1, 3)]
        assert (source.batches, view.loading, settled.done) == ([], True, False)
        view.resume()
        view.resume()
        await settled.result()
        assert source.batches == [[1, 3, 0]]


async def test_it_can_be_entered_paused(open_loader, source):
    view = (await open_loader(source)).watch([1])
    view.pause()
    async with view:
        assert (await updates(view), source.batches) == ([(1, "loading", None)], [])
        view.resume()
        assert await updates(view) == [(1, "loaded", "v1")]


async def test_a_running_fetch_lands_and_a_queued_one_is_held(open_loader, held):
    loader = await open_loader(held, max_batch_size=1, max_concurrency=1, cancel_abandoned=True)
    async with loader.watch([1, 2]) as view:
        await updates(view)
        view.pause()
        await settle()
        await held.calls[0].answer()
        assert (await updates(view), held.batches) == ([(1, "loaded", "v1")], [[1]])
        view.resume()
        await settle()
        assert held.batches == [[1], [2]]


async def test_it_holds_back_nobody_else_and_shows_their_results(open_loader, source):
    loader = await open_loader(source)
    async with loader.watch([1, 2]) as paused, loader.watch([1]):
        paused.pause()
        assert await updates(paused) == [(1, "loaded", "v1"), (2, "loading", None)]
        await loader.load(2)
        assert (await updates(paused), paused.loading) == ([(2, "loaded", "v2")], False)
        paused.resume()
        await settle()
        assert source.batches == [[1], [2]]


async def test_a_retry_that_was_waiting_is_held(open_loader, held, clock):
    loader = await open_loader(held, retry=Retry())
    async with loader.watch([1]) as view:
        await settle()
        await held.calls[0].fail(OSError())
        view.pause()
        await clock.advance(10)
        assert held.batches == [[1]]
        view.resume()
        await settle()
        assert held.batches == [[1], [1]]


@pytest.mark.parametrize("error", [OSError, MultiplexUnsupported])
async def test_a_call_that_fails_during_the_pause_is_not_sent_again(
    open_loader, held, clock, error
):
    loader = await open_loader(held, retry=Retry())
    async with loader.watch([1, 2]) as view:
        await settle()
        view.pause()
        await held.calls[0].fail(error())
        await clock.advance(10)
        assert held.batches == [[1, 2]]


async def test_each_item_counts_once_however_often_it_is_paused(open_loader, source):
    loader = await open_loader(source)
    async with loader.watch([1, 2]) as view:
        for _ in range(3):
            view.pause()
            view.resume()
        await view.settled()
    stats = loader.stats()
    assert (stats.hits, stats.coalesced, stats.misses, source.batches) == (0, 0, 2, [[1, 2]])
