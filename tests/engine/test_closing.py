"""Closing cancels what runs, waits for it to end, and fails whoever waits."""

import anyio
import pytest

from dataloader import DataLoader, Limiter, LoaderClosed
from tests.engine.kit import settle, start


async def drain(stream):
    return [pair async for pair in stream]


async def test_every_kind_of_waiter_fails(open_loader, held, caplog):
    loader = await open_loader(held, max_concurrency=1, name="users")
    jobs = [await start(lambda: loader.load_many([1, 2]))]
    loader.clear(2)
    jobs += [
        await start(lambda: loader.load(1)),
        await start(lambda: loader.load(3)),
        await start(lambda: drain(loader.stream([1, 4]))),
        await start(lambda: loader.refresh([1, 5])),
        await start(lambda: loader.refresh([1])),
    ]
    await loader.aclose()
    assert [(call.items, call.cancelled) for call in held.calls] == [([1, 2], True)]
    assert (loader.stats().pending, loader.stats().running) == (0, 0)
    for job in jobs:
        with pytest.raises(LoaderClosed, match="users"):
            await job.result()
    assert (held.batches, caplog.records) == ([[1, 2]], [])


@pytest.mark.parametrize("options", [{}, {"max_batch_size": 1}, {"batch_window": 5}])
async def test_a_queued_item_is_never_sent(open_loader, source, clock, options):
    loader = await open_loader(source, **options)
    value = loader.load(1)
    await loader.aclose()
    with pytest.raises(LoaderClosed):
        await value
    await settle()
    assert (source.batches, clock.timers) == ([], [])


async def test_a_closed_loader_refuses_at_the_call_even_on_a_hit(source):
    async with DataLoader(source) as loader:
        assert [await loader.load(1), await loader.load(1)] == ["v1", "v1"]
    await loader.aclose()
    for item in (1, 2):
        for ask in (loader.load, loader.load_or_value):
            with pytest.raises(LoaderClosed):
                ask(item)
        for ask in (loader.load_many, loader.stream):
            with pytest.raises(LoaderClosed):
                ask([item])
    with pytest.raises(LoaderClosed):
        await loader.refresh()
    assert source.batches == [[1]]


async def test_entering_a_closed_loader_opens_it_again_empty(source):
    loader = DataLoader(source)
    for _ in range(2):
        async with loader:
            assert loader.stats().size == 0
            assert await loader.load(1) == "v1"
        with pytest.raises(LoaderClosed):
            loader.load(1)
    assert source.batches == [[1], [1]]


async def test_closing_waits_for_the_cleanup_and_drops_its_emits(open_loader):
    cleaned = anyio.Event()

    async def request_data(items, emit):
        try:
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                await cleaned.wait()
            emit(1, "late")

    loader = await open_loader(request_data)
    caller = await start(lambda: loader.load(1))
    impatient, patient = await start(loader.aclose), await start(loader.aclose)
    impatient.cancel()
    await settle()
    closed_early = patient.done
    cleaned.set()
    assert isinstance(caller.error, LoaderClosed)
    assert (closed_early, await patient.result(), loader.peek(1)) == (False, None, None)


async def test_closing_gives_a_shared_slot_back(open_loader, held, source):
    limiter = Limiter(1)
    closing = await open_loader(held, max_concurrency=limiter, max_batch_size=1)
    other = await open_loader(source, max_concurrency=limiter)
    await start(lambda: closing.load_many([1, 2]))
    job = await start(lambda: other.load(3))
    assert source.batches == []
    await closing.aclose()
    assert (await job.result(), held.batches) == ("v3", [[1]])


async def test_a_callback_may_close_its_own_loader(open_loader):
    async def request_data(items, emit):
        await loader.aclose()

    loader = await open_loader(request_data)
    with pytest.raises(LoaderClosed):
        await (await start(lambda: loader.load(1))).result()
    assert loader.stats().running == 0


async def test_an_error_in_the_block_closes_it_and_passes_unwrapped(held):
    async def work():
        async with DataLoader(held) as loader:
            loader.load(1)
            await settle()
            raise KeyError

    with pytest.raises(KeyError):
        await work()
    assert [call.cancelled for call in held.calls] == [True]
