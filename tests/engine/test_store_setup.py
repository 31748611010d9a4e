"""The options, the schemes, and how long a store's connections and tasks last."""

import asyncio
import contextlib
import gc
import math
from importlib.metadata import EntryPoint, EntryPoints
from traceback import format_exception

import anyio
import pytest

from dataloader import BlockingLoader, DataLoader, StoreError
from dataloader._tier import hub
from dataloader.stores import Lease, register, registry
from tests.engine.kit import settle, start
from tests.engine.store_kit import (
    EVERYTHING,
    NAME,
    Spy,
    change,
    load,
    new_url,
    options_for,
    world_fixture,  # noqa: F401
)

SPY = "tests.engine.store_kit:Spy"


@pytest.fixture
def built(monkeypatch):
    """The stores that `spy://` has built."""
    monkeypatch.setattr(registry, "_factories", dict(registry._factories))
    stores = []
    register("spy", lambda url: stores.append(Spy(url)) or stores[-1])
    yield stores
    registry.check_url.cache_clear()


def spy_url():
    return new_url().replace("memory", "spy")


def install(monkeypatch, *claims):
    points = EntryPoints(EntryPoint(*claim, "dataloader.stores") for claim in claims)
    monkeypatch.setattr(registry, "_entry_points", lambda: points)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"name": None}, ValueError, "needs a name"),
        ({"name": ""}, ValueError, "needs a name"),
        ({"ttl": None}, ValueError, "needs a ttl"),
        ({"store": 1}, TypeError, "URL or a Store"),
        ({"store": Spy}, TypeError, "URL or a Store"),
        ({"store": ""}, ValueError, "memory://"),
        ({"store": "nope://"}, ValueError, "memory://.*sqlite://"),
        ({"store": "memory://#posts"}, ValueError, "'posts'.*'users'"),
        ({"codec": str}, TypeError, "codec"),
        ({"version": 1.0}, TypeError, "version"),
        ({"version": True}, TypeError, "version"),
        ({"store_timeout": 0}, ValueError, "store_timeout"),
        ({"store_timeout": None}, TypeError, "store_timeout"),
        ({"lease_timeout": -1}, ValueError, "lease_timeout"),
        ({"lease_timeout": math.inf}, ValueError, "lease_timeout"),
    ],
)
def test_a_bad_option_is_refused_at_once(source, options, error, words):
    with pytest.raises(error, match=words):
        DataLoader(source, **options_for("memory://") | options)


async def test_a_url_as_people_type_it_names_the_same_store(open_loader, source):
    url = new_url()
    for typed in (url, f" {url}\n", f"{url}/", f"{url}#users", url.replace("memory", "MEMORY")):
        await load(await open_loader(source, **options_for(typed, ttl=math.inf)), 1)
    assert source.batches == [[1]]


@pytest.mark.parametrize("scheme", ["spy", "SPY", "memory", "sqlite"])
def test_a_second_claim_is_refused(built, scheme):
    with pytest.raises(ValueError, match="already registered"):
        register(scheme, Spy)


def test_an_entry_point_is_imported_at_first_use(built, monkeypatch):
    install(monkeypatch, ("plug", SPY), ("unused", "no_such_module:Store"))
    assert isinstance(registry.open_store("plug://"), Spy)


def test_two_entry_points_cannot_share_a_scheme(built, monkeypatch):
    install(monkeypatch, ("plug", SPY), ("plug", "rival:Store"))
    with pytest.raises(ValueError, match=r"Spy and rival"):
        registry.open_store("plug://")


async def test_a_password_reaches_no_log_or_message(built, open_loader, source, caplog):
    with pytest.raises(ValueError, match="no known") as refusal:
        DataLoader(source, **options_for("nope://ada:hunter2@store"))
    loader = await open_loader(source, **options_for("spy://ada:hunter2@store"))
    built[-1].failing = EVERYTHING
    await load(loader, 1)
    with pytest.raises(StoreError, match="cannot reach") as failure:
        await loader.invalidate([1])
    shown = [*format_exception(refusal.value)[-1:], *format_exception(failure.value), caplog.text]
    assert "hunter2" not in "".join(shown)


