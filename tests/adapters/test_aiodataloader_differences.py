"""Where the drop-in departs from aiodataloader, and the bounds of the engine that it lifts."""

import asyncio
import contextvars
import gc
import weakref
from unittest.mock import AsyncMock

import pytest

from dataloader import DataLoaderError
from dataloader_adapters.aiodataloader import DataLoader
from tests.adapters.drop_in_kit import Source, after_turns, outcomes, turns
from tests.commands import run_python

ASKS = {
    "load": lambda loader: loader.load(1),
    "load_many": lambda loader: loader.load_many([1]),
    "load_many, partly cached": lambda loader: loader.prime(0, 0).load_many([0, 1]),
}


@pytest.fixture
def Original():
    return pytest.importorskip("aiodataloader").DataLoader


@pytest.mark.parametrize("ask", ASKS.values(), ids=ASKS)
@pytest.mark.parametrize("running", [False, True])
async def test_a_cancelled_caller_poisons_nobody(ask, running):
    source = Source(held=True)
    loader = DataLoader(source.fetch)
    leaving, staying = ask(loader), loader.load(1)
    if running:
        await source.started.wait()
    assert leaving.cancel()
    source.release.set()
    assert await staying == await loader.load(1) == 1
    assert source.calls == [[1]]


async def test_in_aiodataloader_it_poisons_everybody(Original):
    loader = Original(Source().fetch)
    leaving, staying = loader.load(1), loader.load(1)
    leaving.cancel()
    await turns()
    assert staying.cancelled()
    assert loader.load(1).cancelled()


@pytest.mark.parametrize("ask", ASKS.values(), ids=ASKS)
async def test_a_key_that_all_callers_left_is_not_fetched_and_not_stuck(ask):
    source = Source()
    loader = DataLoader(source.fetch)
    ask(loader).cancel()
    await turns()
    assert source.calls == []
    assert await loader.load_many([1, 1]) == [1, 1]
    ask(loader.clear(1)).cancel()
    assert await loader.prime(1, "primed").load(1) == "primed"


async def test_a_key_taken_over_runs_in_its_new_callers_context():
    user = contextvars.ContextVar("user")

    async def fetch(keys):
        return [user.get()]

    loader = DataLoader(fetch)
    user.set("gone")
    loader.load(1).cancel()
    user.set("here")
    assert await loader.load(1) == "here"


async def test_a_dying_batch_hangs_nobody(Original):
    def build(cls):
        return cls(AsyncMock(side_effect=[asyncio.CancelledError, ["b"], ["a"]]), max_batch_size=1)

    loader, hanging = build(DataLoader), build(Original).load(1)
    failure, value = await outcomes(loader.load(1), loader.load(2))
    assert (type(failure), value) == (DataLoaderError, "b")
    assert await loader.load(1) == "a"
    await turns()
    assert not hanging.done()


@pytest.mark.parametrize("delay", range(8))
async def test_nor_does_cancelling_every_task_at_any_moment(delay):
    source = Source(held=True)
    loader = DataLoader(source.fetch, max_batch_size=1)
    asked = outcomes(loader.load(1), loader.load(2))
    await turns(delay)
    for task in asyncio.all_tasks() - {asyncio.current_task()}:
        task.cancel()
    source.release.set()
    for key, outcome in enumerate(await asked, 1):
        assert outcome == key or isinstance(outcome, DataLoaderError)
    assert await loader.load_many([1, 2]) == [1, 2]


async def test_nor_a_function_with_the_wrong_parameters(Original, caplog):
    async def fetch():
        pass

    with pytest.raises(TypeError, match="positional"):
        await DataLoader(fetch).load(1)
    hanging = Original(fetch).load(1)
    await turns()
    assert not hanging.done()


async def test_a_returned_stop_iteration_fails_its_key_alone():
    loader = DataLoader(Source(errors={1: StopIteration()}).fetch)
    failure, value = await outcomes(loader.load(1), loader.load(2))
    assert (type(failure), value) == (RuntimeError, 2)


