"""Which items go together, and when a batch leaves."""

import anyio
import pytest

from tests.engine.kit import Job, Source, settle, start, turns


def load_after(loader, awaits, item):
    async def work():
        await turns(awaits)
        return await loader.load(item)

    return Job(work)


async def test_14_items_with_a_bound_of_4_go_as_4_4_4_2(open_loader, source):
    loader = await open_loader(source, max_batch_size=4)
    assert await loader.load_many(range(14)) == [f"v{item}" for item in range(14)]
    assert source.batches == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11], [12, 13]]


@pytest.mark.parametrize(
    ("count", "sizes"), [(0, []), (1, [1]), (64, [64]), (65, [64, 1]), (128, [64, 64])]
)
async def test_a_batch_holds_64_items_by_default_and_is_never_empty(open_loader, count, sizes):
    together, apart = Source(), Source()
    await (await open_loader(together)).load_many(range(count))
    loader = await open_loader(apart)
    for load in [loader.load(item) for item in range(count)]:
        await load
    await settle()
    assert [len(batch) for batch in together.batches] == sizes
    assert apart.batches == together.batches


async def test_cached_items_and_duplicates_take_no_room(open_loader, source):
    loader = await open_loader(source, max_batch_size=2)
    await loader.load(1)
    await loader.load_many([2, 1, 2, 3, 3, 4])
    assert source.batches == [[1], [2, 3], [4]]


async def test_groups_never_mix_and_full_batches_go_first(open_loader, source):
    loader = await open_loader(source, max_batch_size=2, group_by=lambda item: item[0])
    first = loader.load("a1")
    await loader.load_many(["b1", "c1", "b2", "b3", "c2"])
    await first
    assert source.batches[:2] == [["b1", "b2"], ["c1", "c2"]]
    assert source.batches[2:] == [["a1"], ["b3"]]


async def test_the_callback_may_change_its_list(open_loader):
    async def consume(items, emit):
        while items:
            item = items.pop()
            emit(item, -item)
        items.append("mine")

    loader = await open_loader(consume)
    assert await loader.load_many([1, 2, 3]) == [-1, -2, -3]


async def test_60_callers_at_different_await_depths_share_one_batch(open_loader, source):
    loader = await open_loader(source)
    jobs = [load_after(loader, item % 10, item) for item in range(60)]
    await settle()
    assert [job.value for job in jobs] == [f"v{item}" for item in range(60)]
    assert [sorted(batch) for batch in source.batches] == [list(range(60))]


async def test_a_batch_waits_for_items_that_come_every_other_turn(open_loader, source):
    loader = await open_loader(source)
    for item in range(12):
        load_after(loader, 2 * item, item)
    await settle()
    assert source.batches == [list(range(12))]


async def test_a_lone_item_waits_a_few_turns_and_for_no_timer(open_loader, source, clock):
    loader = await open_loader(source)
    load = loader.load(1)
    await turns(10)
    assert source.batches == [[1]]
    assert clock.timers == []
    assert await load == "v1"


async def test_a_steady_trickle_cannot_hold_a_batch(open_loader, source):
    loader = await open_loader(source, max_batch_size=1000)
    for item in range(300):
        loader.load(item)
        await turns(1)
    assert 32 <= len(source.batches[0]) <= 260
    await settle()
    assert [item for batch in source.batches for item in batch] == list(range(300))


async def test_a_trickle_in_one_group_does_not_split_the_batch_of_another(open_loader, source):
    loader = await open_loader(source, max_batch_size=1000, group_by=lambda item: item[0])
    for turn in range(300):
        loader.load(("steady", turn))
        loader.load((turn // 7, turn))  # a new group every seven turns
        await turns(1)
    await settle()
    bursts = [[turn for _, turn in batch] for batch in source.batches if batch[0][0] != "steady"]
    assert sorted(bursts) == [list(range(at, min(at + 7, 300))) for at in range(0, 300, 7)]


async def test_a_batch_that_waits_for_a_slot_keeps_filling(open_loader, held):
    loader = await open_loader(held, max_concurrency=1, max_batch_size=3)
    for item in range(6):
        await start(lambda item=item: loader.load(item))
    while held.running:
        await held.running[0].answer()
    assert held.batches == [[0], [1, 2, 3], [4, 5]]


async def test_batches_start_in_the_order_they_became_ready(open_loader, held):
    loader = await open_loader(held, max_concurrency=1, max_batch_size=2, group_by=len)
    for items in (["a"], ["bb"], ["ccc", "ddd"], ["e"], ["ff"]):
        await start(lambda items=items: loader.load_many(items))
    while held.running:
        await held.running[0].answer()
    assert held.batches == [["a"], ["bb", "ff"], ["ccc", "ddd"], ["e"]]


async def test_a_window_counts_from_the_first_item_of_each_batch(open_loader, source, clock):
    loader = await open_loader(source, batch_window=4, group_by=len)
    loader.load("a")
    await clock.advance(3)
    loader.load_many(["b", "cc"])
    await clock.advance(0.5)
    assert source.batches == []
    await clock.advance(0.5)
    assert source.batches == [["a", "b"]]
    await clock.advance(3)
    assert source.batches == [["a", "b"], ["cc"]]


async def test_a_full_batch_does_not_wait_for_its_window(open_loader, source, clock):
    loader = await open_loader(source, batch_window=4, max_batch_size=2)
    loader.load(1)
    await clock.advance(3)
    loader.load_many([2, 3])
    await clock.advance(3)
    assert source.batches == [[1, 2]]
    assert clock.timers == [1]
    await clock.advance(1)
    assert source.batches == [[1, 2], [3]]


async def test_a_window_ends_on_the_real_clock(open_loader, source):
    loader = await open_loader(source, batch_window=0.001)
    with anyio.fail_after(10):
        assert await loader.load_many([1, 2]) == ["v1", "v2"]
    assert source.batches == [[1, 2]]
