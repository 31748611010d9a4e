"""A store that is down or slow costs speed, never a load."""

import pytest

from dataloader import StoreError
from dataloader._tier import backlog
from tests.engine.kit import settle, start
from tests.engine.store_kit import (
    EVERYTHING,
    NAME,
    change,
    load,
    world_fixture,  # noqa: F401
)


async def test_a_store_that_is_down_is_tried_once_a_second(world, source, clock, caplog):
    loader = await world.local(source)
    world.here.failing = EVERYTHING
    for item in range(5):
        assert await load(loader, item) == [f"v{item}"]
        await clock.advance(0.5)
    assert await world.here.operations() == [("read", [0]), ("read", [2]), ("read", [4])]
    assert (loader.stats().store_errors, loader.stats().errors, len(caplog.messages)) == (3, 0, 1)
    world.here.failing = set()
    await clock.advance(0.5)
    await load(loader, 5)
    await load(loader, 6)
    assert await world.here.contents() == {5: "v5", 6: "v6"}


@pytest.mark.parametrize("frozen", ["listen", "read", "write"])
async def test_a_frozen_store_holds_up_neither_loads_nor_closing(world, source, frozen, caplog):
    world.here.hold(frozen)
    loader = await world.local(source, store_timeout=0.01)
    assert await loader.load(1) == "v1"
    await loader.aclose()
    assert loader.stats().store_errors == 1
    assert "no answer in 0.01 s" in caplog.text


async def test_a_store_that_fails_during_a_wait_ends_it(world, source, held, clock):
    other, loader = await world.remote(held), await world.local(source)
    await start(lambda: other.load(1))
    job = await start(lambda: loader.load(1))
    world.here.failing = EVERYTHING
    await clock.advance(0.1)
    assert await job.result() == "v1"


async def test_an_undelivered_invalidation_hides_the_old_record(world, source, clock):
    loader, other = await world.local(source), await world.remote(source)
    await load(other, 1, 2)
    await load(loader, 1)
    change(source)
    world.here.failing = {"invalidate"}
    with pytest.raises(StoreError, match="other processes may serve"):
        await loader.invalidate([1])
    assert (loader.peek(1), other.peek(1), loader.stats().store_errors) == (None, "v1", 1)
    await loader.aclose()
    await clock.advance(0.5)
    next_request = await world.local(source)
    assert await load(next_request, 1) == ["new1"]
    world.here.failing = set()
    await clock.advance(0.5)
    assert (await world.here.contents(), other.peek(1)) == ({2: "v2"}, None)
    assert await load(next_request, 2) == ["v2"]


async def test_past_a_bound_the_backlog_becomes_one_clearing(world, source, clock, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_UNDELIVERED", 2)
    loader = await world.local(source)
    await load(loader, 9)
    world.here.failing = EVERYTHING
    for item in range(3):
        with pytest.raises(StoreError):
            await loader.invalidate([item])
    await world.here.operations()
    world.here.failing = set()
    await clock.advance(3)
    assert await world.here.operations() == [("clear", NAME), ("notify", [])]


async def test_a_write_that_outruns_a_failed_invalidation_is_deleted(world, source, clock):
    loader = await world.local(source)
    world.here.hold("write")
    await load(loader, 1)
    world.here.failing = {"invalidate"}
    with pytest.raises(StoreError):
        await loader.invalidate([1])
    await settle()
    await world.here.release()
    change(source)
    assert await load(loader, 1) == ["new1"]
    world.here.failing = set()
    await clock.advance(1)
    assert await world.here.contents() == {}


async def test_a_lease_whose_write_failed_runs_out(world, source, clock):
    world.here.failing = {"write"}
    await load(await world.local(source, lease_timeout=1.05), 1)
    world.here.failing = set()
    await clock.advance(1)
    next_request = await world.local(source)
    job = await start(lambda: next_request.load(1))
    await clock.advance(0.1)
    assert await job.result() == "v1"
