"""A view reports each item's state, then each change."""

import pytest

from dataloader import LoaderClosed, Overloaded, State
from tests.engine.kit import settle, start
from tests.engine.screen import updates


async def test_it_reports_states_then_changes_as_they_stream(open_loader, held):
    loader = await open_loader(held)
    loader.prime(1, "held")
    async with loader.watch([1, 2, 3, 4, 2]) as view:
        loading = [(item, "loading", None) for item in (2, 3, 4)]
        assert await updates(view) == [(1, "loaded", "held"), *loading]
        settled = await start(view.settled)
        held.calls[0].emit(3, "first")
        held.calls[0].emit.error(4, error := OSError())
        assert await updates(view) == [(3, "loaded", "first"), (4, "failed", None, error)]
        assert (view.loading, settled.done) == (True, False)
        await held.calls[0].finish()
        assert await updates(view) == [(2, "missing", None)]
        assert (view.loading, settled.done, held.batches) == (False, True, [[2, 3, 4]])


async def test_a_missing_item_shows_the_value_of_on_missing(open_loader, source):
    source.absent = {1}
    loader = await open_loader(source, on_missing=str)
    for _ in range(2):
        async with loader.watch([1]) as view:
            assert await updates(view) == [(1, "missing", "1")]
    assert source.batches == [[1]]


async def test_a_wider_selection_fetches_only_the_new_items(open_loader, held):
    loader = await open_loader(held, max_cache_size=0)
    async with loader.watch([1, 2]) as view:
        await settle()
        held.calls[0].emit(1, "v1")
        await updates(view)
        view.set_items([3, 2, 1])
        assert await updates(view) == [(3, "loading", None)]
        assert held.batches == [[1, 2], [3]]


async def test_a_narrower_one_disturbs_nothing_and_hides_late_answers(open_loader, held):
    loader = await open_loader(held, cancel_abandoned=True)
    async with loader.watch([1, 2, 3]) as view:
        await updates(view)
        held.calls[0].emit(3, "unread")
        view.set_items([1])
        assert await updates(view) == []
        await held.calls[0].answer({1: "v1", 2: "late"})
        assert await updates(view) == [(1, "loaded", "v1")]
        view.set_items([1, 2])
        assert (await updates(view), held.batches) == ([(2, "loaded", "late")], [[1, 2, 3]])


async def test_a_removed_item_is_not_fetched_and_ends_the_spinner(open_loader, held):
    loader = await open_loader(held)
    async with loader.watch([1, 2]) as view:
        view.set_items([2])
        settled = await start(view.settled)
        view.set_items([])
        assert (await settled.result(), held.batches) == (None, [[2]])
        view.set_items([2])
        await held.calls[0].answer()
        assert (await updates(view), held.batches) == ([(2, "loaded", "v2")], [[2]])


async def test_views_and_loads_share_a_fetch_that_was_running(open_loader, held):
    loader = await open_loader(held, cancel_abandoned=True)
    job = await start(lambda: loader.load(1))
    async with loader.watch([1]) as view:
        async with loader.watch([1]):
            job.cancel()
        await settle()
        await held.calls[0].answer()
        assert (await updates(view), held.batches) == ([(1, "loaded", "v1")], [[1]])


@pytest.mark.parametrize("change", ["clear", "clear_all", "invalidate", "invalidate_all"])
async def test_forgetting_refetches_and_hides_the_older_answer(open_loader, held, change):
    loader = await open_loader(held)
    async with loader.watch([1]) as view:
        for value in ("voided while loading", "voided too"):
            await updates(view)
            match change:
                case "clear":
                    loader.clear(1)
                case "clear_all":
                    loader.clear_all()
                case "invalidate":
                    await loader.invalidate([1])
                case "invalidate_all":
                    await loader.invalidate_all()
            await settle()
            await held.calls[-2].answer({1: value})
            assert (await updates(view), view.loading) == ([], True)
        await held.calls[-1].answer()
        assert (await updates(view), held.batches) == ([(1, "loaded", "v1")], [[1]] * 3)
        loader.clear(1)
        assert await updates(view) == [(1, "loading", None)]


@pytest.mark.parametrize("size", [0, 10])
async def test_a_refresh_keeps_the_old_value_on_screen(open_loader, held, size):
    loader = await open_loader(held, max_cache_size=size)
    async with loader.watch([1, 2, 3]) as view:
        await settle()
        await held.calls[0].answer()
        await updates(view)
        refresh = await start(loader.refresh)
        assert await updates(view) == [(item, "stale", f"v{item}") for item in (1, 2, 3)]
        assert view.loading
        held.calls[1].emit.error(2, error := OSError())
        await held.calls[1].answer({1: "new"})
        expected = [(2, "loaded", "v2", error), (1, "loaded", "new"), (3, "missing", None)]
        assert (await updates(view), refresh.error, view.loading) == (expected, error, False)


