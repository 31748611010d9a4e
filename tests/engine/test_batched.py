"""`@batched`: the callable loader, its checks, and the resource that it opens and closes."""

import contextlib
import functools
import inspect
import threading

import anyio
import pytest

from dataloader import DataLoader, Limiter, LoaderClosed, Retry, batched
from tests.engine.kit import settle, start, value_of


async def users(items, emit):
    """Users by id."""
    emit.many((item, value_of(item)) for item in items)


async def test_calling_it_loads_in_batches(source):
    async with batched(max_batch_size=2)(source) as loader:
        loads = [loader(item) for item in (1, 2, 3, 1)]
        assert [await load for load in loads] == ["v1", "v2", "v3", "v1"]
    assert source.batches == [[1, 2], [3]]


def test_it_is_a_loader_named_after_the_callback():
    loader = batched(users)
    assert isinstance(loader, DataLoader)
    assert (loader.name, loader.__doc__) == ("users", "Users by id.")
    assert batched(name="people")(users).name == "people"


def test_its_signature_is_that_of_the_call():
    assert list(inspect.signature(batched(users)).parameters) == ["item"]


async def test_observers_may_be_any_iterable():
    events = []
    async with batched(observers=iter([events.append]))(users) as loader:
        await loader(1)
    assert [event.outcome for event in events] == [None, "ok"]


@pytest.mark.parametrize(
    ("options", "callback", "message"),
    [
        ({}, lambda items: None, r"calls <lambda>\(items, emit\), but it takes \(items\)"),
        ({}, lambda items, emit, pool: None, "'pool'"),
        ({}, lambda items, *, emit: None, "too many positional"),
        ({}, lambda self, items, emit: None, "for a method"),
        ({}, lambda items, emit: (yield), "generator"),
        ({}, "users", "'users'"),
        ({"resource": contextlib.nullcontext}, users, r"users\(items, emit, resource\)"),
    ],
)
def test_a_wrong_signature_is_refused_when_decorating(options, callback, message):
    with pytest.raises(TypeError, match=message):
        batched(**options)(callback)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"ttl": -1}, ValueError, "ttl"),
        ({"max_batchsize": 2}, TypeError, "did you mean 'max_batch_size'"),
        ({"item_type": "int"}, TypeError, "item_type"),
        ({"item_type": list[int]}, TypeError, "item_type"),
        ({"resource": users}, TypeError, "resource"),
        ({"resource": contextlib.nullcontext()}, TypeError, "resource"),
    ],
)
def test_a_bad_option_is_refused_by_name(options, error, message):
    with pytest.raises(error, match=message):
        batched(**options)


async def test_a_decorator_beneath_it_may_supply_an_argument():
    async def scaled(factor, items, emit):
        emit.many((item, item * factor) for item in items)

    @functools.wraps(scaled)
    async def doubled(items, emit):
        await scaled(2, items, emit)

    async with batched(doubled) as loader:
        assert await loader(4) == 8


@pytest.mark.parametrize("wrong", ["1", 1.0, True])
async def test_item_type_guards_every_way_in_even_when_an_equal_item_is_cached(source, wrong):
    async with batched(item_type=int)(source) as loader:
        await loader(1)
        await loader(1)
        for ask in (loader, loader.load, loader.load_or_value, loader.peek, loader.clear):
            with pytest.raises(TypeError, match=f"of type int, not {type(wrong).__name__}"):
                ask(wrong)
        for ask in (loader.load_many, loader.stream, loader.watch):
            with pytest.raises(TypeError, match="of type int"):
                ask([2, wrong])
        for ask in (loader.invalidate, loader.refresh):
            with pytest.raises(TypeError, match="of type int"):
                await ask([2, wrong])
        await settle()
    assert source.batches == [[1]]


