"""A loader's life across asyncio loops, threads and forks."""

import asyncio
import gc
import os
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from dataloader import DataLoader, Limiter, State
from tests.engine.kit import Source, settle, turns
from tests.engine.loops import ASYNCIO_LOOPS


@pytest.fixture(params=ASYNCIO_LOOPS)
def runner(request):
    return lambda: asyncio.Runner(loop_factory=ASYNCIO_LOOPS[request.param])


@pytest.fixture
def run(runner):
    def run(work):
        with runner() as opened:
            return opened.run(work)

    return run


async def load(loader, *items):
    return [await value for value in [loader.load(item) for item in items]]


async def load_and_leave(loader, items, count):
    loader.load_many(items)
    await turns(count)


def test_it_is_built_with_no_loop_and_keeps_its_cache_across_loops(run, source):
    loader = DataLoader(source, max_concurrency=Limiter(1))
    loader.prime(0, "primed")
    with pytest.raises(RuntimeError, match="no loop"):
        loader.load(0)
    assert run(load(loader, 0, 1)) == ["primed", "v1"]

    async def again():
        assert loader.load(0).get_loop() is asyncio.get_running_loop()
        return await load(loader, 0, 1, 2)

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(run, again()).result() == ["primed", "v1", "v2"]
    assert source.batches == [[1], [2]]


@pytest.mark.parametrize("item", [1, 2], ids=["hit", "miss"])
def test_another_loop_is_refused_while_the_first_is_open(runner, run, source, item):
    loader = DataLoader(source)
    with runner() as first:
        for _ in range(2):
            first.run(load(loader, 1))
        with pytest.raises(RuntimeError, match="another event loop"):
            run(load(loader, item))
        assert first.run(load(loader, 1, 3)) == ["v1", "v3"]
    assert source.batches == [[1], [3]]


@pytest.mark.parametrize("item", [1, 2], ids=["hit", "miss"])
async def test_another_thread_is_refused(source, item):
    loader = DataLoader(source)
    for _ in range(2):
        await loader.load(1)
    for ask in (
        lambda: loader.load(item),
        lambda: loader.load_many([item]),
        lambda: loader.load_or_value(item),
        lambda: loader.clear(item),
        lambda: asyncio.run(load(loader, item)),
    ):
        with pytest.raises(RuntimeError, match="thread"):
            await asyncio.to_thread(ask)
    assert source.batches == [[1]]


def test_a_limiter_serves_one_open_loop(runner, run, source):
    limiter = Limiter(1)
    with runner() as first:
        first.run(load(DataLoader(source, max_concurrency=limiter), 1))
        with pytest.raises(RuntimeError, match="Limiter"):
            run(load(DataLoader(source, max_concurrency=limiter), 2))


@pytest.mark.parametrize("items", [[1], [1, 2, 3, 4, 5]], ids=["partial", "queued"])
@pytest.mark.parametrize("count", [0, 1, 2, 3, 10])
def test_a_loop_that_ends_mid_fetch_leaves_no_task_and_no_stuck_item(runner, run, items, count):
    source = Source()

    async def request_data(items, emit):
        if hanging:
            await asyncio.Event().wait()
        await source(items, emit)

    hanging = True
    loader = DataLoader(request_data, max_batch_size=2, max_concurrency=Limiter(1))
    with runner() as first:
        loop = first.get_loop()
        first.run(load_and_leave(loader, items, count))
    assert asyncio.all_tasks(loop) == set()
    assert loader.state(1) is not State.LOADING
    assert (loader.stats().pending, loader.stats().running) == (0, 0)
    hanging = False
    assert run(load(loader, 1, 2, 3)) == ["v1", "v2", "v3"]
    assert source.batches == [[1, 2], [3]]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_binds_its_own_loop(source):
    loader = DataLoader(source)
    with asyncio.Runner() as parent:
        parent.run(load(loader, 1))
        pid = os.fork()
        if not pid:
            try:
                asyncio.run(load(loader, 1, 2))
            finally:
                os._exit(source.batches != [[1], [2]])
        assert os.waitpid(pid, 0)[1] == 0
        assert parent.run(load(loader, 3)) == ["v3"]


@pytest.mark.parametrize("shared", [False, True])
async def test_dropping_an_idle_loader_frees_it_without_the_collector(shared):
    limit = Limiter(1) if shared else 1
    source = Source()
    source.value_of = lambda item: Source()
    loader = DataLoader(source, max_concurrency=limit, max_batch_size=2)
    gc.disable()
    try:
        await loader.load_many([1, 2, 3])
        await loader.refresh()
        references = [weakref.ref(each) for each in (loader, source, await loader.load(1))]
        await settle()
        del loader, source
        assert [reference() for reference in references] == [None] * 3
    finally:
        gc.enable()


async def test_a_dropped_loader_still_answers_its_callers(source):
    value = DataLoader(source).load(1)
    gc.collect()
    assert await value == "v1"


@pytest.mark.parametrize("kind", ASYNCIO_LOOPS)
def test_a_new_loader_does_not_bind_to_a_loop_that_has_moved_to_another_thread(run, source, kind):
    async def its_loop():
        future = DataLoader(source).load_many([])
        return future.get_loop() is asyncio.get_running_loop()

    moved = ASYNCIO_LOOPS[kind]()
    assert moved.run_until_complete(its_loop())
    with ThreadPoolExecutor(1) as thread:
        thread.submit(moved.run_forever)
        try:
            assert asyncio.run_coroutine_threadsafe(its_loop(), moved).result()
            assert run(its_loop())
        finally:
            moved.call_soon_threadsafe(moved.stop)
    moved.close()
