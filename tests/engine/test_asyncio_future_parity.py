"""The engine's future, in C or in Python, cannot be told from `asyncio.Future`."""

import asyncio
import contextvars
import gc
import random
import sys
import weakref

import anyio
import pytest

import dataloader
from dataloader import DataLoader
from dataloader._runtime.current import current_runtime
from tests.engine.kit import Source, turns

tag = contextvars.ContextVar("tag", default=None)


class Ours:
    def __init__(self):
        self._runtime = current_runtime()
        self._runtime.note_new_loader()

    def pending(self):
        return self._runtime.promise(None, None)

    def finished(self, value):
        return self._runtime.finished(value)

    def resolve(self, future, value):
        if type(future) is not asyncio.Future:  # a hit in pure Python, which is never settled
            future.resolve(None, value)

    def reject(self, future, error):
        if type(future) is not asyncio.Future:
            future.reject(None, error)


class Standard:
    def pending(self):
        return asyncio.Future()

    def finished(self, value):
        future = asyncio.Future()
        future.set_result(value)
        return future

    def resolve(self, future, value):
        if not future.done():
            future.set_result(value)

    def reject(self, future, error):
        if not future.done():
            future.set_exception(error)
            future.exception()


async def plainly(future):
    return await future


async def in_a_group(future):
    async with asyncio.TaskGroup() as group:
        task = group.create_task(plainly(future))
    return task.result()


async def with_anyio(future):
    with anyio.CancelScope():
        return await future


WAITS = [
    plainly,
    in_a_group,
    with_anyio,
    lambda future: plainly(asyncio.gather(future, future)),
    lambda future: plainly(asyncio.shield(future)),
    lambda future: asyncio.wait_for(future, 60),
    lambda future: asyncio.wait([future]),
]


def outcome(action):
    try:
        result = action()
    except StopIteration as stop:
        return "returned", stop.value
    except BaseException as error:
        return type(error).__name__, error.args if type(error) is not ExceptionGroup else None
    is_future = isinstance(result, asyncio.Future) or "<" in repr(result)
    return "a future" if is_future else result


async def play(kind, seed):
    """Everything that can be seen of a random run, in order."""
    draw, loop, log = random.Random(seed), asyncio.get_running_loop(), []
    futures, tasks = [kind.pending()], []
    loop.set_exception_handler(lambda _, context: log.append(repr(context.get("exception"))))

    def callback_number(number):
        def callback(future):
            log.append((number, futures.index(future), tag.get()))
            if number == 0:
                raise OSError(number)
            if number == 1:
                kind.resolve(futures[-1], "by a callback")

        return callback

    callbacks = [callback_number(number) for number in range(4)]
    for step in range(60):
        tag.set(step)
        future, callback = draw.choice(futures[-3:]), draw.choice(callbacks)
        value = draw.choice([step, None, (step,), KeyError(step)])
        actions = [
            lambda: futures.append(kind.pending()),
            lambda: futures.append(kind.pending()),
            lambda: futures.append(kind.finished(value)),  # noqa: B023
            *actions_on(kind, future, callback, value),
            lambda: loop.call_soon(log.append, "another callback") and None,
            lambda: tasks.append(loop.create_task(draw.choice(WAITS)(future))),  # noqa: B023
            lambda: tasks and draw.choice(tasks).cancel(),
        ]
        log.append(repr(outcome(draw.choice(actions))))
        if draw.random() < 0.2:
            await turns(1)
            log.append([task.done() for task in tasks])
    for future in futures:
        kind.resolve(future, "at the end")
    await turns(12)
    log += [repr(outcome(each.result)) for each in futures + tasks]
    loop.set_exception_handler(None)
    return log


def actions_on(kind, future, callback, value):
    return [
        lambda: kind.resolve(future, value),
        lambda: kind.resolve(future, value),
        lambda: kind.reject(future, ValueError()),
        lambda: future.set_result(value),
        lambda: future.cancel("a message"),
        lambda: future.add_done_callback(callback),
        lambda: future.add_done_callback(callback, context=contextvars.Context()),
        lambda: future.remove_done_callback(callback),
        lambda: (future.done(), future.cancelled(), asyncio.Future.done(future)),
        lambda: (asyncio.isfuture(future), hasattr(future, "__next__")),
        lambda: future.get_loop() is asyncio.get_running_loop(),
        lambda: future.done() and next(future.__await__()),
        lambda: future.done() and future.__await__().send(None),
        lambda: future.done() and future.__await__().throw(IndexError()),
        future.result,
        future.exception,
    ]


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize("debug", [False, True])
async def test_random_runs_look_the_same(debug):
    asyncio.get_running_loop().set_debug(debug)
    for seed in range(15 if debug else 150):
        assert await play(Ours(), seed) == await play(Standard(), seed), f"seed {seed}"
    gc.collect()


