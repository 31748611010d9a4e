"""`stream(items, ahead=n)` reads its input only as fast as the answers are taken."""

import gc
import itertools
import tracemalloc
from contextlib import aclosing

import anyio
import pytest

from dataloader import Limiter, LoaderClosed, NotFound, State
from tests.engine.kit import Source, settle, start, turns
from tests.engine.metered_kit import PoisonedSource, answer_all, kinds


class Input:
    """Counts what is read of it."""

    def __init__(self, items):
        self._items, self.read = iter(items), 0

    def take(self, ending):
        for item in self._items:
            self.read += 1
            return item
        raise ending


class PlainInput(Input):
    def __iter__(self):
        return self

    def __next__(self):
        return self.take(StopIteration)


class AsyncInput(Input):
    def __aiter__(self):
        return self

    async def __anext__(self):
        return self.take(StopAsyncIteration)


class YieldingInput(AsyncInput):
    async def __anext__(self):
        await turns(1)
        return self.take(StopAsyncIteration)


class StallingInput(AsyncInput):
    """Once its items are read it waits for ever, as a quiet socket does."""

    cancelled = False

    async def __anext__(self):
        try:
            return self.take(StopAsyncIteration)
        except StopAsyncIteration:
            try:
                await anyio.Event().wait()
            finally:
                self.cancelled = True


@pytest.fixture(params=[PlainInput, AsyncInput, YieldingInput])
def input_of(request):
    return request.param


async def collect(stream, into=None, most=None):
    pairs = [] if into is None else into
    async with aclosing(stream):
        async for pair in stream:
            pairs.append(pair)
            if len(pairs) == most:
                break
    return pairs


async def test_nothing_is_read_before_the_first_iteration(open_loader, source, input_of):
    loader, items = await open_loader(source), input_of(range(9))
    async with aclosing(loader.stream(items, ahead=4)):
        await settle()
    assert (items.read, source.batches) == (0, [])


@pytest.mark.parametrize("ahead", [1, 2, 3, 8])
async def test_at_most_n_items_are_read_and_not_yielded(open_loader, source, input_of, ahead):
    loader, items = await open_loader(source, max_batch_size=2), input_of(itertools.count())
    async with aclosing(loader.stream(items, ahead=ahead)) as stream:
        for yielded in range(1, 20):
            item, value = await anext(stream)
            await turns(12)
            assert value == f"v{item}"
            assert items.read - yielded <= ahead


async def test_a_slow_source_holds_the_input_back(open_loader, held, input_of):
    loader, items = await open_loader(held, max_batch_size=2), input_of(itertools.count())
    await start(lambda: collect(loader.stream(items, ahead=4)))
    assert (items.read, held.batches) == (4, [[0, 1], [2, 3]])


async def test_pairs_come_in_order_of_arrival(open_loader, held, input_of):
    loader, pairs = await open_loader(held, max_batch_size=2), []
    job = await start(lambda: collect(loader.stream(input_of(range(6)), ahead=4), pairs))
    await held.calls[1].answer({3: "three", 2: "two"})
    assert (pairs, held.batches) == ([(3, "three"), (2, "two")], [[0, 1], [2, 3], [4, 5]])
    await held.calls[2].answer()
    await held.calls[0].answer()
    assert [item for item, _ in await job.result()] == [3, 2, 4, 5, 0, 1]


@pytest.mark.parametrize("ahead", [1, 2, 4, 100])
async def test_every_repeat_is_yielded_and_fetched_once(open_loader, source, input_of, ahead):
    loader, items = await open_loader(source, max_batch_size=2), [1, 1, 2, 1, 3, 3, 2, 1, 1, 4]
    pairs = await collect(loader.stream(input_of(items), ahead=ahead))
    assert sorted(pairs) == [(item, f"v{item}") for item in sorted(items)]
    assert sorted(itertools.chain(*source.batches)) == [1, 2, 3, 4]
    stats = loader.stats()
    assert (stats.hits + stats.coalesced, stats.misses) == (6, 4)


async def test_each_pair_has_the_item_as_it_was_read(open_loader, source, input_of):
    loader = await open_loader(source, key=str.lower)
    pairs = await collect(loader.stream(input_of(["a", "A", "b"]), ahead=8))
    assert (pairs, source.batches) == ([("a", "va"), ("A", "va"), ("b", "vb")], [["a", "b"]])


