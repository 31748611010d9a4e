"""Plain callbacks run in worker threads, still stream, and are never interrupted."""

import asyncio
import concurrent.futures
import contextvars
import functools
import threading

import anyio
import pytest

from dataloader import ContractError, DataLoaderError, LoaderClosed, NotFound, Retry, State
from tests.engine.kit import settle, start, value_of

PATIENCE = 10


def answer(items, emit):
    emit.many((item, value_of(item)) for item in items)


async def until(condition):
    """Threads take real time, so turns of the loop cannot be counted."""
    with anyio.fail_after(PATIENCE):
        while not condition():
            await anyio.sleep(0.001)


class HeldThread:
    """A plain callback that blocks until it is released, and then does `afterwards`."""

    def __init__(self):
        self.afterwards = answer
        self.entered, self.released, self.ended = (threading.Event() for _ in range(3))

    def __call__(self, items, emit):
        self.entered.set()
        assert self.released.wait(PATIENCE)
        result = self.afterwards(items, emit)
        self.ended.set()
        return result

    async def hold(self, loader, item):
        job = await start(lambda: loader.load(item))
        await until(self.entered.is_set)
        return job


@pytest.fixture
def thread():
    return HeldThread()


async def test_a_plain_callback_runs_off_the_loop_in_the_loaders_context(open_loader):
    tenant = contextvars.ContextVar("tenant")
    tenant.set("builder")
    loader = await open_loader(lambda items, emit: emit(1, (threading.get_ident(), tenant.get())))
    tenant.set("caller")
    ident, seen = await loader.load(1)
    assert ident != threading.get_ident()
    assert seen == "builder"


async def test_an_async_callback_in_a_partial_needs_no_thread(open_loader):
    async def callback(_, items, emit):
        emit(1, threading.get_ident())

    loader = await open_loader(functools.partial(callback, None))
    assert await loader.load(1) == threading.get_ident()


async def test_results_stream_while_the_thread_still_runs(open_loader, thread):
    def callback(items, emit):
        emit(1, "early")
        emit.error(2, KeyError(2))
        thread([3], emit)

    loader = await open_loader(callback)
    first, second, third, fourth = (loader.load(item) for item in (1, 2, 3, 4))
    assert await first == loader.peek(1) == "early"
    with pytest.raises(KeyError):
        await second
    assert loader.state(3) is State.LOADING
    thread.released.set()
    assert await third == "v3"
    with pytest.raises(NotFound):
        await fourth


async def test_many_threads_may_emit_for_one_call(open_loader):
    def callback(items, emit):
        with concurrent.futures.ThreadPoolExecutor(8) as executor:
            list(executor.map(lambda item: emit(item, -item), items))

    loader = await open_loader(callback, max_batch_size=500)
    assert await loader.load_many(range(2000)) == [-item for item in range(2000)]


async def test_max_concurrency_is_the_only_bound_on_threads(open_loader):
    everyone = threading.Barrier(50)  # anyio's own bound is 40

    def callback(items, emit):
        everyone.wait(PATIENCE)
        answer(items, emit)

    loader = await open_loader(callback, max_batch_size=1, max_concurrency=50)
    assert await loader.load_many(range(50)) == [value_of(item) for item in range(50)]


@pytest.mark.parametrize("kind", [ValueError, TimeoutError, concurrent.futures.CancelledError])
async def test_an_exception_arrives_as_itself_and_earlier_emits_stay(open_loader, kind):
    error = kind("from the thread")

    def callback(items, emit):
        emit(1, "kept")
        raise error

    loader = await open_loader(callback)
    assert await loader.load_many([1, 2], return_exceptions=True) == ["kept", error]


@pytest.mark.parametrize(
    ("kind", "received"), [(StopIteration, RuntimeError), (asyncio.CancelledError, DataLoaderError)]
)
async def test_an_exception_that_no_future_can_carry_still_settles(open_loader, kind, received):
    def callback(items, emit):
        raise kind

    loader = await open_loader(callback)
    with anyio.fail_after(PATIENCE), pytest.raises(received):
        await loader.load(1)