async def test_an_old_failure_does_not_evict_a_newer_value(Original):
    async def afterwards(cls):
        loader = cls(AsyncMock(side_effect=[OSError, ["fetched again"]]))
        early = loader.load(1)
        loader.clear(1).prime(1, "new")
        await outcomes(early)
        return await loader.load(1)

    assert (await afterwards(DataLoader), await afterwards(Original)) == ("new", "fetched again")


async def test_callers_at_different_depths_share_a_batch(Original):
    async def batches(cls):
        source = Source()
        loader = cls(source.fetch)
        await outcomes(*(after_turns(depth, loader, depth) for depth in range(8)))
        return len(source.calls)

    assert await batches(DataLoader) == 1 < await batches(Original)


async def test_a_failure_that_nobody_awaits_is_not_logged(Original, caplog):
    async def logged(cls):
        caplog.clear()
        cls(Source(errors={1: KeyError()}).fetch).load(1)
        await turns()
        gc.collect()
        return "KeyError" in caplog.text

    assert (await logged(DataLoader), await logged(Original)) == (False, True)


def test_a_module_level_loader_serves_one_loop_after_another():
    calls = []

    async def fetch(keys):
        calls.append(keys)
        return keys

    async def main(key):
        loader.load(99).cancel()
        *values, error = await outcomes(*map(loader.load, (0, 1, key, -1)))
        return values, type(error), await loader.load_many([0, 1, key + 10])

    loader = DataLoader(fetch).prime(0, "primed").prime(-1, KeyError())
    for key in (2, 3):
        assert asyncio.run(main(key)) == (["primed", 1, key], KeyError, ["primed", 1, key + 10])
    assert calls == [[1, 2], [12], [3], [13]]


def test_a_cached_future_works_with_asyncios_helpers_on_a_later_loop():
    async def fetch(keys):
        return keys

    async def main():
        await loader.load(1)
        called = asyncio.Event()
        loader.load(1).add_done_callback(lambda _: called.set())
        await called.wait()
        [waited], _ = await asyncio.wait([loader.load(1)])
        timed = await asyncio.wait_for(loader.load(1), 60)
        return waited.result(), timed, await outcomes(loader.load(1), asyncio.sleep(0, 2))

    loader = DataLoader(fetch)
    assert asyncio.run(main()) == asyncio.run(main()) == (1, 1, [1, 2])
    with asyncio.Runner() as runner:
        assert runner.get_loop().run_until_complete(loader.load(1)) == 1


async def test_a_subclass_may_have_a_queue_of_its_own():
    loader = DataLoader(Source().fetch)
    loader._queue = []
    assert await loader.load(1) == 1


def test_an_override_that_would_never_be_called_is_refused():
    with pytest.raises(TypeError, match="do_resolve_reject"):

        class Custom(DataLoader):
            def do_resolve_reject(self, key, future):
                pass


async def test_the_engines_bound_on_cached_keys_does_not_apply():
    source, keys = Source(), list(range(100_001))
    loader = DataLoader(source.fetch)
    assert await loader.load_many(keys) == await loader.load_many(keys) == keys
    assert source.calls == [keys]


async def test_the_cache_keeps_no_context_and_a_dropped_loader_is_freed():
    session = contextvars.ContextVar("session")
    loader, request = DataLoader(Source().fetch), Source()
    token = session.set(request)
    future = loader.load(1)
    session.reset(token)
    await future
    await turns()
    references = weakref.ref(request), weakref.ref(loader)
    del request
    assert references[0]() is None
    del loader
    assert references[1]() is None


async def test_an_uncached_failure_is_not_kept():
    async def fetch(keys):
        raise OSError

    loader, key = DataLoader(fetch), Source()
    await outcomes(loader.load(key))
    reference = weakref.ref(key)
    del key
    await turns()
    gc.collect()
    assert reference() is None


def test_aiodataloader_need_not_be_installed(tmp_path):
    script = """
import asyncio, sys
sys.modules["aiodataloader"] = None
from dataloader_adapters.aiodataloader import DataLoader
async def fetch(keys): return keys
async def main(): print(await DataLoader(fetch).load(7))
asyncio.run(main())
"""
    assert run_python("-c", script, cwd=tmp_path) == "7\n"