@pytest.mark.parametrize("ahead", [8, 9, 11, 40])
@pytest.mark.parametrize("consumer_turns", [0, 10])
async def test_batches_are_full_from_twice_the_bound(
    open_loader, source, input_of, ahead, consumer_turns
):
    loader = await open_loader(source, max_batch_size=4)
    async for _ in loader.stream(input_of(range(42)), ahead=ahead):
        await turns(consumer_turns)
    assert source.batches == [list(range(42))[first : first + 4] for first in range(0, 42, 4)]


@pytest.mark.parametrize(
    ("options", "fewest"),
    [
        ({"weight": lambda item: 1, "max_batch_weight": 6}, 160),
        ({"group_by": lambda item: item % 4}, 120),
    ],
    ids=["weight", "group_by"],
)
async def test_batches_are_nearly_full_by_weight_and_by_group(open_loader, source, options, fewest):
    loader = await open_loader(source, max_batch_size=8, **options)
    async for _ in loader.stream(range(960), ahead=192):
        await turns(2)
    assert len(source.batches) <= 1.2 * fewest


async def test_hits_do_not_thin_out_the_batches(open_loader, source, input_of):
    loader = await open_loader(source, max_batch_size=4)
    for item in range(0, 32, 2):
        loader.prime(item, "primed")
    assert len(await collect(loader.stream(input_of(range(32)), ahead=8))) == 32
    assert [len(batch) for batch in source.batches] == [4] * 4


async def test_a_miss_is_not_held_back_for_ever_by_endless_hits(open_loader, source, input_of):
    loader = await open_loader(source, max_batch_size=4)
    loader.prime("hit", "primed")
    items = input_of(itertools.chain(["miss"], itertools.repeat("hit")))
    async with aclosing(loader.stream(items, ahead=8)) as stream:
        async for item, _ in stream:
            await turns(2)
            assert items.read < 2_000, "the first item has not been fetched"
            if item == "miss":
                break


async def test_an_empty_input_gives_nothing(open_loader, source, input_of):
    loader = await open_loader(source)
    assert (await collect(loader.stream(input_of([]), ahead=4)), source.batches) == ([], [])


async def test_an_input_that_stalls_gets_its_answers_so_far(open_loader, source):
    loader, items, pairs = await open_loader(source), StallingInput([1, 2]), []
    job = await start(lambda: collect(loader.stream(items, ahead=200), pairs))
    assert (pairs, source.batches, job.done) == ([(1, "v1"), (2, "v2")], [[1, 2]], False)
    job.cancel()
    await settle()
    assert items.cancelled


async def test_failures_are_raised_or_yielded(open_loader, input_of):
    loader = await open_loader(Source(absent=[2]))
    with pytest.raises(NotFound):
        await collect(loader.stream(input_of([1, 2]), ahead=4))
    pairs = await collect(loader.stream(input_of([2, 3, 2]), ahead=4, return_exceptions=True))
    assert kinds(value for _, value in pairs) == [NotFound, NotFound, "v3"]


async def test_a_bad_item_fails_alone(open_loader, input_of):
    loader = await open_loader(PoisonedSource(5), split_on=Exception, max_batch_size=4)
    pairs = await collect(loader.stream(input_of(range(20)), ahead=8, return_exceptions=True))
    assert sorted(item for item, _ in pairs) == list(range(20))
    assert [item for item, value in pairs if isinstance(value, Exception)] == [5]


async def test_the_inputs_error_follows_the_items_before_it(open_loader, source, input_of):
    def lines():
        yield from (1, 2)
        raise UnicodeError

    loader, pairs = await open_loader(source), []
    with pytest.raises(UnicodeError):
        await collect(loader.stream(input_of(lines()), ahead=8), pairs)
    assert pairs == [(1, "v1"), (2, "v2")]


async def test_an_unhashable_item_is_named(open_loader, source, input_of):
    loader, pairs = await open_loader(source), []
    with pytest.raises(TypeError, match=r"\[2\]"):
        await collect(loader.stream(input_of([1, [2], 3]), ahead=8), pairs)
    assert pairs == [(1, "v1")]


async def test_leaving_gives_up_what_is_queued(open_loader, held, input_of):
    loader = await open_loader(held, max_batch_size=2, max_concurrency=1)
    items = input_of(itertools.count())
    job = await start(lambda: collect(loader.stream(items, ahead=6)))
    job.cancel()
    await settle()
    await answer_all(held)
    assert (held.batches, items.read, loader.stats().pending) == ([[0, 1]], 6, 0)