async def test_a_failed_refresh_keeps_an_expired_value_on_screen(open_loader, held, clock):
    loader = await open_loader(held, ttl=1)
    loader.prime(1, "old")
    async with loader.watch([1]) as view:
        await clock.advance(5)
        await start(loader.refresh)
        await held.calls[0].fail(error := OSError())
        assert loader.state(1) is State.STALE
        assert await updates(view) == [(1, "stale", "old", error)]


async def test_a_refresh_during_a_fetch_spins_until_its_own_lands(open_loader, held):
    loader = await open_loader(held)
    async with loader.watch([1]) as view:
        await settle()
        await start(loader.refresh)
        settled = await start(view.settled)
        held.calls[0].emit(1, "before the refresh")
        await settle()
        spinner = (view.loading, settled.done)
        await held.calls[0].finish()
        await held.calls[1].answer()
        assert await updates(view) == [(1, "loaded", "v1")]
        assert spinner == (True, False)


async def test_a_failed_item_waits_for_a_refresh(open_loader, held, clock):
    loader = await open_loader(held)
    async with loader.watch([1]) as view:
        await settle()
        await held.calls[0].fail(OSError())
        view.set_items([1])
        view.pause()
        view.resume()
        await clock.advance(1000)
        assert (held.batches, view.loading) == ([[1]], False)
        await start(loader.refresh)
        assert await updates(view) == [(1, "loading", None)]
        await held.calls[1].answer()
        assert await updates(view) == [(1, "loaded", "v1")]


@pytest.mark.parametrize(
    "options", [{"max_cache_size": 0}, {"max_cache_size": 2}, {"ttl": 0}, {"ttl": 5}]
)
async def test_eviction_and_expiry_are_not_changes(open_loader, source, clock, options):
    loader = await open_loader(source, **options)
    async with loader.watch(range(5)) as view:
        assert await updates(view) == [(item, "loaded", f"v{item}") for item in range(5)]
        await loader.load_many([8, 9])
        await clock.advance(100)
        assert (await updates(view), source.batches) == ([], [[0, 1, 2, 3, 4], [8, 9]])


async def test_an_expired_value_is_shown_while_it_is_fetched(open_loader, held, clock):
    loader = await open_loader(held, ttl=1)
    loader.prime(1, "old")
    await clock.advance(1)
    async with loader.watch([1]) as view:
        assert (await updates(view), held.batches) == ([(1, "stale", "old")], [[1]])


async def test_a_slow_reader_gets_the_latest_of_each_item(open_loader, held):
    loader = await open_loader(held)
    async with loader.watch([1, 2]) as view:
        await settle()
        for value in range(100):
            loader.prime(1 + value % 2, value, force=True)
        await held.calls[0].answer()
        assert await updates(view) == [(1, "loaded", 98), (2, "loaded", 99)]


async def test_items_are_reported_as_the_view_asked_for_them(open_loader, source):
    loader = await open_loader(source, key=str)
    await loader.load(1)
    async with loader.watch(["1"]) as view:
        await loader.invalidate([1])
        assert [update[:2] for update in await updates(view)] == [("1", "loaded")]


async def test_a_refused_selection_changes_nothing(open_loader, source):
    loader = await open_loader(source, max_pending=2)
    with pytest.raises(TypeError, match="str"):
        loader.watch("abc")
    with pytest.raises(Overloaded):
        await loader.watch([7, 8, 9]).__aenter__()
    async with loader.watch([1]) as view:
        for items, error in [([2, 3, 4], Overloaded), ([2, []], TypeError), ("ab", TypeError)]:
            with pytest.raises(error):
                view.set_items(items)
        assert (await updates(view), source.batches) == ([(1, "loaded", "v1")], [[1]])


async def test_leaving_ends_readers_and_fetches(open_loader, held):
    async def read():
        return [update.state async for update in view]

    loader = await open_loader(held, cancel_abandoned=True)
    async with loader.watch([1]) as view:
        reader, settled = await start(read), await start(view.settled)
    assert (await reader.result(), await settled.result()) == ([State.LOADING], None)
    loader.clear(1)
    await loader.refresh()
    assert [(call.items, call.cancelled) for call in held.calls] == [([1], True)]
    with pytest.raises(RuntimeError, match="closed"):
        view.set_items([2])


async def test_closing_the_loader_fails_readers(open_loader, held):
    loader = await open_loader(held)
    async with loader.watch([1]) as view:
        await updates(view)
        jobs = [await start(lambda: anext(view)), await start(view.settled)]
        await loader.aclose()
        for job in jobs:
            with pytest.raises(LoaderClosed):
                await job.result()
    with pytest.raises(LoaderClosed):
        loader.watch([1])


async def test_it_must_be_entered_and_only_once(open_loader, source):
    view = (await open_loader(source)).watch([1])
    with pytest.raises(RuntimeError, match="async with"):
        await anext(view)
    await settle()
    assert source.batches == []
    async with view:
        with pytest.raises(RuntimeError, match="once"):
            await view.__aenter__()
