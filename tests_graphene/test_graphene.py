"""Graphene needs graphql-core 3.2 and Strawberry 3.3, so these run in their own environment."""

import asyncio

import graphene
import pytest

from dataloader import DataLoader
from dataloader_adapters.graphql import BatchingExecutor, mutation_middleware, per_event
from dataloader_adapters.scope import Loaders, loader


class AppLoaders(Loaders):
    def __init__(self):
        self.total = 0
        self.batches = []

    @loader
    def counters(self):
        async def read(names, emit):
            self.batches.append(names)
            emit.many((name, self.total) for name in names)

        return DataLoader(read)


async def read_then_increment():
    scope = AppLoaders.current()
    scope.total = await scope.counters.load("n") + 1
    return {}


class Counter(graphene.ObjectType):
    value = graphene.Int(name_=graphene.String(name="name", default_value="n"))
    echo = graphene.Int(args={"root": graphene.Int(), "info": graphene.Int()})

    def resolve_value(parent, info, name_):
        return AppLoaders.current().counters.load_or_value(name_)

    def resolve_echo(parent, _, root, info):
        return root + info


class Mutation(graphene.ObjectType):
    inc = graphene.Field(Counter, resolver=lambda *_: read_then_increment())


class Subscription(graphene.ObjectType):
    ticks = graphene.Field(Counter)

    def subscribe_ticks(parent, info):
        return per_event(ticks(), AppLoaders.current())


async def ticks():
    for _ in range(3):
        yield await read_then_increment()


schema = graphene.Schema(Counter, Mutation, Subscription)


async def execute(query):
    async with AppLoaders() as scope:
        result = await schema.execute_async(query, middleware=[mutation_middleware])
    assert result.errors is None
    return result.data, scope.batches


def test_a_synchronous_view_batches():
    data, batches = asyncio.run(execute('{ value a: value(name: "a") echo(root: 1, info: 2) }'))
    assert data == {"value": 0, "a": 0, "echo": 3}
    assert batches == [["n", "a"]]


async def test_mutations_read_their_own_writes():
    data, _ = await execute("mutation { a: inc { value } b: inc { value } }")
    assert data == {"a": {"value": 1}, "b": {"value": 2}}


async def test_each_event_reads_fresh_values():
    async with AppLoaders():
        events = await schema.subscribe("subscription { ticks { value } }")
        assert [event.data["ticks"]["value"] async for event in events] == [1, 2, 3]


def test_a_scope_that_resolvers_could_not_see_is_refused():
    with pytest.raises(RuntimeError, match="around the whole subscription"):
        per_event(ticks(), AppLoaders())


class Record:
    title = "an attribute"


class Entry(graphene.ObjectType):
    title = graphene.String(default_value="the default")
    counter = graphene.Field(Counter, resolver=lambda *_: {})


class Catalogue(graphene.ObjectType):
    entries = graphene.List(
        Entry, resolver=lambda *_: [{"title": "a key"}, Record(), {}, object(), Entry(title="own")]
    )


@pytest.mark.parametrize("loop", [True, False])
def test_batching_executor_answers_as_the_stock_one(loop):
    catalogue = graphene.Schema(Catalogue)
    query = '{ entries { title counter { value a: value(name: "a") } } }'

    async def on_a_loop(executor):
        async with AppLoaders() as scope:
            return await catalogue.execute_async(query, execution_context_class=executor), scope

    if loop:
        result, scope = asyncio.run(on_a_loop(BatchingExecutor))
    else:
        with AppLoaders() as scope:
            result = catalogue.execute(query, execution_context_class=BatchingExecutor)
    assert result.errors is None
    assert result == asyncio.run(on_a_loop(None))[0]
    assert scope.batches == [["n", "a"]]