async def test_once_the_stream_is_closed_its_input_can_be_closed(open_loader, source):
    async def lines():
        yield 1
        await anyio.Event().wait()

    loader = await open_loader(source)
    async with aclosing(lines()) as items:
        assert await collect(loader.stream(items, ahead=4), most=1) == [(1, "v1")]


async def test_once_the_stream_is_cancelled_its_input_can_be_closed(open_loader, source):
    async def lines():
        try:
            yield 1
            await anyio.Event().wait()
        finally:
            with anyio.CancelScope(shield=True):
                await turns(3)

    async def read():
        async with aclosing(lines()) as items:
            await collect(loader.stream(items, ahead=4))

    loader = await open_loader(source)
    job = await start(read)
    job.cancel()
    await settle()
    assert (job.error, job.cancelled) == (None, True)


async def test_endless_hits_let_the_loop_run(open_loader, source):
    loader = await open_loader(source, max_batch_size=1)
    loader.prime("hit", "primed")
    items = itertools.chain(["miss"], itertools.repeat("hit"))
    assert ("miss", "vmiss") in await collect(loader.stream(items, ahead=8), most=5_000)


async def test_a_bad_weight_follows_the_items_before_it(open_loader, source, input_of):
    loader, pairs = await open_loader(source, weight=lambda item: item), []
    with pytest.raises(ValueError, match="weight"):
        await collect(loader.stream(input_of([1, 2, -1, 3]), ahead=20), pairs)
    assert pairs == [(1, "v1"), (2, "v2")]


@pytest.mark.parametrize("return_exceptions", [False, True])
@pytest.mark.parametrize("kind", [PlainInput, AsyncInput])
async def test_closing_the_loader_ends_an_endless_stream(
    open_loader, held, kind, return_exceptions
):
    loader, items = await open_loader(held, max_batch_size=2), kind(itertools.count())
    stream = loader.stream(items, ahead=5, return_exceptions=return_exceptions)
    job = await start(lambda: collect(stream))
    await loader.aclose()
    with pytest.raises(LoaderClosed):
        await job.result()


async def test_closing_the_loader_ends_a_wait_for_the_input(open_loader, source):
    loader, items = await open_loader(source), StallingInput([])
    job = await start(lambda: collect(loader.stream(items, ahead=4)))
    await loader.aclose()
    with pytest.raises(LoaderClosed):
        await job.result()
    assert items.cancelled


async def test_an_item_read_after_an_invalidation_is_fetched_anew(open_loader, held, input_of):
    loader = await open_loader(held, max_batch_size=1)
    job = await start(lambda: collect(loader.stream(input_of([1, 2, 1]), ahead=2)))
    await loader.invalidate([1])
    await held.calls[1].answer()
    await held.calls[0].answer({1: "old"})
    assert loader.state(1) is State.LOADING
    await held.calls[2].answer({1: "new"})
    assert await job.result() == [(2, "v2"), (1, "old"), (1, "new")]


@pytest.mark.parametrize("ahead", [1, 2, 4])
async def test_a_callback_can_stream_with_the_only_slot(open_loader, source, input_of, ahead):
    async def request_totals(items, emit):
        emit("all", len(await collect(rows.stream(input_of(range(6)), ahead=ahead))))

    limiter = Limiter(1)
    rows = await open_loader(source, max_concurrency=limiter, max_batch_size=2)
    totals = await open_loader(request_totals, max_concurrency=limiter)
    job = await start(lambda: totals.load("all"))
    await settle()
    assert await job.result() == 6


async def test_memory_is_flat(open_loader):
    async def request_data(items, emit):
        emit.many((item, item) for item in items)

    loader, marks = await open_loader(request_data, max_cache_size=100), []
    tracemalloc.start()
    try:
        async for item, _ in loader.stream(AsyncInput(range(12_001)), ahead=128):
            if item in (3_000, 11_000):
                gc.collect(0)
                marks.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert marks[1] - marks[0] < 8 * 8_000  # less than a pointer for each item


@pytest.mark.parametrize(
    ("items", "ahead", "error", "words"),
    [
        ([1], 0, ValueError, "ahead"),
        ([1], 1.5, TypeError, "ahead"),
        ([1], True, TypeError, "ahead"),
        (5, 4, TypeError, r"write \[5\]"),
        ("abc", 4, TypeError, "abc"),
        (AsyncInput([1]), None, TypeError, "ahead="),
    ],
)
async def test_bad_arguments_are_refused_at_the_call(
    open_loader, source, items, ahead, error, words
):
    loader = await open_loader(source)
    with pytest.raises(error, match=words):
        loader.stream(items, ahead=ahead)