@pytest.mark.parametrize("item_type", [(int, str), int | str], ids=["tuple", "union"])
@pytest.mark.parametrize("wrong", [1.5, True])
async def test_item_type_may_name_several(item_type, wrong):
    async with batched(item_type=item_type)(users) as loader:
        assert await loader.load_many(iter([1, "a"])) == ["v1", "va"]
        with pytest.raises(TypeError, match=f"not {type(wrong).__name__}"):
            loader(wrong)


class Pool:
    """A resource that records its life. Each opening's value is its number."""

    def __init__(self):
        self.log, self.tasks = [], []
        self.openings = 0
        self.before_open = self.before_close = anyio.lowlevel.checkpoint

    @contextlib.asynccontextmanager
    async def open(self):
        number = self.openings = self.openings + 1
        try:
            await self.before_open()
        except BaseException:
            self.log.append(f"undo {number}")
            raise
        self.log.append(f"open {number}")
        self.tasks.append(anyio.get_current_task().id)
        try:
            yield number
        finally:
            await self.before_close()
            self.tasks.append(anyio.get_current_task().id)
            self.log.append(f"close {number}")

    def loader(self, callback=None, **options):
        return batched(resource=self.open, **options)(callback or emit_resource)


async def emit_resource(items, emit, resource):
    emit.many((item, resource) for item in items)


def first_time(action):
    actions = [action]
    return lambda: actions.pop()() if actions else anyio.lowlevel.checkpoint()


async def refuse():
    raise ConnectionError("refused")


@pytest.fixture
def pool():
    return Pool()


async def test_the_resource_opens_once_at_the_first_batch_and_closes_in_that_task(pool):
    async with pool.loader(max_batch_size=1) as loader:
        await settle()
        assert pool.openings == 0
        assert await loader.load_many(["a", "b", "c"]) == [1, 1, 1]
        assert await loader("f") == 1
        assert pool.log == ["open 1"]
    assert pool.log == ["open 1", "close 1"]
    assert pool.tasks[0] == pool.tasks[1]


async def test_an_unused_resource_is_never_opened(pool):
    async with pool.loader():
        pass
    assert pool.openings == 0


async def test_a_plain_callback_gets_the_resource_in_its_thread(pool):
    def callback(items, emit, resource):
        emit(items[0], (resource, threading.current_thread() is threading.main_thread()))

    async with pool.loader(callback) as loader:
        assert await loader("a") == (1, False)


async def test_a_failed_opening_fails_its_batches_and_the_next_tries_again(pool):
    async def refuse_late():
        await settle()
        await refuse()

    pool.before_open = first_time(refuse_late)
    async with pool.loader(max_batch_size=1) as loader:
        results = await loader.load_many(["a", "b"], return_exceptions=True)
        assert [type(result) for result in results] == [ConnectionError] * 2
        assert await loader("a") == 2
    assert pool.log == ["undo 1", "open 2", "close 2"]


async def test_retry_covers_a_failed_opening(pool):
    pool.before_open = first_time(refuse)
    async with pool.loader(retry=Retry(backoff=0)) as loader:
        assert await loader("a") == 2


async def test_an_opener_that_returns_no_context_manager_fails_the_batch():
    async with batched(resource=dict)(emit_resource) as loader:
        with pytest.raises(TypeError, match="context manager"):
            await loader("a")


async def test_an_opening_that_hangs_is_undone_by_the_timeout(pool, clock):
    pool.before_open = first_time(anyio.sleep_forever)
    async with pool.loader(timeout=5) as loader:
        job = await start(lambda: loader("a"))
        await clock.advance(5)
        with pytest.raises(TimeoutError):
            await job.result()
        assert pool.log == ["undo 1"]
        assert await loader("a") == 2


@pytest.mark.parametrize("cancel_abandoned", [False, True])
async def test_the_first_caller_leaving_does_not_spoil_the_opening(pool, cancel_abandoned):
    ready = anyio.Event()
    pool.before_open = ready.wait
    async with pool.loader(cancel_abandoned=cancel_abandoned) as loader:
        first, second = await start(lambda: loader("a")), await start(lambda: loader("b"))
        first.cancel()
        await settle()
        ready.set()
        assert await second.result() == 1
    assert pool.log == ["open 1", "close 1"]