async def test_the_c_future_is_used_where_it_has_been_tested(source):
    in_c = type(DataLoader(source).load_many([])).__module__ == "dataloader._core._future"
    assert in_c == (dataloader.COMPILED and sys.version_info < (3, 15))


async def test_in_debug_mode_it_says_where_it_was_made(source):
    asyncio.get_running_loop().set_debug(True)
    future = DataLoader(source).load(1)
    assert "created at" in repr(future)
    await future


async def test_it_takes_attributes_and_weak_references_and_passes_on_neither():
    kind, held = Ours(), Source()
    future = kind.finished(1)
    future.note = held
    references = [weakref.ref(future), weakref.ref(held)]
    del future, held
    assert [reference() for reference in references] == [None, None]
    future = kind.finished(2)
    assert (hasattr(future, "note"), weakref.getweakrefcount(future)) == (False, 0)


async def test_a_cycle_through_its_result_is_collected():
    value = Source()
    value.future, reference = Ours().finished(value), weakref.ref(value)
    del value
    gc.collect()
    assert reference() is None


async def test_an_exception_that_nobody_reads_is_logged(caplog):
    for _ in range(2):
        Ours().pending().set_exception(OSError())
    assert caplog.text.count("never retrieved") == 2


def test_a_callback_that_stops_the_loop_leaves_the_others_first_in_the_queue():
    async def prepare():
        kind = Ours()
        for callback in (
            lambda _: sys.exit(),
            lambda _: order.append(2),
            lambda _: order.append(3),
        ):
            kind.finished(None).add_done_callback(callback)
        loop.call_soon(order.append, 4)

    loop, order = asyncio.new_event_loop(), []
    loop.create_task(prepare())
    with pytest.raises(SystemExit):
        loop.run_forever()
    loop.run_until_complete(asyncio.sleep(0))
    loop.close()
    assert order == [2, 3, 4]


def test_a_million_loads_leave_no_reference_and_no_memory():
    # A round is a thousand loads. Python counts its own references, so it needs fewer.
    value, rounds = object(), 1000 if dataloader.COMPILED else 50

    async def fetch(items, emit):
        emit.error(items[0], OSError())
        emit.many((item, value) for item in items[1:])

    async def work(rounds):
        for _ in range(rounds):
            loader = DataLoader(fetch, max_cache_size=90)
            loads = [loader.load(item) for item in range(100)]
            loads[50].cancel()
            await asyncio.gather(*loads, return_exceptions=True)
            for _ in range(30):
                for item in range(70, 100):
                    assert await loader.load(item) is value

    async def held_after(rounds):
        await work(rounds)
        await turns(3)
        gc.collect()
        # The interpreter's cache of attribute names holds a varying number of blocks.
        (sys._clear_internal_caches if sys.version_info >= (3, 13) else sys._clear_type_cache)()
        future = Ours().pending()
        watched = (value, type(future), future.get_loop())
        return [sys.getrefcount(each) for each in watched], sys.getallocatedblocks()

    async def main():
        (counts, blocks), (later_counts, later_blocks) = (
            await held_after(10),
            await held_after(rounds),
        )
        assert later_counts == counts
        assert later_blocks - blocks < 200

    asyncio.run(main())


def test_a_callback_that_turns_the_loop_from_inside_lets_the_others_run():
    def turn_from_inside(future):
        loop.call_soon(order.append, "inner")
        while loop._ready:  # as nest_asyncio does
            loop._ready.popleft()._run()
        order.append("outer")
        for _ in range(3):  # the outer turn has counted its handles already
            loop.call_soon(loop.stop)

    async def prepare():
        kind = Ours()
        for callback in (turn_from_inside, lambda _: order.append(2), lambda _: order.append(3)):
            kind.finished(None).add_done_callback(callback)

    loop, order = asyncio.new_event_loop(), []
    loop.create_task(prepare())
    loop.run_forever()
    loop.close()
    assert order == [2, 3, "inner", "outer"]


async def test_awaiting_keeps_no_value_alive_and_changes_no_exception_that_was_kept():
    kind, value = Ours(), Source()
    reference = weakref.ref(value)
    assert await kind.finished(value) is value
    del value
    assert reference() is None
    with pytest.raises(StopIteration) as kept:
        next(kind.finished("first").__await__())
    assert (await kind.finished("second"), kept.value.value) == ("second", "first")
