"""Nothing grows with the number of items ever seen, and an idle loader holds no task or timer."""

import gc
import weakref

import anyio
import pytest

from dataloader import State
from tests.engine.kit import Job, settle, start


class Thing:
    """An item or value whose life can be watched."""


class Failure(Exception):
    pass


@pytest.fixture
def alive():
    return weakref.WeakSet()


def things(alive, count):
    made = [Thing() for _ in range(count)]
    alive.update(made)
    return made


async def survivors(alive):
    await settle()
    if alive:
        gc.collect()
    return len(alive)


async def emit_things(items, emit):
    emit.many((item, item) for item in items)


async def emit_nothing(items, emit):
    pass


@pytest.mark.parametrize("callback", [emit_things, emit_nothing])
@pytest.mark.parametrize("size", [0, 10, 1100])
async def test_only_cached_items_are_held(open_loader, alive, callback, size):
    loader = await open_loader(callback, max_cache_size=size, on_missing=lambda item: item)

    async def load_twice(items):
        await loader.load_many(items)
        for value in [loader.load(item) for item in items]:
            await value

    for _ in range(6):
        await load_twice(things(alive, 250))
    assert await survivors(alive) == loader.stats().size == size
    loader.clear_all()
    assert await survivors(alive) == 0


async def test_cancelled_items_are_let_go_while_the_queue_is_stuck(open_loader, held, alive):
    loader = await open_loader(held, max_concurrency=1, group_by=lambda item: item)
    await start(lambda: loader.load("stuck"))
    jobs = [Job(lambda: loader.load_many(["stuck", *things(alive, 5)])) for _ in range(20)]
    await settle()
    while jobs:
        jobs.pop().cancel()
    assert (await survivors(alive), held.batches) == (0, [["stuck"]])


async def test_a_callback_that_gives_up_a_load_leaves_nothing(open_loader, held, alive):
    async def impatient(items, emit):
        with anyio.move_on_after(0):
            await rows.load_many(["stuck", *things(alive, 1)])

    rows = await open_loader(held, max_concurrency=1)
    derived = await open_loader(impatient, max_batch_size=1, on_missing=str)
    await start(lambda: rows.load("stuck"))
    await derived.load_many(range(20))
    assert (await survivors(alive), held.batches) == (0, [["stuck"]])


async def test_invalidated_items_are_let_go(open_loader, alive):
    async def request_data(items, emit):
        await loader.invalidate(items)
        await emit_things(items, emit)

    loader = await open_loader(request_data)
    await loader.load_many(things(alive, 200))
    await loader.invalidate(things(alive, 200))
    assert await survivors(alive) == 0


async def test_no_exception_is_held_and_failures_are_bounded(open_loader, alive):
    async def request_data(items, emit):
        alive.add(error := Failure())
        raise error

    loader = await open_loader(request_data, max_batch_size=1000)
    await loader.load_many(range(11_000), return_exceptions=True)
    assert await survivors(alive) == 0
    assert sum(loader.state(item) is State.FAILED for item in range(11_000)) == 10_000
    assert loader.state(10_999) is State.FAILED


async def test_an_idle_loader_has_no_task_or_timer(open_loader, source, clock):
    loader = await open_loader(source, batch_window=5, max_batch_size=2)
    tasks = {task.id for task in anyio.get_running_tasks()}
    await loader.load_many([1, 2])
    (await start(lambda: loader.load(3))).cancel()
    await settle()
    assert (source.batches, clock.timers) == ([[1, 2]], [])
    assert {task.id for task in anyio.get_running_tasks()} <= tasks