@pytest.mark.parametrize("ending", [refuse, anyio.sleep_forever], ids=["raises", "times out"])
async def test_a_failing_call_leaves_the_resource_open(pool, clock, ending):
    step = first_time(ending)

    async def callback(items, emit, resource):
        await step()
        await emit_resource(items, emit, resource)

    async with pool.loader(callback, timeout=5) as loader:
        job = await start(lambda: loader("a"))
        await clock.advance(5)
        assert isinstance(job.error, OSError)
        assert await loader("a") == 1


async def test_closing_undoes_an_opening_under_way(pool):
    pool.before_open = anyio.sleep_forever
    async with pool.loader() as loader:
        job = await start(lambda: loader("a"))
    assert pool.log == ["undo 1"]
    with pytest.raises(LoaderClosed):
        await job.result()


@pytest.mark.parametrize("delay", range(12))
async def test_closing_on_any_turn_leaves_nothing_open(pool, delay):
    async with pool.loader() as loader:
        loader("a")
        for _ in range(delay):
            await anyio.lowlevel.checkpoint()
    at_close = list(pool.log)
    await settle()
    assert pool.log == at_close
    assert at_close in ([], ["undo 1"], ["open 1", "close 1"])


async def test_the_resource_outlives_the_calls_even_if_closing_is_cancelled(pool):
    rolled_back = anyio.Event()

    async def callback(items, emit, resource):
        try:
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                await rolled_back.wait()
            pool.log.append("call ended")

    async with pool.loader(callback) as loader:
        await start(lambda: loader("a"))
        closing = await start(loader.aclose)
        closing.cancel()
        await settle()
        rolled_back.set()
        await settle()
        assert pool.log == ["open 1", "call ended", "close 1"]


async def test_a_cancelled_block_still_closes_the_resource(pool):
    with anyio.CancelScope() as scope:
        async with pool.loader() as loader:
            await loader("a")
            scope.cancel()
            await anyio.sleep_forever()
    assert pool.log == ["open 1", "close 1"]


async def test_a_failure_to_close_is_raised_once(pool):
    pool.before_close = refuse
    async with pool.loader() as loader:
        await loader("a")
        with pytest.raises(ConnectionError):
            await loader.aclose()


async def test_a_failure_to_close_that_nobody_awaits_is_logged(pool, caplog):
    async def callback(items, emit, resource):
        await loader.aclose()

    pool.before_close = refuse
    loader = await pool.loader(callback).__aenter__()
    await start(lambda: loader("a"))
    assert "refused" in caplog.text


async def test_a_callback_may_close_its_own_loader(pool):
    async def callback(items, emit, resource):
        await loader.aclose()

    async with pool.loader(callback) as loader:
        await start(lambda: loader("a"))
        assert pool.log == ["open 1", "close 1"]


async def test_a_resource_that_dies_is_logged_and_opened_again(caplog):
    lost, numbers = anyio.Event(), iter([1, 2])

    async def lose_connection():
        await lost.wait()
        await refuse()

    @contextlib.asynccontextmanager
    async def connect():
        async with anyio.create_task_group() as group:
            if not lost.is_set():
                group.start_soon(lose_connection)
            yield next(numbers)

    async with batched(resource=connect)(emit_resource) as loader:
        assert await loader("a") == 1
        lost.set()
        await settle()
        assert await loader("b") == 2
    assert "the resource of loader 'emit_resource' failed" in caplog.text


async def test_an_opening_may_load_from_a_loader_that_shares_its_limit(pool, source, open_loader):
    limiter = Limiter(1)
    settings = await open_loader(source, max_concurrency=limiter)
    pool.before_open = lambda: settings.load("address")
    async with pool.loader(max_concurrency=limiter) as loader:
        job = await start(lambda: loader("a"))
        await settle()
        assert await job.result() == 1
