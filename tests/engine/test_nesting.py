"""A callback may load from any loader: it lends its slot, and a cycle is an error."""

from contextlib import aclosing

import anyio
import pytest

from dataloader import Limiter, LoadCycle, MultiplexUnsupported
from tests.engine.kit import HeldSource, settle, start


@pytest.fixture(params=["load", "load_many", "stream", "refresh"])
def wait_for(request):
    async def wait_for(loader, item):
        match request.param:
            case "load":
                await loader.load(item)
            case "load_many":
                await loader.load_many([item])
            case "stream":
                [pair async for pair in loader.stream([item])]
            case "refresh":
                await loader.refresh([item])
        return loader.peek(item)

    return wait_for


@pytest.mark.parametrize("multiplex", [True, False])
async def test_a_callback_loads_from_its_own_loader_on_one_slot(open_loader, wait_for, multiplex):
    batches = []

    async def depth(items, emit):
        batches.append(items)
        for item in items:
            emit(item, item and 1 + await wait_for(loader, item - 1))

    loader = await open_loader(depth, max_concurrency=1, multiplex=multiplex)
    assert await (await start(lambda: loader.load(3))).result() == 3
    assert batches == [[3], [2], [1], [0]]


async def test_a_lent_slot_serves_only_what_a_callback_waits_for(open_loader, held, wait_for):
    limiter, go = Limiter(1), anyio.Event()

    async def derive(items, emit):
        await go.wait()
        emit(items[0], await wait_for(rows, "needed"))

    rows = await open_loader(held, max_concurrency=limiter, max_batch_size=1)
    derived = await open_loader(derive, max_concurrency=limiter)
    job = await start(lambda: derived.load(1))
    await start(lambda: rows.load_many(["other", "needed"]))
    assert held.batches == []
    go.set()
    await settle()
    assert held.batches == [["needed"]]
    await held.calls[0].answer()
    assert await job.result() == "vneeded"
    assert held.batches == [["needed"], ["other"]]


async def test_a_callback_resumes_over_the_limit_and_nothing_new_starts(open_loader, held):
    limiter, resumed = Limiter(1), HeldSource()

    async def derive(items, emit):
        await rows.load("needed")
        await resumed(items, emit)

    rows = await open_loader(held, max_concurrency=limiter)
    derived = await open_loader(derive, max_concurrency=limiter)
    await start(lambda: derived.load(1))
    held.calls[0].emit("needed", "row")
    await start(lambda: rows.load("other"))
    assert (resumed.batches, len(held.running)) == ([[1]], 1)
    await resumed.calls[0].answer()
    assert held.batches == [["needed"]]
    await held.calls[0].finish()
    assert held.batches == [["needed"], ["other"]]


async def test_a_call_that_outlives_its_lender_keeps_the_slot_while_it_waits(open_loader, held):
    batches = []

    async def request_data(items, emit):
        batches.append(items)
        if items == ["parent"]:
            emit("parent", await loader.load("child"))
        elif items == ["child"]:
            emit("child", "early")
            await elsewhere.load(1)

    elsewhere = await open_loader(held)
    loader = await open_loader(request_data, max_concurrency=1)
    assert await (await start(lambda: loader.load("parent"))).result() == "early"
    await start(lambda: loader.load("other"))
    assert batches == [["parent"], ["child"]]
    await held.calls[0].answer()
    assert batches == [["parent"], ["child"], ["other"]]


async def test_one_lent_slot_runs_one_call_at_a_time(open_loader, held):
    limiter = Limiter(1)

    async def derive(items, emit):
        emit(items[0], await rows.load_many([1, 2]))

    rows = await open_loader(held, max_concurrency=limiter)
    derived = await open_loader(derive, max_concurrency=limiter)
    job = await start(lambda: derived.load("both"))
    await held.calls[0].fail(MultiplexUnsupported())
    assert held.batches == [[1, 2], [1]]
    await held.calls[1].answer()
    await held.calls[2].answer()
    assert await job.result() == ["v1", "v2"]


