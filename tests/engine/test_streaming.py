"""An item reaches its callers when it is emitted, not when its batch ends."""

from contextlib import aclosing

import pytest

from dataloader import NotFound, State
from tests.engine.kit import settle, start


async def read(stream):
    """The job that reads the stream, and the list that it fills."""
    seen = []

    async def work():
        async for pair in stream:
            seen.append(pair)

    return await start(work), seen


async def test_emit_caches_then_wakes_while_the_callback_runs(open_loader, held):
    loader = await open_loader(held)
    first, second = loader.load(1), loader.load(2)
    slow, quick = await start(lambda: first), await start(lambda: second)
    held.calls[0].emit(2, "two")
    assert loader.peek(2) == "two"
    assert not quick.done
    assert await quick.result() == "two"
    assert await loader.load(2) == "two"
    assert not slow.done
    assert [call.items for call in held.running] == held.batches == [[1, 2]]


async def test_load_many_returns_without_waiting_for_the_callback_to_end(open_loader, held):
    loader = await open_loader(held)
    job = await start(lambda: loader.load_many([1, 2, 3]))
    held.calls[0].emit.many({3: "c"})
    held.calls[0].emit.many(iter([(2, "b"), (1, "a")]))
    assert await job.result() == ["a", "b", "c"]
    assert held.running


async def test_stream_yields_each_distinct_item_as_it_arrives(open_loader, held):
    loader = await open_loader(held)
    loader.prime(4, "cached")
    job, seen = await read(loader.stream([1, 2, 4, 3, 1, 4]))
    assert seen == [(4, "cached")]
    held.calls[0].emit(3, "c")
    await settle()
    assert seen[1:] == [(3, "c")]
    held.calls[0].emit.many({2: "b", 1: "a"})
    await job.result()
    assert seen[2:] == [(2, "b"), (1, "a")]
    assert held.batches == [[1, 2, 3]]


async def test_stream_queues_at_the_first_iteration(open_loader, source):
    loader = await open_loader(source)
    stream = loader.stream([1])
    await settle()
    assert loader.state(1) is State.NOT_LOADED
    assert [pair async for pair in stream] == [(1, "v1")]
    assert [pair async for pair in loader.stream([])] == []
    assert source.batches == [[1]]


async def test_a_slow_reader_loses_nothing_to_a_small_cache(open_loader, source):
    loader = await open_loader(source, max_cache_size=1, max_batch_size=2)
    stream = loader.stream(range(4))
    assert await anext(stream) == (0, "v0")
    await settle()
    assert [pair async for pair in stream] == [(1, "v1"), (2, "v2"), (3, "v3")]
    assert source.batches == [[0, 1], [2, 3]]


async def test_stream_raises_a_failure_after_what_came_before_it(open_loader, held):
    loader = await open_loader(held)
    job, seen = await read(loader.stream([1, 2, 3]))
    error = OSError()
    held.calls[0].emit(3, "c")
    held.calls[0].emit.error(1, error)
    await held.calls[0].answer({2: "b"})
    assert (seen, job.error) == ([(3, "c")], error)
    assert loader.peek(2) == "b"


async def test_stream_can_yield_failures(open_loader, held):
    loader = await open_loader(held)
    job, seen = await read(loader.stream([1, 2, 3], return_exceptions=True))
    error = OSError()
    held.calls[0].emit.error(2, error)
    await held.calls[0].answer({3: "c"})
    await job.result()
    assert seen[:2] == [(2, error), (3, "c")]
    assert [(item, type(outcome)) for item, outcome in seen[2:]] == [(1, NotFound)]
    with pytest.raises(NotFound):
        await anext(loader.stream([1]))
    assert held.batches == [[1, 2, 3]]


async def test_closing_a_stream_gives_up_only_its_own_queued_items(open_loader, held):
    loader = await open_loader(held, max_batch_size=2, max_concurrency=1)
    loader.prime(0, "cached")
    async with aclosing(loader.stream(range(5))) as stream:
        await anext(stream)
        other = await start(lambda: loader.load(4))
    while held.running:
        await held.running[0].answer()
    assert await other.result() == "v4"
    assert held.batches == [[1, 2], [4]]


async def test_stream_yields_the_item_as_this_caller_first_asked_it(open_loader, source):
    loader = await open_loader(source, key=int)
    other = loader.load(1)
    pairs = [pair async for pair in loader.stream(["1", "2", "02"])]
    await other
    assert source.batches == [[1, "2"]]
    assert pairs == [("1", "v1"), ("2", "v2")]
