"""`BlockingLoader`: the loader as plain calls, from any thread."""

import concurrent.futures
import contextlib
import gc
import threading
import time

import pytest

from dataloader import BlockingLoader, DataLoader, LoadCycle, LoaderClosed, NotFound, batched
from tests.commands import run_python
from tests.engine.kit import Source, value_of

PATIENCE = 10


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def loop_threads():
    return {thread for thread in threading.enumerate() if thread.name == "dataloader"}


class Gate:
    """A plain callback that answers once it is opened."""

    def __init__(self):
        self.batches = []
        self.opened = threading.Event()

    def __call__(self, items, emit):
        self.batches.append(list(items))
        assert self.opened.wait(PATIENCE)
        emit.many((item, value_of(item)) for item in items)


@pytest.fixture
def executor():
    with concurrent.futures.ThreadPoolExecutor(8) as executor:
        yield executor


def test_it_loads_invalidates_and_refreshes():
    source = Source(absent=[9])
    with BlockingLoader(DataLoader(source)) as users:
        assert users.load(1) == "v1"
        assert users.load_many([2, 1, 2]) == ["v2", "v1", "v2"]
        with pytest.raises(NotFound):
            users.load(9)
        assert isinstance(users.load_many([9], return_exceptions=True)[0], NotFound)
        source.value_of = str
        users.invalidate([1])
        assert users.load_many([1, 2]) == ["1", "v2"]
        users.refresh([2])
        assert users.load(2) == "2"
        users.refresh()
    assert source.batches[:-1] == [[1], [2], [9], [1], [2]]
    assert sorted(source.batches[-1]) == [1, 2, 9]


def test_threads_share_a_batch(source, executor):
    loader = DataLoader(source, max_batch_size=8, batch_window=PATIENCE)
    with BlockingLoader(loader) as users:
        assert list(executor.map(users.load, range(8))) == [value_of(n) for n in range(8)]
    assert [sorted(batch) for batch in source.batches] == [list(range(8))]


def test_lazy_items_are_listed_in_the_callers_thread(source):
    with BlockingLoader(DataLoader(source)) as users:
        users.load_many(threading.get_ident() for _ in range(1))
    assert source.batches == [[threading.get_ident()]]


def test_bad_arguments_are_refused(source):
    with pytest.raises(TypeError, match="loader"):
        BlockingLoader(source)
    with BlockingLoader(DataLoader(source)) as users:
        with pytest.raises(TypeError, match="str"):
            users.load_many("abc")
        with pytest.raises(TypeError, match="hashable"):
            users.load([1])
        with pytest.raises(ValueError, match="timeout"):
            users.load(1, timeout=-1)
        assert users.load(1, timeout=float("inf")) == "v1"


class NoProblemsListed(Exception):
    def __len__(self):
        return 0


@pytest.mark.parametrize(
    "kind", [ValueError, TimeoutError, concurrent.futures.CancelledError, NoProblemsListed]
)
def test_a_callbacks_exception_arrives_as_itself(kind):
    error = kind("from the source")

    async def callback(items, emit):
        raise error

    with BlockingLoader(DataLoader(callback)) as users, pytest.raises(BaseException) as raised:  # noqa: PT011
        users.load(1, timeout=PATIENCE)
    assert raised.value is error


def test_a_timeout_ends_one_callers_wait_and_drops_its_queued_item(executor):
    gate = Gate()
    loader = DataLoader(gate, max_concurrency=1)
    with BlockingLoader(loader) as users:
        patient = executor.submit(users.load, 1)
        until(lambda: gate.batches)
        for call in (users.load_many, users.refresh):
            with pytest.raises(TimeoutError, match=r"0\.01 seconds"):
                call([1, 2], timeout=0.01)
        until(lambda: loader.stats().pending == 1)
        gate.opened.set()
        assert patient.result(PATIENCE) == "v1"
    assert gate.batches == [[1]]


