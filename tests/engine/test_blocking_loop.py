"""The loop that `BlockingLoader`s share, as it ends and is replaced."""

import asyncio
import concurrent.futures
import contextlib
import gc
import threading

import pytest

from dataloader import BlockingLoader, DataLoader, Limiter, LoaderClosed
from dataloader._api import loop_thread
from tests.engine.test_blocking import PATIENCE, until


def test_a_call_that_arrives_on_any_turn_of_the_loops_ending_starts_nothing():
    thread, late_calls, started = loop_thread.LoopThread(), [], []

    async def work():
        started.append(True)

    def call_on_each_turn(loop):
        queued = len(loop._ready)
        late_calls.append(callers.submit(thread.call, work, PATIENCE))
        until(lambda: len(loop._ready) > queued)
        loop.call_soon(call_on_each_turn, loop)

    async def stop():
        thread.stop()
        call_on_each_turn(asyncio.get_running_loop())

    with concurrent.futures.ThreadPoolExecutor(32) as callers:
        thread.call(stop, PATIENCE)
        thread.join(PATIENCE)
    assert len(late_calls) > 3
    assert {type(call.exception()) for call in late_calls} == {LoaderClosed}
    assert not started


@contextlib.contextmanager
def slow_ending(limiter):
    """Drop the last `BlockingLoader`. Its loop stays open until the event is set."""
    may_end = threading.Event()

    async def callback(items, emit):
        asyncio.get_running_loop().run_in_executor(None, may_end.wait, PATIENCE)
        emit(1, 1)

    def is_ending():
        gc.collect()
        return thread.users == 0

    thread = loop_thread.acquire()
    BlockingLoader(DataLoader(callback, max_concurrency=limiter)).load(1)
    loop_thread.release(thread)
    until(is_ending)
    yield may_end
    may_end.set()
    thread.join(PATIENCE)


def test_a_limiter_passes_from_an_ending_loop_to_the_next(source, monkeypatch):
    monkeypatch.setattr(loop_thread, "HANDOVER_SECONDS", PATIENCE)
    limiter = Limiter(1)
    loader = DataLoader(source, max_concurrency=limiter)
    with slow_ending(limiter) as may_end, BlockingLoader(loader) as users:
        with pytest.raises(TimeoutError):
            users.load(1, timeout=0.05)
        may_end.set()
        assert users.load(1) == "v1"


def test_a_loop_that_cannot_end_does_not_stop_the_next(source, monkeypatch):
    monkeypatch.setattr(loop_thread, "HANDOVER_SECONDS", 0.01)
    with slow_ending(Limiter(1)), BlockingLoader(DataLoader(source)) as users:
        assert users.load(1, timeout=PATIENCE / 2) == "v1"


def test_a_callback_may_close_it_from_a_thread_that_the_loop_waits_for():
    closed = threading.Event()

    def close():
        users.close()
        closed.set()

    async def callback(items, emit):
        await asyncio.to_thread(close)

    users = BlockingLoader(DataLoader(callback))
    with pytest.raises(LoaderClosed):
        users.load(1)
    assert closed.wait(PATIENCE)


def test_the_loop_outlives_a_callback_that_cancels_every_task(source):
    async def cancel_the_others(items, emit):
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()

    with BlockingLoader(DataLoader(source)) as users:
        assert users.load(1) == "v1"
        rude = BlockingLoader(DataLoader(cancel_the_others))
        with rude, contextlib.suppress(LoaderClosed):
            rude.load(1)
        assert users.load(2) == "v2"