async def test_loaders_per_request_share_a_store_that_outlives_them(built, world, source, clock):
    options = options_for(spy_url())
    for _ in range(3):
        async with DataLoader(source, **options) as loader:
            await loader.load(1)
        await clock.advance(4)
    [store] = [each for each in built if each.subscriptions]
    assert (source.batches, store.subscriptions, store.closings) == ([[1]], 1, 0)
    await clock.advance(1)
    assert (store.listeners, store.closings, clock.timers) == (0, 1, [])


async def test_a_store_object_is_left_for_its_owner_to_close(world, source, clock):
    await (await world.local(source)).aclose()
    await clock.advance(5)
    assert (world.here.listeners, world.here.closings) == (0, 0)


async def test_a_cancelled_closing_still_lets_go_of_the_store(world, source, clock):
    async with DataLoader(source, **options_for(world.there)):
        loader = await world.local(source)
    world.here.hold("read")
    await start(lambda: loader.load(1))
    (await start(loader.aclose)).cancel()
    await settle()
    await world.here.release()
    await clock.advance(10)
    assert (world.there.listeners, world.here.listeners) == (0, 0)


def test_a_new_loop_forgets_what_it_could_not_hear_about(built, source):
    options = options_for(spy_url())
    loader = DataLoader(source, **options)
    asyncio.run(load(loader, 1, 2))
    change(source)
    asyncio.run(DataLoader(source, **options).invalidate([1]))
    assert asyncio.run(load(loader, 1, 2)) == ["new1", "v2"]
    assert [(each.listeners, each.closings) for each in built[1:]] == [(0, 1)] * 3


def test_an_undelivered_invalidation_outlasts_its_loop(source):
    store = Spy(new_url())
    loader = DataLoader(source, **options_for(store))
    asyncio.run(load(loader, 1))
    change(source)
    store.failing = {"invalidate"}
    with pytest.raises(StoreError):
        asyncio.run(loader.invalidate([1]))
    store.failing = set()
    assert asyncio.run(load(loader, 1)) == ["new1"]


async def cancel_the_rest(*spared):
    await settle()
    left = asyncio.all_tasks() - {asyncio.current_task(), *spared}
    for task in left:
        task.cancel()
    await asyncio.gather(*left, return_exceptions=True)


def test_an_undelivered_invalidation_does_not_go_to_another_store(source):
    store = Spy(new_url())
    store.failing = {"clear"}
    with pytest.raises(StoreError):
        asyncio.run(DataLoader(source, **options_for(store)).invalidate_all())
    asyncio.run(load(DataLoader(source, **options_for(Spy(new_url()))), 1))
    address = id(store)
    del store
    gc.collect()
    others = [Spy.__new__(Spy) for _ in range(10_000)]
    other = next((each for each in others if id(each) == address), others[0])
    other.__init__(new_url())
    asyncio.run(load(DataLoader(source, **options_for(other)), 1))
    assert ("clear", NAME) not in asyncio.run(other.operations())


def test_a_loop_that_cancels_every_task_after_each_job_goes_on_using_the_store(built, source):
    async def job(work):
        try:
            return await work()
        finally:
            await cancel_the_rest()

    async def fail_to_invalidate():
        built[-1].failing = {"invalidate"}
        with pytest.raises(StoreError):
            await loader.invalidate([1])

    async def read():
        loader.clear_all()
        return await load(loader, 1, 2)

    async def main():
        assert [await job(read) for _ in range(3)] == [["v1", "v2"]] * 3
        assert loader.stats().store_hits == 4
        await read()
        change(source)
        await job(fail_to_invalidate)
        assert await job(read) == ["new1", "v2"]
        assert (await built[-1].contents()).get(1) != "v1"

    loader = DataLoader(source, **options_for(spy_url()))
    asyncio.run(main())
    assert [(each.listeners, each.closings) for each in built[1:]] == [(0, 1)] * 5