async def test_an_unsettled_item_of_its_own_batch_is_a_cycle(open_loader, wait_for):
    async def request_data(items, emit):
        await wait_for(loader, "parent")

    loader = await open_loader(request_data)
    job = await start(lambda: loader.load_many(["child", "parent"]))
    with pytest.raises(LoadCycle, match=r"'parent'.*one loader for .*rows.* derived"):
        await job.result()
    assert (loader.stats().pending, loader.stats().running) == (0, 0)


async def test_an_emitted_item_of_its_own_batch_is_no_cycle(open_loader):
    async def request_data(items, emit):
        emit("parent", 1)
        emit("child", await loader.load("parent") + 1)

    loader = await open_loader(request_data)
    assert await loader.load_many(["child", "parent"]) == [2, 1]


@pytest.mark.parametrize("length", [2, 4])
async def test_a_cycle_through_other_loaders(open_loader, wait_for, length):
    def asks(index):
        async def request_data(items, emit):
            await wait_for(ring[index % length], 1)

        return request_data

    ring = [await open_loader(asks(index + 1), max_concurrency=1) for index in range(length)]
    job = await start(lambda: ring[0].load(1))
    with pytest.raises(LoadCycle):
        await job.result()
    assert [loader.stats().batches for loader in ring] == [1] * length


async def test_a_diamond_is_no_cycle(open_loader):
    needs = {"top": ["left", "right"], "left": ["base"], "right": ["left", "base"], "base": []}
    batches = []

    async def paths(items, emit):
        batches.append(items)
        emit(items[0], sum(await loader.load_many(needs[items[0]])) or 1)

    loader = await open_loader(paths, max_batch_size=1, max_concurrency=1)
    assert await (await start(lambda: loader.load("top"))).result() == 3
    assert batches == [["top"], ["left"], ["right"], ["base"]]


async def test_a_callback_that_catches_the_cycle_can_still_emit(open_loader):
    async def request_data(items, emit):
        with pytest.raises(LoadCycle):
            await loader.load(1)
        emit(1, "recovered")

    loader = await open_loader(request_data)
    assert await loader.load(1) == "recovered"


@pytest.mark.parametrize("method", ["load", "load_many", "load_or_value"])
async def test_a_load_that_is_never_awaited_borrows_no_slot(open_loader, held, method):
    async def pages(items, emit):
        getattr(loader, method)([items[0] + 1] if method == "load_many" else items[0] + 1)
        await held(items, emit)

    loader = await open_loader(pages, max_concurrency=1)
    await start(lambda: loader.load(0))
    assert held.batches == [[0]]
    await held.calls[0].answer()
    assert held.batches == [[0], [1]]


async def test_a_slot_is_lent_from_the_await_and_not_from_the_load(open_loader, held):
    limiter, go = Limiter(1), anyio.Event()

    async def derive(items, emit):
        row = rows.load("row")
        await go.wait()
        emit(items[0], await row)

    rows = await open_loader(held, max_concurrency=limiter)
    derived = await open_loader(derive, max_concurrency=limiter)
    job = await start(lambda: derived.load(1))
    assert held.batches == []
    go.set()
    await settle()
    await held.calls[0].answer()
    assert await job.result() == "vrow"


async def test_a_stream_lends_no_slot_while_its_body_runs(open_loader, held):
    limiter, body = Limiter(1), HeldSource()

    async def derive(items, emit):
        async with aclosing(rows.stream(["cached", "row"])) as pairs:
            async for _ in pairs:
                await body(items, emit)

    rows = await open_loader(held, max_concurrency=limiter)
    rows.prime("cached", 1)
    derived = await open_loader(derive, max_concurrency=limiter)
    await start(lambda: derived.load(1))
    assert (len(body.running), held.batches) == (1, [])
    await body.calls[0].finish()
    assert held.batches == [["row"]]
