"""The table in docs/migrating.md, row by row, against the installed libraries."""

import asyncio
import contextvars

import pytest

import dataloader
from tests.adapters.drop_in_kit import Source, after_turns, outcomes, turns

aiodataloader = pytest.importorskip("aiodataloader")
strawberry = pytest.importorskip("strawberry.dataloader")


def native(fetch, cache=True):
    async def request_data(items, emit):
        emit.many(zip(items, await fetch(items), strict=False))

    return dataloader.DataLoader(request_data, **({} if cache else {"max_cache_size": 0}))


async def outcome(call):
    """A value, or the name of the exception, or "hangs"."""
    try:
        future = call()
        await turns()
        return future.result() if future.done() else "hangs"
    except BaseException as error:
        return type(error).__name__


def answers(*results):
    """A batch function that gives, or raises, each of these in turn."""
    remaining = iter(results)

    async def fetch(keys):
        if isinstance(result := next(remaining), type):
            raise result
        return result

    return fetch


async def largest_batch(build):
    source = Source()
    await build(source.fetch).load_many(range(100))
    return len(source.calls[0])


async def calls_at_once(build):
    source = Source(held=True)
    loader, futures = build(source.fetch), []
    for key in range(20):
        futures.append(loader.load(key))
        await turns()
    running = len(source.calls)
    source.release.set()
    await outcomes(*futures)
    return running


async def depths_share_a_batch(build):
    source = Source()
    loader = build(source.fetch)
    await outcomes(*(after_turns(depth, loader, depth) for depth in range(8)))
    return len(source.calls) == 1


async def too_few_values(build):
    return await outcome(lambda: build(answers([])).load(1))


async def exception_as_value(build):
    return type(await outcome(lambda: build(answers([KeyError()])).load(1))) is KeyError


async def primed_exception_is_a_value(build):
    loader = build(answers())
    loader.prime(1, KeyError())
    return type(await outcome(lambda: loader.load(1))) is KeyError


async def load_after_a_failed_batch(build):
    loader = build(answers(OSError, ["again"]))
    await outcome(lambda: loader.load(1))
    return await outcome(lambda: loader.load(1))


async def batch_is_cancelled(build):
    return await outcome(lambda: build(answers(asyncio.CancelledError)).load(1))


async def batch_awaits_its_own_key(build):
    asked = []

    async def fetch(keys):
        asked.append(loader.load(1))
        return [await asked[0]]

    loader = build(fetch)
    result = await outcome(lambda: loader.load(1))
    asked[0].cancel()
    await turns()
    return result


async def another_caller_is_cancelled(build):
    loader = build(Source().fetch)
    leaving, staying = loader.load(1), loader.load(1)
    leaving.cancel()
    return await outcome(lambda: staying)


async def batch_outlives_its_callers(build):
    source, ended = Source(held=True), []

    async def fetch(keys):
        ended.extend(await source.fetch(keys))
        return keys

    future = build(fetch).load(1)
    await source.started.wait()
    future.cancel()
    await turns()
    source.release.set()
    await turns()
    return bool(ended)


async def none_as_a_key(build):
    return await outcome(lambda: build(answers(["fine"])).load(None))


async def a_string_of_keys(build):
    return await outcome(lambda: build(Source().fetch).load_many("ab"))


async def duplicates_without_a_cache(build):
    source = Source()
    await build(source.fetch, cache=False).load_many([1, 1])
    return source.calls[0]


async def clearing_an_unknown_key(build):
    loader = build(answers())
    try:
        return "chains" if loader.clear(1) is loader else "fine"
    except KeyError:
        return "KeyError"


async def priming_a_queued_key(build):
    loader = build(answers(["fetched"]))
    future = loader.load(1)
    loader.prime(1, "primed")
    return await future


async def context(build):
    where = contextvars.ContextVar("where")

    async def fetch(keys):
        return [where.get()]

    where.set("builder")
    loader = build(fetch)
    where.set("caller")
    return await loader.load(1)


ROWS = {
    largest_batch: (100, 100, 64),
    calls_at_once: (20, 20, 16),
    depths_share_a_batch: (False, False, True),
    too_few_values: ("TypeError", "WrongNumberOfResultsReturned", "NotFound"),
    exception_as_value: (False, False, True),
    primed_exception_is_a_value: (False, True, True),
    load_after_a_failed_batch: ("again", "OSError", "again"),
    batch_is_cancelled: ("hangs", "hangs", "DataLoaderError"),
    batch_awaits_its_own_key: ("hangs", "hangs", "LoadCycle"),
    another_caller_is_cancelled: ("CancelledError", 1, 1),
    batch_outlives_its_callers: (True, False, True),
    none_as_a_key: ("TypeError", "fine", "fine"),
    a_string_of_keys: (["a", "b"], ["a", "b"], "TypeError"),
    duplicates_without_a_cache: ([1, 1], [1, 1], [1]),
    clearing_an_unknown_key: ("chains", "KeyError", "fine"),
    priming_a_queued_key: ("fetched", "primed", "primed"),
    context: ("caller", "caller", "builder"),
}
BUILDERS = (aiodataloader.DataLoader, strawberry.DataLoader, native)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.__name__)
async def test_row(row):
    assert tuple([await row(build) for build in BUILDERS]) == ROWS[row]


def test_only_the_native_loader_serves_a_second_loop():
    async def load(loaders, build, key):
        loaders[:] = loaders or [build(Source().fetch)]
        return await outcome(lambda: loaders[0].load(key))

    loaders = []
    assert [asyncio.run(load(loaders, native, key)) for key in (1, 2)] == [1, 2]
    loaders = []
    results = [asyncio.run(load(loaders, strawberry.DataLoader, key)) for key in (1, 2)]
    assert results == [1, "RuntimeError"]
    loaders = []
    asyncio.run(load(loaders, aiodataloader.DataLoader, 1))
    with pytest.warns(RuntimeWarning, match="never awaited"):
        assert asyncio.run(load(loaders, aiodataloader.DataLoader, 2)) == "RuntimeError"
