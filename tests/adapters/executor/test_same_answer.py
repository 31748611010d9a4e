"""`BatchingExecutor` answers as the stock executor does, on random schemas, queries and data."""

import asyncio
import gc
import json
import os

import graphql
import pytest
from hypothesis import given, settings, strategies

from dataloader import DataLoader
from dataloader_adapters.scope import Loaders, loader
from tests.adapters.executor.kit import BATCHING, finish
from tests.adapters.executor.world import World, on_the_loop

EXAMPLES = int(os.environ.get("EXECUTOR_EXAMPLES", "100"))

# The stock executor drops coroutines when a field fails.
pytestmark = pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")


@pytest.fixture(autouse=True)
def collect_dropped_coroutines():
    # Collected inside a named tuple's `__new__`, which has no builtins, their warning would fail.
    gc.disable()
    yield
    gc.collect()
    gc.enable()


def for_many_seeds(test):
    seeds = given(seed=strategies.integers(0, 2**32))
    return settings(max_examples=EXAMPLES, derandomize=True, deadline=None)(seeds(test))


def passing_on(resolve, root, info, /, **arguments):
    return resolve(root, info, **arguments)


def run(execute, world, seed, **options):
    return execute(
        world.schema,
        graphql.parse(world.query),
        world.root,
        variable_values=world.variables,
        middleware=[passing_on] if seed % 4 == 0 else None,
        **options,
    )


def nulled_by(error, data):
    """The place that is null in the response, at or above the error."""
    for depth, key in enumerate(error.path):
        if data is None:
            return tuple(error.path[:depth])
        data = data[key]
    assert data is None
    return tuple(error.path)


def assert_same(ours, stock):
    gc.collect(0)
    assert json.dumps(ours.data) == json.dumps(stock.data)  # with the order of the keys
    mine, theirs = (
        {tuple(error.path): error.formatted for error in result.errors or ()}
        for result in (ours, stock)
    )
    assert len(mine) == len(ours.errors or ())
    for path in mine.keys() & theirs.keys():
        assert mine[path] == theirs[path]
    # Under a place that became null, the two may have met different errors first.
    assert {nulled_by(error, ours.data) for error in ours.errors or ()} == {
        nulled_by(error, stock.data) for error in stock.errors or ()
    }


@for_many_seeds
def test_with_plain_resolvers(seed):
    world = World(seed)
    assert_same(
        run(graphql.execute_sync, world, seed, **BATCHING), run(graphql.execute_sync, world, seed)
    )


@for_many_seeds
def test_with_awaitables(seed):
    async def compare():
        asyncio.get_running_loop().set_exception_handler(lambda loop, context: None)
        world = World(seed, on_the_loop)
        ours = await finish(run(graphql.execute, world, seed, **BATCHING))
        assert_same(ours, await finish(run(graphql.execute, world, seed)))

    asyncio.run(compare())


class Makers(Loaders):
    @loader
    def values(self):
        def fetch(makers, emit):
            emit.many((make, [make()]) for make in makers)

        return DataLoader(fetch)


def from_a_loader(make, random):
    """The counterpart of `on_the_loop`, which draws from `random` as it does."""
    turns, raises, _ = random.randint(0, 3), random.random() < 0.5, random.randrange(3)

    async def wait():
        for _ in range(turns):
            await Makers.current().values.load(lambda: None)
        [value] = await Makers.current().values.load(make)
        if raises and isinstance(value, KeyError):
            raise value
        return value

    return wait()


@for_many_seeds
def test_with_no_loop(seed):
    async def on_the_stock_executor():
        asyncio.get_running_loop().set_exception_handler(lambda loop, context: None)
        return await finish(run(graphql.execute, World(seed, on_the_loop), seed))

    with Makers():
        ours = run(graphql.execute_sync, World(seed, from_a_loader), seed, **BATCHING)
    assert_same(ours, asyncio.run(on_the_stock_executor()))
