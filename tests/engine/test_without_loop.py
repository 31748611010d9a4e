"""Plain `with loader:` runs the same engine in the caller's thread."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from contextvars import ContextVar
from types import SimpleNamespace

import pytest

from dataloader import (
    Breaker,
    DataLoader,
    Handle,
    LoadCycle,
    LoaderClosed,
    MultiplexUnsupported,
    NotFound,
    Rate,
    Retry,
    RetryAfter,
    SourceDown,
    State,
    batched,
)
from dataloader._runtime import inline


class Plain:
    def __init__(self, *errors):
        self.batches, self.errors = [], list(errors)

    def __call__(self, items, emit):
        self.batches.append(items)
        if self.errors:
            raise self.errors.pop(0)
        emit.many((item, f"v{item}") for item in items if item != "absent")


@pytest.fixture
def time(monkeypatch):
    def sleep(seconds):
        time.now += seconds

    time = SimpleNamespace(now=0, sleep=sleep, monotonic=lambda: time.now)
    monkeypatch.setattr(inline, "time", time)
    return time


def test_nothing_runs_until_a_result_is_asked_for():
    source = Plain()
    with DataLoader(source, max_batch_size=2, batch_window=3600) as loader:
        later = [loader.load(item) for item in (1, 2, 3, 1)]
        assert (source.batches, loader.state(1)) == ([], State.LOADING)
        assert isinstance(later[0], Handle)
        assert later[0].result() == "v1"
        assert [each.done() for each in later] == [True, True, False, True]
        assert loader.load_many([4, 3, 2]).result() == ["v4", "v3", "v2"]
        assert (loader.load_or_value(4), loader.load(4).done()) == ("v4", True)
        with pytest.raises(NotFound):
            loader.load("absent").result()
    assert source.batches == [[1, 2], [3, 4], ["absent"]]


def test_a_plain_callback_runs_in_this_thread_with_no_loop():
    def where(items, emit):
        new_threads = set(threading.enumerate()) - threads
        emit(1, (threading.current_thread(), asyncio._get_running_loop(), new_threads))

    threads = set(threading.enumerate())
    expected = (threading.current_thread(), None, set())
    with DataLoader(where) as loader:
        assert loader.load(1).result() == expected


def test_groups_priming_clearing_and_cancelling():
    source, events = Plain(), []
    with DataLoader(source, group_by=lambda item: item % 2, observers=[events.append]) as loader:
        handles = [loader.load(item) for item in range(6)]
        loader.prime(0, "primed")
        assert handles[1].cancel()
        assert [handles[item].result() for item in (0, 2, 3)] == ["primed", "v2", "v3"]
        loader.clear(2)
        assert (loader.peek(2), loader.peek(4), loader.stats().batches) == (None, "v4", 2)
    assert (source.batches, len(events)) == ([[2, 4], [3, 5]], 4)


def test_ttl_retry_and_the_fallback(time):
    source = Plain(OSError(), MultiplexUnsupported())
    with DataLoader(source, ttl=10, retry=Retry(backoff=1)) as loader:
        assert loader.load_many([1, 2]).result() == ["v1", "v2"]
        assert 0.5 <= time.now <= 1
        time.sleep(10)
        assert loader.load(1).result() == "v1"
    assert source.batches == [[1, 2], [1, 2], [1], [2], [1]]


def test_a_rate_a_pause_and_a_breaker(time):
    source, options = Plain(RetryAfter(5)), {"rate": Rate(calls=2, per=1), "max_batch_size": 1}
    with DataLoader(source, **options, breaker=Breaker(failures=1)) as loader:
        assert loader.load_many([1, 2, 3]).result() == ["v1", "v2", "v3"]
        assert (time.now, len(source.batches)) == (6, 4)
        source.errors.append(OSError())
        errors = loader.load_many([4, 5], return_exceptions=True).result()
        assert [type(error) for error in errors] == [OSError, SourceDown]


def test_async_callbacks_share_the_batch_of_what_they_await():
    async def derive(items, emit):
        emit(items[0], await rows.load(items[0]) + "!")

    source = Plain()
    with DataLoader(source) as rows, DataLoader(derive, max_batch_size=1) as derived:
        assert derived.load_many([1, 2, 3]).result() == ["v1!", "v2!", "v3!"]
    assert source.batches == [[1, 2, 3]]


@pytest.mark.parametrize("slots", [1, 2, 16])
def test_a_plain_callback_may_load_what_other_waiting_batches_need(slots):
    def fibonacci(items, emit):
        [n] = items
        emit(n, n if n < 2 else sum(loader.load_many([n - 1, n - 2]).result()))

    with DataLoader(fibonacci, max_batch_size=1, max_concurrency=slots) as loader:
        assert loader.load_many([8, 12, 10, 3]).result() == [21, 144, 55, 2]
        assert loader.stats().batches == 13


def test_a_cycle_is_an_error():
    with (
        DataLoader(lambda items, emit: loader.load(1).result()) as loader,
        pytest.raises(LoadCycle),
    ):
        loader.load(1).result()


@pytest.mark.parametrize(
    "wait",
    [
        lambda rows: asyncio.gather(rows.load(1), rows.load(2)),
        lambda rows: asyncio.sleep(0),
        lambda rows: asyncio.sleep(1),
        lambda rows: asyncio.wait([rows.load(1)]),
    ],
)
def test_awaiting_anything_else_names_the_cure(wait):
    async def derive(items, emit):
        await wait(rows)

    with (
        DataLoader(Plain()) as rows,
        DataLoader(derive) as derived,
        pytest.raises(RuntimeError, match="load_many"),
    ):
        derived.load(1).result()


@pytest.mark.parametrize("options", [{"timeout": 1}, {"store": "memory://", "name": "n", "ttl": 1}])
def test_options_that_need_a_loop_are_refused(options):
    with pytest.raises(RuntimeError, match=f"^{next(iter(options))}=.*BlockingLoader"):
        DataLoader(Plain(), **options).__enter__()
    assert not inline._by_thread


def test_a_view_is_refused():
    with DataLoader(Plain()) as loader, pytest.raises(RuntimeError, match=r"watch.*async with"):
        loader.watch([1])


def test_a_second_thread_is_refused():
    with DataLoader(Plain()) as loader, ThreadPoolExecutor(1) as thread:
        pending = loader.load(1)
        for ask in (lambda: loader.load(2), pending.result, loader.clear_all, loader.__enter__):
            with pytest.raises(RuntimeError, match="thread"):
                thread.submit(ask).result()
        assert pending.result() == "v1"


def test_an_event_loop_is_refused():
    async def enter():
        DataLoader(Plain()).__enter__()

    async def wait(handle):
        await handle

    with pytest.raises(RuntimeError, match="async with"):
        asyncio.run(enter())
    with DataLoader(Plain()) as loader, pytest.raises(RuntimeError, match="async with"):
        asyncio.run(wait(loader.load(1)))


def test_leaving_sends_nothing_and_the_loader_can_be_entered_again():
    source = Plain()
    loader = DataLoader(source, max_batch_size=2)
    for _ in range(2):
        with loader:
            assert loader.load(1).result() == "v1"
            unsent = loader.load_many([2, 3, 4])
        with pytest.raises(LoaderClosed):
            unsent.result()
    assert (source.batches, inline._by_thread) == ([[1], [1]], {})


def test_ctrl_c_reaches_the_caller_and_the_loader_goes_on():
    with DataLoader(Plain(KeyboardInterrupt()), max_concurrency=1) as loader:
        with pytest.raises(KeyboardInterrupt):
            loader.load(1).result()
        assert loader.load(1).result() == "v1"


def test_a_resource_is_closed_with_the_loader():
    @asynccontextmanager
    async def opener():
        yield "pool"
        closed.append(True)

    @batched(resource=opener)
    def users(items, emit, pool):
        emit(items[0], pool)

    closed = []
    with users:
        assert (users(1).result(), closed) == ("pool", [])
    assert closed == [True]


@pytest.mark.parametrize("options", [{"retry": Retry()}, {"rate": Rate(calls=1)}])
def test_a_callback_that_waits_for_a_timer_starts_nothing_that_needs_it(time, options):
    def asks(below):
        return lambda items, emit: emit(1, below.load(1).result())

    source = Plain(OSError()) if "retry" in options else Plain()
    with (
        DataLoader(source, **options) as rows,
        DataLoader(asks(rows)) as middle,
        DataLoader(asks(middle)) as top,
    ):
        if "rate" in options:
            rows.load(0).result()
        assert [each.result() for each in [middle.load(1), top.load(1)]] == ["v1", "v1"]


def test_a_stale_value_is_fetched_again_at_once(time):
    source = Plain()
    with DataLoader(source, ttl=1, stale_while_revalidate=100) as loader:
        for _ in range(2):
            loader.load(1).result()
            time.sleep(2)
    assert source.batches == [[1], [1]]


def test_a_done_callbacks_error_is_logged_and_reaches_no_load(caplog):
    with DataLoader(Plain()) as loader:
        loader.load(1).add_done_callback(lambda handle: 1 / 0)
        assert loader.load(2).result() == "v2"
    assert "ZeroDivisionError" in caplog.text


def test_too_deep_a_chain_of_plain_callbacks_fails_cleanly():
    def depth(items, emit):
        emit(items[0], items[0] and 1 + loader.load(items[0] - 1).result())

    with DataLoader(depth) as loader:
        with pytest.raises(RecursionError, match="async def"):
            loader.load(5_000).result()
        assert (loader.load(3).result(), loader.stats().running) == (3, 0)


def test_a_call_sees_the_context_of_the_block_and_an_inner_block_closes_nothing():
    tenant = ContextVar("tenant")
    loader = DataLoader(lambda items, emit: emit(1, tenant.get()))
    for name in ("first", "second"):
        tenant.set(name)
        with loader:
            with loader:
                pass
            assert loader.load(1).result() == name


def test_leaving_one_loader_sends_nothing_of_another():
    source = Plain()
    with DataLoader(source, max_batch_size=1) as one, DataLoader(source, max_batch_size=1) as other:
        one.load(1), other.load(2)
    assert source.batches == []