@pytest.mark.parametrize(
    ("callback", "message"),
    [
        (lambda items, emit: emit("1", "v"), "not in its batch"),
        (lambda items, emit: emit.many([(1, "a"), (1, "b")]), "twice"),
        (lambda items, emit: ["a", "b"], "emitted nothing"),
    ],
)
async def test_misuse_is_as_loud_in_a_thread(open_loader, callback, message):
    loader = await open_loader(callback)
    _, second = await loader.load_many([1, 2], return_exceptions=True)
    assert isinstance(second, ContractError)
    assert message in str(second)
    assert loader.peek(1) is None


async def test_a_plain_request_one_runs_in_a_thread(open_loader, source):
    loader = await open_loader(source, multiplex=False, request_one=lambda _: threading.get_ident())
    assert await loader.load(1) != threading.get_ident()


async def test_a_lambdas_awaitable_is_awaited_on_the_loop(open_loader):
    async def fetch(items, emit):
        await anyio.lowlevel.checkpoint()
        emit(1, threading.get_ident())

    loader = await open_loader(lambda items, emit: fetch(items, emit))
    assert await loader.load(1) == threading.get_ident()


async def test_a_lambdas_awaitable_is_cancelled_by_the_timeout(open_loader, held, clock):
    loader = await open_loader(lambda items, emit: held(items, emit), timeout=5)
    job = await start(lambda: loader.load(1))
    await until(lambda: held.calls)
    await clock.advance(5)
    assert isinstance(job.error, TimeoutError)
    assert held.calls[0].cancelled


async def test_an_awaitable_returned_too_late_never_runs(open_loader, thread, source, clock):
    thread.afterwards = source
    loader = await open_loader(thread, timeout=5)
    await thread.hold(loader, 1)
    await clock.advance(5)
    thread.released.set()
    await loader.aclose()
    assert thread.ended.is_set()
    assert source.batches == []


async def test_an_abandoned_awaitable_is_cancelled_after_the_thread(open_loader, thread, held):
    thread.afterwards = held
    loader = await open_loader(thread, cancel_abandoned=True)
    (await thread.hold(loader, 1)).cancel()
    await settle()
    thread.released.set()
    await until(lambda: loader.stats().running == 0)
    assert held.running == []
    assert loader.state(1) is State.NOT_LOADED


@pytest.mark.parametrize("retry", [None, Retry(backoff=0)], ids=["loaded again", "retried"])
async def test_a_timeout_frees_the_slot_and_drops_late_emits(open_loader, thread, clock, retry):
    def callback(items, emit):
        return emit(1, "second") if thread.entered.is_set() else thread(items, emit)

    loader = await open_loader(callback, timeout=5, max_concurrency=1, retry=retry)
    job = await thread.hold(loader, 1)
    await clock.advance(5)
    await until(lambda: job.done)
    assert job.value == "second" if retry else isinstance(job.error, TimeoutError)
    assert await loader.load(1) == "second"
    thread.released.set()
    await until(thread.ended.is_set)
    await settle()
    assert loader.peek(1) == "second"


@pytest.mark.parametrize("cancel_abandoned", [False, True])
async def test_an_abandoned_thread_finishes_and_is_cached(open_loader, thread, cancel_abandoned):
    loader = await open_loader(thread, cancel_abandoned=cancel_abandoned)
    (await thread.hold(loader, 1)).cancel()
    await settle()
    thread.released.set()
    await until(lambda: loader.stats().running == 0)
    assert loader.peek(1) == "v1"


async def test_an_invalidation_wins_over_a_running_thread(open_loader, thread):
    loader = await open_loader(thread)
    job = await thread.hold(loader, 1)
    await loader.invalidate([1])
    thread.released.set()
    await until(lambda: job.done)
    assert job.value == "v1"
    assert loader.state(1) is State.NOT_LOADED


@pytest.mark.parametrize("elapsed", [0, 5], ids=["running", "timed out"])
async def test_closing_fails_callers_at_once_but_waits_for_the_thread(
    open_loader, thread, clock, elapsed
):
    loader = await open_loader(thread, timeout=5)
    job = await thread.hold(loader, 1)
    await clock.advance(elapsed)
    closing = await start(loader.aclose)
    assert isinstance(job.error, TimeoutError if elapsed else LoaderClosed)
    assert not closing.done
    thread.released.set()
    await until(lambda: closing.done)
    assert thread.ended.is_set()
    assert loader.peek(1) is None
