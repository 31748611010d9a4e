"""A store is asked before a slot is taken, and only the misses wait for one."""

from tests.engine.kit import start
from tests.engine.store_kit import load, world_fixture  # noqa: F401


async def test_a_store_hit_does_not_wait_for_a_slot(world, source, held):
    await load(await world.remote(source), "stored")
    loader = await world.local(held, max_concurrency=1)
    await start(lambda: loader.load("slow"))
    assert await (await start(lambda: loader.load("stored"))).result() == "vstored"
    assert held.batches == [["slow"]]


async def test_misses_that_wait_for_a_slot_fill_one_batch(world, held):
    loader = await world.local(held, max_concurrency=1, max_batch_size=3)
    for items in (["slow"], [1], [2], [3, 4]):
        await start(lambda items=items: loader.load_many(items))
    for index in range(3):
        await held.calls[index].answer()
    assert held.batches == [["slow"], [1, 2, 3], [4]]
    assert (await world.here.contents()).keys() == {"slow", 1, 2, 3, 4}
