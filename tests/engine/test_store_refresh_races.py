"""Once `refresh` has returned, the store must not hand the older value back."""

import pytest

from tests.engine.kit import settle, start
from tests.engine.store_kit import load, world_fixture  # noqa: F401


@pytest.mark.parametrize("earlier_change", ["invalidate", "refresh"])
async def test_a_late_notice_does_not_undo_a_refresh(world, source, held, earlier_change):
    loader, other = await world.local(held), await world.remote(source)
    world.here.hold("hear")
    await getattr(other, earlier_change)([1])
    await load(other, 1)
    job = await start(lambda: loader.refresh([1]))
    await world.here.release()
    await held.calls[0].answer({1: "new"})
    await job.result()
    assert await world.here.contents() in ({}, {1: "new"})
    assert other.peek(1) in (None, "new")


async def test_a_failed_refresh_does_not_undo_the_same_loaders_last_one(world, source, held):
    loader, other = await world.local(held), await world.remote(source)
    await load(other, 1)
    first = await start(lambda: loader.refresh([1]))
    second = await start(lambda: loader.refresh([1]))
    world.here.hold("write")
    await held.calls[0].answer({1: "new"})
    await world.here.release()
    await first.result()
    await held.calls[1].fail(OSError())
    assert isinstance(second.error, OSError)
    assert await world.here.contents() in ({}, {1: "new"})
    assert other.peek(1) in (None, "new")


@pytest.mark.parametrize("gets_its_lease", [True, False])
async def test_a_refresh_voided_while_it_takes_its_lease_leaves_no_old_copy(
    world, source, held, gets_its_lease
):
    loader, other = await world.local(held), await world.remote(source)
    world.here.hold("hear")
    await other.invalidate([1])
    await load(other, 1)
    world.here.hold("force")
    job = await start(lambda: loader.refresh([1]))
    world.here._gates.pop("hear").set()
    await settle()
    await load(loader, 1)
    if not gets_its_lease:
        world.here.failing.add("force")
    await world.here.release()
    await held.calls[0].answer({1: "new"})
    await job.result()
    assert loader.peek(1) in (None, "new")
