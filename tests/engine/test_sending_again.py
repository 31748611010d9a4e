"""The guarantees hold for a fetch that is split, paused or repeated."""

from contextlib import AsyncExitStack

import pytest

from dataloader import Limiter, LoadCycle, LoaderClosed, Rate, RetryAfter, State
from tests.engine.kit import settle, start
from tests.engine.metered_kit import Poison, answer_all
from tests.engine.store_kit import world_fixture  # noqa: F401

pytestmark = pytest.mark.usefixtures("clock")


@pytest.fixture
def options():
    """The rate holds back whatever is sent again, for a second."""
    return {"split_on": Poison, "rate": Rate(calls=1)}


@pytest.fixture(params=["split", "pause", "again"])
def send_back(request):
    async def send_back(call):
        if request.param == "again":
            call.emit.again(call.items)
        await call.fail({"split": Poison(), "pause": RetryAfter(1)}.get(request.param))

    return send_back


@pytest.fixture
def run_out(held, clock):
    async def run_out():
        for _ in range(6):
            await clock.advance(1)
            await answer_all(held)

    return run_out


def sent_again(held):
    return sorted(item for batch in held.batches[1:] for item in batch)


@pytest.mark.parametrize("during_the_call", [False, True])
@pytest.mark.parametrize("has_store", [False, True])
async def test_an_invalidation_wins(
    open_loader, world, held, options, send_back, run_out, during_the_call, has_store
):
    loader = await (world.local if has_store else open_loader)(held, **options)
    job = await start(lambda: loader.load_many([1, 2]))
    if during_the_call:
        await loader.invalidate([2])
    await send_back(held.calls[0])
    if not during_the_call:
        await loader.invalidate([2])
    await run_out()
    assert await job.result() == ["v1", "v2"]
    assert (loader.state(1), loader.state(2)) == (State.LOADED, State.NOT_LOADED)
    assert (await world.here.contents()).get(2) != "v2"


async def test_a_load_after_a_clear_gets_a_fetch_of_its_own(
    open_loader, held, options, send_back, run_out
):
    loader = await open_loader(held, **options)
    await start(lambda: loader.load_many([1, 2]))
    await send_back(held.calls[0])
    await start(lambda: loader.load(1))
    loader.clear(2)
    await start(lambda: loader.load(2))
    await run_out()
    assert (sent_again(held), loader.stats().pending) == ([1, 2, 2], 0)


@pytest.mark.parametrize("during_the_call", [False, True])
async def test_an_item_whose_callers_have_left_is_not_sent(
    open_loader, held, options, send_back, run_out, during_the_call
):
    loader = await open_loader(held, **options)
    leaving = await start(lambda: loader.load_many([1, 2, 3]))
    staying = await start(lambda: loader.load(2))
    if during_the_call:
        leaving.cancel()
        await settle()
    await send_back(held.calls[0])
    leaving.cancel()
    await run_out()
    assert (sent_again(held), await staying.result()) == ([2], "v2")
    assert (loader.state(1), loader.stats().errors) == (State.NOT_LOADED, 0)


async def test_nothing_is_left_when_every_caller_has_gone(
    open_loader, held, clock, options, send_back
):
    loader = await open_loader(held, **options)
    job = await start(lambda: loader.load_many([1, 2]))
    await send_back(held.calls[0])
    job.cancel()
    await settle()
    assert (clock.timers, loader.stats().pending, len(held.calls)) == ([], 0, 1)


async def test_closing_ends_the_wait(open_loader, held, clock, options, send_back):
    loader = await open_loader(held, **options)
    job = await start(lambda: loader.load_many([1, 2]))
    refresh = await start(lambda: loader.refresh([2]))
    await send_back(held.calls[0])
    await loader.aclose()
    await settle()
    assert (type(job.error), type(refresh.error), clock.timers) == (LoaderClosed, LoaderClosed, [])


async def test_a_refresh_follows_the_fetch_to_its_end(
    open_loader, held, options, send_back, run_out
):
    loader = await open_loader(held, **options)
    await start(lambda: loader.load_many([1, 2]))
    refresh = await start(lambda: loader.refresh([2]))
    await send_back(held.calls[0])
    await run_out()
    await refresh.result()
    assert (sent_again(held), held.batches[-1]) == ([1, 2, 2], [2])


async def test_a_view_gets_its_values(open_loader, held, options, send_back, run_out):
    loader = await open_loader(held, **options)
    async with loader.watch([1, 2]) as view:
        await settle()
        await send_back(held.calls[0])
        assert view.loading
        await run_out()
        assert not view.loading
        assert {(await anext(view)).value for _ in range(2)} == {"v1", "v2"}


@pytest.mark.parametrize("views", [1, 2])
async def test_views_leave_a_fetch_that_was_voided(
    open_loader, held, options, send_back, run_out, views
):
    loader = await open_loader(held, **options)
    async with AsyncExitStack() as stack:
        for _ in range(views):
            await stack.enter_async_context(loader.watch([1, 2]))
        await settle()
        await send_back(held.calls[0])
        loader.clear_all()
        await run_out()
    assert held.batches == [[1, 2], [1, 2]]


async def test_a_callback_that_waits_for_it_does_not_deadlock(
    open_loader, held, options, send_back, run_out
):
    async def request_totals(items, emit):
        emit("all", await rows.load_many([1, 2]))

    limiter = Limiter(1)
    rows = await open_loader(held, max_concurrency=limiter, **options)
    totals = await open_loader(request_totals, max_concurrency=limiter)
    job = await start(lambda: totals.load("all"))
    await send_back(held.calls[0])
    await run_out()
    assert await job.result() == ["v1", "v2"]


async def test_splitting_on_a_cycle_parts_a_parent_from_its_child(open_loader):
    async def request_data(items, emit):
        for item in items:
            emit(item, 1 + await loader.load("child") if item == "parent" else 1)

    loader = await open_loader(request_data, split_on=LoadCycle, max_concurrency=1)
    job = await start(lambda: loader.load_many(["parent", "child"]))
    assert await job.result() == [2, 1]
