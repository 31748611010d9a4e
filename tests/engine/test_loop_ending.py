"""An asyncio loop that takes its time to end is handed no new task."""

import asyncio
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from dataloader import DataLoader, State
from tests.engine.kit import turns


class SlowLoop(asyncio.SelectorEventLoop):
    """Its clock moves only by jumps, as when the machine was busy with something else."""

    turns_to_stall = lost = 0

    def time(self):
        return self.lost

    def _run_once(self):
        self.turns_to_stall -= 1
        if self.turns_to_stall == 0:
            self.lost += self.stall
        super()._run_once()


async def ask(loader, items, turns_to_stay):
    loader.load_many(items)
    await turns(turns_to_stay)


async def hang(items, emit):
    await asyncio.Event().wait()


@pytest.mark.parametrize("stall", [0.1, 100])
@pytest.mark.parametrize("turn", range(1, 18))
@pytest.mark.parametrize("count", [0, 1, 10])
@pytest.mark.parametrize("store", [None, "memory://"])
def test_a_stall_on_any_turn_of_a_loops_ending_leaves_no_task(store, count, turn, stall):
    options = {"store": store, "name": "ending", "ttl": 60} if store else {}
    loader = DataLoader(hang, max_batch_size=2, max_concurrency=1, **options)
    with asyncio.Runner(loop_factory=SlowLoop) as runner:
        loop = runner.get_loop()
        runner.run(ask(loader, range(41), count))
        loop.turns_to_stall, loop.stall = turn, stall
    assert asyncio.all_tasks(loop) == set()


@pytest.mark.parametrize("step", ["task", "generator", "executor"])
def test_a_loop_that_is_slow_to_end_is_given_no_new_call(step):
    loader = DataLoader(hang, max_batch_size=1, max_concurrency=1)

    async def take_half_a_second():
        for _ in range(100):
            loop.lost += 0.005
            await asyncio.sleep(0)

    async def clean_up_slowly():
        try:
            yield
            await asyncio.Event().wait()
        finally:
            await take_half_a_second()

    class SlowExecutor(ThreadPoolExecutor):
        def shutdown(self, wait):
            if wait:
                asyncio.run_coroutine_threadsafe(take_half_a_second(), loop).result()

    async def main():
        if step == "executor":
            loop.set_default_executor(SlowExecutor())
            return None
        await anext(generator := clean_up_slowly())
        return asyncio.ensure_future(anext(generator)) if step == "task" else generator

    with asyncio.Runner(loop_factory=SlowLoop) as runner:
        loop = runner.get_loop()
        _kept = runner.run(main())
        runner.run(ask(loader, [1, 2], 10))
    assert asyncio.all_tasks(loop) == set()
    assert loader.stats().batches == 1


def test_a_task_that_cleans_up_still_gets_an_item_that_was_queued():
    async def request_data(items, emit):
        if items == [1]:
            await hang(items, emit)
        emit(2, "v2")

    async def clean_up():
        queued = loader.load(2)
        try:
            await asyncio.Event().wait()
        finally:
            while not queued.done() and loop.lost < 2:
                loop.lost += 0.005
                await asyncio.sleep(0)

    async def main():
        loader.load(1)
        return asyncio.create_task(clean_up())

    loader = DataLoader(request_data, max_batch_size=1, max_concurrency=1)
    with asyncio.Runner(loop_factory=SlowLoop) as runner:
        loop = runner.get_loop()
        _kept = runner.run(main())
        runner.run(turns(10))
    assert loader.state(2) is State.LOADED


@pytest.mark.filterwarnings("ignore:unclosed:ResourceWarning")
def test_a_loop_that_is_dropped_unclosed_after_a_cancellation_is_freed():
    async def cancel_everything():
        await ask(DataLoader(hang), [1], 10)
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        await turns(10)

    def abandon_a_loop():
        loop = SlowLoop()
        loop.run_until_complete(cancel_everything())
        return weakref.ref(loop)

    # A thread remembers its latest loop.
    with ThreadPoolExecutor() as pool:
        loop = pool.submit(abandon_a_loop).result()
    gc.collect()
    assert loop() is None
