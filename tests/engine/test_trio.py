"""What is particular to Trio. The rest of the suite runs on it too."""

import asyncio

import pytest
import trio
from trio.testing import MockClock, wait_all_tasks_blocked

from dataloader import DataLoader, DataLoaderError, Limiter, LoaderClosed, Retry


def run(main):
    """In Trio's own virtual time, in which a hang soon fails."""

    async def bounded():
        with trio.fail_after(1e6):
            return await main()

    return trio.run(bounded, clock=MockClock(autojump_threshold=0))


def test_a_loader_must_be_entered(source):
    async def main():
        loader = DataLoader(source)
        loader.prime(1, "primed")
        for item in (1, 2):
            with pytest.raises(RuntimeError, match="async with"):
                loader.load(item)
        async with loader:
            return await loader.load_many([1, 2])

    assert run(main) == ["primed", "v2"]


@pytest.mark.parametrize("error", [KeyError(), ExceptionGroup("its own", [KeyError()])])
def test_an_error_leaves_the_block_as_itself(error):
    async def request_data(items, emit):
        raise error

    async def main():
        async with DataLoader(request_data) as loader, loader.watch([2]):
            await loader.load(1)

    with pytest.raises(type(error)) as caught:
        run(main)
    assert caught.value is error


def test_the_scope_of_the_first_caller_does_not_cancel_the_call():
    async def request_data(items, emit):
        await trio.sleep(10)
        emit(1, trio.current_time())

    async def main():
        async with DataLoader(request_data) as loader:
            with trio.move_on_after(4):
                await loader.load(1)
            return await loader.load(1), loader.stats().batches

    assert run(main) == (10, 1)


def test_a_load_shared_by_two_tasks_survives_one_being_cancelled(source):
    async def wait(load, seconds):
        with trio.move_on_after(seconds):
            values.append(await load)

    async def main():
        async with DataLoader(source, batch_window=5) as loader, trio.open_nursery() as nursery:
            shared, alone = loader.load(1), loader.load(2)
            for load, seconds in [(shared, 1), (shared, 9), (alone, 1)]:
                nursery.start_soon(wait, load, seconds)
            await trio.sleep(2)
            with pytest.raises(DataLoaderError, match="cancelled"):
                await alone

    values = []
    run(main)
    assert (values, source.batches) == (["v1"], [[1]])


def test_time_is_that_of_trios_clock():
    starts = []

    async def request_data(items, emit):
        starts.append(trio.current_time())
        if len(starts) == 1:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(trio.sleep_forever)
        emit(1, len(starts))

    async def main():
        options = {"batch_window": 2, "timeout": 30, "retry": Retry(backoff=2), "ttl": 100}
        async with DataLoader(request_data, **options) as loader:
            values = []
            for seconds in (0, 99, 2):
                await trio.sleep(seconds)
                values.append(await loader.load(1))
            return values

    assert run(main) == [2, 2, 3]
    assert starts[0] == 2
    assert 33 <= starts[1] <= 34
    assert starts[2] == pytest.approx(starts[1] + 103)


def test_leaving_under_a_cancelled_scope_waits_for_the_cleanup():
    cleaned = []

    async def request_data(items, emit):
        try:
            await trio.sleep_forever()
        finally:
            with trio.CancelScope(shield=True):
                await trio.sleep(5)
            cleaned.append(items)

    async def main():
        with trio.move_on_after(1) as scope:
            async with DataLoader(request_data) as loader:
                await loader.load(1)
        return scope.cancelled_caught, trio.current_time(), list(cleaned)

    assert run(main) == (True, 6, [[1]])


def test_aclose_under_a_cancelled_scope_closes_all_the_same(held):
    async def main():
        async with DataLoader(held) as loader:
            load = loader.load(1)
            await wait_all_tasks_blocked()
            with trio.move_on_after(0):
                await loader.aclose()
            with pytest.raises(LoaderClosed):
                await load
        return [call.cancelled for call in held.calls]

    assert run(main) == [True]


def test_a_second_run_may_share_a_limiter_and_enter_the_same_loader(source):
    limiter = Limiter(1)

    async def main():
        async with loader:
            return await loader.load(1)

    for _ in range(2):
        loader = DataLoader(source, max_concurrency=limiter)
        assert run(main) == "v1"
    assert run(main) == "v1"
    assert source.batches == [[1]] * 3


def test_a_run_that_ends_with_the_loader_open_starts_no_more_calls(held):
    async def main():
        await loader.__aenter__()
        loader.load_many([1, 2, 3])
        await wait_all_tasks_blocked()

    loader = DataLoader(held, max_batch_size=1, max_concurrency=1)
    run(main)
    assert (held.batches, loader.stats().pending) == ([[1]], 0)


def test_the_cache_and_its_deadlines_move_between_asyncio_and_trio(source):
    async def on_asyncio(items):
        return await loader.load_many(items)

    async def on_trio(items, seconds):
        await loader.__aenter__()
        await trio.sleep(seconds)
        return await loader.load(1), await loader.load_many(items)

    loader = DataLoader(source, ttl=1000)
    assert asyncio.run(on_asyncio([1])) == ["v1"]
    assert run(lambda: on_trio([2], 600)) == ("v1", ["v2"])
    assert asyncio.run(on_asyncio([1, 2, 3])) == ["v1", "v2", "v3"]
    assert source.batches == [[1], [2], [3]]
    run(lambda: on_trio([1, 2, 3], 600))
    assert source.batches[3:] == [[1]]


def test_another_loop_is_refused_while_trio_runs(source):
    async def on_asyncio():
        return await loader.load(1)

    async def main():
        async with loader:
            await loader.load(1)
            await loader.load(1)
            await trio.to_thread.run_sync(asyncio.run, on_asyncio())

    loader = DataLoader(source)
    with pytest.raises(RuntimeError, match="another event loop"):
        trio.run(main)
