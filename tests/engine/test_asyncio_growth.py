"""Work grows with the job, and no faster. It is counted in steps, not timed."""

import asyncio

import pytest

from dataloader import DataLoader, Retry
from tests.engine.kit import turns


class Item(int):
    """Each look at a table hashes it."""

    looks = 0

    def __hash__(self):
        Item.looks += 1
        return int(self)


async def many_callbacks_wait_for_one_load(size):
    async def get_rows(ids, emit):
        await go.wait()
        emit.many((id, 1) for id in ids)

    async def get_total(ids, emit):
        emit(ids[0], sum(await rows.load_many(map(Item, range(size)))))

    async def get_orders(ids, emit):
        emit(ids[0], await total.load(Item(0)))

    go, rows, total = asyncio.Event(), DataLoader(get_rows), DataLoader(get_total)
    orders = DataLoader(get_orders, max_batch_size=1, max_concurrency=size)
    first = total.load(Item(0))
    await turns(10)
    answers = orders.load_many(range(size))
    await turns(10)
    go.set()
    assert {await first, *await answers} == {size}


async def each_of_many_views_has_a_retry(size):
    async def fetch(ids, emit):
        if ids[0] not in failed:
            failed.add(ids[0])
            raise OSError
        emit(ids[0], 1)

    failed = set()
    loader = DataLoader(fetch, retry=Retry(backoff=0), max_batch_size=1)
    views = [await loader.watch([Item(id)]).__aenter__() for id in range(size)]
    for view in views[1:]:
        view.pause()
    await loader.load_many(map(Item, range(size)))


@pytest.mark.parametrize("work", [many_callbacks_wait_for_one_load, each_of_many_views_has_a_retry])
async def test_ten_times_the_items_take_ten_times_the_steps(work):
    looks = []
    for size in (50, 500):
        Item.looks = 0
        await work(size)
        looks.append(Item.looks)
    assert looks[1] < 12 * looks[0]