def test_its_thread_starts_at_first_use_and_ends_with_close(source):
    before = loop_threads()
    with BlockingLoader(DataLoader(source)) as users:
        assert loop_threads() <= before
        users.load(1)
        (thread,) = loop_threads() - before
    assert not thread.is_alive()
    users.close()
    with pytest.raises(LoaderClosed):
        users.load(1)


def test_dropping_it_ends_its_thread(source):
    before = loop_threads()
    users = BlockingLoader(DataLoader(source))
    users.load(1)
    (thread,) = loop_threads() - before
    del users
    gc.collect()
    thread.join(PATIENCE)
    assert not thread.is_alive()


def test_close_fails_waiting_threads_and_waits_for_the_call(executor):
    gate = Gate()
    users = BlockingLoader(DataLoader(gate))
    waiting = executor.submit(users.load, 1)
    until(lambda: gate.batches)
    closing = executor.submit(users.close)
    assert isinstance(waiting.exception(PATIENCE), LoaderClosed)
    assert not closing.done()
    gate.opened.set()
    closing.result(PATIENCE)


def test_loads_that_race_with_close_all_end(source, executor):
    def load_until_closed(users, first):
        with pytest.raises(LoaderClosed):  # noqa: PT012
            for item in range(first, 10**9, 4):
                assert users.load(item, timeout=PATIENCE) == value_of(item)

    for _ in range(20):
        with BlockingLoader(DataLoader(source)) as users:
            racers = [executor.submit(load_until_closed, users, first) for first in range(4)]
            users.load(-1)
        for racer in racers:
            racer.result(PATIENCE)


def test_close_closes_the_resource():
    log = []

    @contextlib.asynccontextmanager
    async def connect():
        yield "connection"
        log.append("closed")

    loader = batched(resource=connect)(lambda items, emit, connection: emit(1, connection))
    with BlockingLoader(loader) as users:
        assert users.load(1) == "connection"
    assert log == ["closed"]


def test_a_plain_callback_may_load_from_it_with_one_slot():
    def depths(items, emit):
        for item in items:
            emit(item, item and users.load(item - 1, timeout=PATIENCE) + 1)

    with BlockingLoader(DataLoader(depths, max_concurrency=1)) as users:
        assert users.load(5) == 5
        with pytest.raises(LoadCycle):
            users.load_many([11, 10])


def test_two_of_them_that_load_from_each_other_do_not_deadlock():
    def through(other):
        def callback(items, emit):
            emit(items[0], items[0] and loaders[other].load(items[0] - 1, timeout=2) + 1)

        return BlockingLoader(DataLoader(callback, max_concurrency=1))

    with through(1) as first, through(0) as second:
        loaders = [first, second]
        assert first.load(2) == 2


def test_an_async_callback_is_told_to_await_instead():
    async def callback(items, emit):
        users.load(2)

    with BlockingLoader(DataLoader(callback)) as users, pytest.raises(RuntimeError, match="await"):
        users.load(1, timeout=PATIENCE)


def test_it_survives_a_callback_that_exits(tmp_path):
    program = """
from dataloader import BlockingLoader, DataLoader

def callback(items, emit):
    if items == [1]:
        raise SystemExit("a library gave up")
    emit(2, "v2")

with BlockingLoader(DataLoader(callback)) as users:
    try:
        users.load(1, timeout=10)
    except BaseException:
        print(users.load(2, timeout=10))
"""
    assert run_python("-c", program, cwd=tmp_path) == "v2\n"


def test_a_program_that_never_closes_it_exits_cleanly(tmp_path):
    program = (
        "from dataloader import BlockingLoader, DataLoader\n"
        "users = BlockingLoader(DataLoader(lambda items, emit: emit(1, 'Ada')))\n"
        "print(users.load(1))"
    )
    assert run_python("-c", program, cwd=tmp_path) == "Ada\n"