def test_after_every_task_was_cancelled_old_and_new_loaders_are_still_one_process(built, source):
    async def main():
        url = spy_url()
        lasting = DataLoader(source, **options_for(url))
        await load(lasting, 1)
        await cancel_the_rest()
        new = DataLoader(source, **options_for(url))
        await load(new, 2)
        await load(lasting, 3, 1)
        change(source)
        for store in built:
            store.failing = {"invalidate"}
        with pytest.raises(StoreError):
            await new.invalidate([1])
        assert await load(lasting, 1) == ["new1"]

    asyncio.run(main())


def test_a_task_that_swallows_a_cancellation_is_no_shutdown(built, source, monkeypatch):
    async def carry_on(stop):
        with contextlib.suppress(asyncio.CancelledError):
            await stop.wait()
        await stop.wait()

    async def main():
        loader, stop = DataLoader(source, **options_for(spy_url())), asyncio.Event()
        task = asyncio.create_task(carry_on(stop))
        await load(loader, 1)
        task.cancel()
        await cancel_the_rest(task)
        monkeypatch.setattr(hub, "SHUTDOWN_SECONDS", 0)
        loader.clear_all()
        await load(loader, 1)
        stop.set()
        return loader.stats().store_hits

    assert asyncio.run(main()) == 1


def test_a_load_in_a_generator_that_the_shutdown_closes_leaves_no_task(built, source):
    async def rows():
        try:
            yield
        finally:
            values.extend(await load(loader, 2))

    async def main():
        await load(loader, 1)
        generator = rows()
        await anext(generator)
        return asyncio.get_running_loop(), generator

    loader, values = DataLoader(source, **options_for(spy_url())), []
    loop, _ = asyncio.run(main())
    assert (values, len(built[1:]), asyncio.all_tasks(loop)) == (["v2"], 1, set())


def test_a_load_late_in_a_shutdown_does_not_open_the_store_again(built, source):
    async def tidy_slowly():
        try:
            await asyncio.Event().wait()
        finally:
            await settle()
            values.extend(await load(loader, 2))

    async def main():
        await load(loader, 1)
        task = asyncio.create_task(tidy_slowly())
        await settle()
        return task

    loader, values = DataLoader(source, **options_for(spy_url())), []
    loop = asyncio.run(main()).get_loop()
    assert (values, len(built[1:]), asyncio.all_tasks(loop)) == (["v2"], 1, set())


@pytest.mark.parametrize("pending", ["read", "write", "callback"])
def test_a_loop_that_ends_with_work_pending_leaves_no_task_or_lease(source, held, pending, caplog):
    stores = []

    async def main():
        store = Spy(new_url())
        store.hold(pending)
        DataLoader(held if pending == "callback" else source, **options_for(store)).load(1)
        await settle()
        store.stop_holding()
        stores.append(store)
        return asyncio.get_running_loop()

    # Several times, as a loop cancels its tasks in no fixed order.
    left = [task for _ in range(20) for task in asyncio.all_tasks(asyncio.run(main()))]
    count = len(left)
    del left
    gc.collect()
    assert (count, caplog.messages) == (0, [])
    assert not [runtime for runtime, _ in hub._hubs if runtime.is_closed()]
    for store in stores:
        [answer] = asyncio.run(store.read(NAME, b"", [b"\1"], 5))
        assert isinstance(answer, bytes if pending == "write" else Lease)


def test_trio_closes_the_store_as_it_ends(built, source):
    async def main():
        async with DataLoader(source, **options_for(spy_url())) as loader:
            return await loader.load(1)

    assert anyio.run(main, backend="trio") == "v1"
    assert (built[-1].listeners, built[-1].closings) == (0, 1)


def test_a_blocking_loader_writes_back_and_closes_its_store(built, source):
    options = options_for(spy_url())
    with BlockingLoader(DataLoader(source, **options)) as first:
        first.load_many([1, 2])
    change(source)
    with BlockingLoader(DataLoader(source, **options)) as second:
        second.invalidate([1])
        assert second.load_many([1, 2]) == ["new1", "v2"]
    assert [(each.listeners, each.closings) for each in built[1:]] == [(0, 1)] * 2
