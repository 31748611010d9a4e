import asyncio
import importlib
import sys
from collections.abc import AsyncGenerator
from contextlib import aclosing

import aiohttp
import pytest
import strawberry
from fastapi import FastAPI
from strawberry.extensions import SchemaExtension
from strawberry.fastapi import GraphQLRouter
from strawberry.schema.config import StrawberryConfig

from dataloader_adapters.scope import Loaders
from dataloader_adapters.strawberry import BatchingExecutor, loaders_extension
from tests.adapters.scope_kit import AppLoaders, Database, GraphQLSocket, count, serve


@strawberry.type
class Counter:
    @strawberry.field
    def value(self, name: str = "n") -> int:
        return count(name)

    @strawberry.field
    async def broken(self) -> int:
        await count("other")
        raise ValueError("broken")


@strawberry.type
class Query:
    @strawberry.field
    def counter(self) -> Counter | None:
        return Counter()


@strawberry.type
class Mutation:
    @strawberry.mutation
    async def inc(self) -> Counter:
        await AppLoaders.current().counters.load("n")
        AppLoaders.current().database.increment()
        return Counter()

    @strawberry.mutation
    def inc_and_read(self) -> int:
        AppLoaders.current().database.increment()
        return count()


@strawberry.type
class Subscription:
    @strawberry.subscription
    async def ticks(self, times: int) -> AsyncGenerator[Counter, None]:
        for _ in range(times):
            await AppLoaders.current().counters.load("n")
            AppLoaders.current().database.increment()
            yield Counter()
        await count("slow")

    @strawberry.subscription
    async def read_by_source(self) -> AsyncGenerator[list[Counter], None]:
        while True:
            AppLoaders.current().database.increment()
            yield [Counter()] * await AppLoaders.current().counters.load("n")


@pytest.fixture
def database():
    return Database()


def make_schema(*extensions, executor=None):
    config = StrawberryConfig(enable_experimental_incremental_execution=True)
    return strawberry.Schema(
        Query,
        Mutation,
        Subscription,
        extensions=extensions,
        config=config,
        execution_context_class=executor,
    )


@pytest.fixture(params=["alone", "beside another scope", "on BatchingExecutor"])
def schema(request, database):
    if request.param == "on BatchingExecutor":
        return make_schema(loaders_extension(database.scope), executor=BatchingExecutor)
    others = [] if request.param == "alone" else [loaders_extension(lambda context: Loaders())]
    return make_schema(loaders_extension(database.scope), *others)


@pytest.fixture
async def client(database):
    app = FastAPI()
    app.include_router(GraphQLRouter(make_schema(loaders_extension(database.scope)), "/graphql"))
    async with serve(app) as url, aiohttp.ClientSession(url) as session:
        yield session


def assert_outside_any_scope():
    with pytest.raises(LookupError):
        Loaders.current()


async def test_each_operation_batches_in_its_own_scope(schema, database):
    query = '{ counter { a: value(name: "a") b: value(name: "b") again: value(name: "a") } }'
    results = await asyncio.gather(*(schema.execute(query, context_value=n) for n in range(2)))
    assert [result.data for result in results] == [{"counter": {"a": 0, "b": 0, "again": 0}}] * 2
    assert database.batches == [["a", "b"]] * 2
    assert [scope.request for scope in database.scopes] == [0, 1]
    assert all(scope.closed.is_set() for scope in database.scopes)


async def test_mutations_read_their_own_writes(schema):
    result = await schema.execute("mutation { a: inc { value } b: incAndRead c: inc { value } }")
    assert result.data == {"a": {"value": 1}, "b": 2, "c": {"value": 3}}


async def test_a_failed_field_does_not_cancel_another_fields_load(database):
    release, read = asyncio.Event(), database.read

    async def read_other_first(names, emit):
        emit("other", 0)
        await release.wait()
        await read(["n"], emit)

    database.read = read_other_first
    schema = make_schema(loaders_extension(database.scope))
    running = asyncio.create_task(
        schema.execute("{ bad: counter { value broken } good: counter { value } }")
    )
    for _ in range(100):
        await asyncio.sleep(0)
    release.set()
    assert (await running).data == {"bad": None, "good": {"value": 0}}


DEFERRED = '{ counter { value ... @defer { again: value late: value(name: "%s") } } }'


async def test_deferred_fields_share_the_scope(schema, database):
    result = await schema.execute(DEFERRED % "late")
    assert_outside_any_scope()
    assert not database.scopes[0].closed.is_set()
    payloads = [payload async for payload in result.subsequent_results]
    assert payloads[0].incremental[0].data == {"again": 0, "late": 0}
    assert database.batches == [["n"], ["late"]]
    assert database.scopes[0].closed.is_set()
    assert_outside_any_scope()


async def test_a_field_deferred_under_a_mutation_reads_later_writes(schema):
    result = await schema.execute(
        "mutation { a: inc { value ... @defer { late: value } } b: inc { value } }"
    )
    assert result.initial_result.data == {"a": {"value": 1}, "b": {"value": 2}}
    payloads = [payload async for payload in result.subsequent_results]
    assert payloads[0].incremental[0].data == {"late": 2}


@pytest.mark.parametrize("ending", ["closed", "dropped"])
async def test_deferred_payloads_that_are_never_read_end_the_scope(schema, database, ending):
    result = await schema.execute(DEFERRED % "late")
    if ending == "closed":
        await result.subsequent_results.aclose()
    del result
    await database.all_closed()


@pytest.mark.parametrize("frames", [1, 2])
async def test_defer_over_a_stream(schema, database, frames):
    async with aclosing(await schema.stream(DEFERRED % "late")) as stream:
        for _ in range(frames):
            await anext(stream)
            assert_outside_any_scope()
    assert database.batches == [["n"], ["late"]][:frames]
    assert database.scopes[0].closed.is_set()


async def test_a_later_extensions_failure_ends_a_deferred_scope(database):
    class Failing(SchemaExtension):
        def on_operation(self):
            yield
            raise ValueError("late failure")

    result = await make_schema(Failing, loaders_extension(database.scope)).execute(DEFERRED % "a")
    assert result.errors[0].message == "late failure"
    await database.all_closed()


async def test_defer_over_http(client, database):
    async with client.post("/graphql", json={"query": DEFERRED % "late"}) as response:
        assert '"late":0' in (await response.text()).replace(" ", "")
    assert database.batches == [["n"], ["late"]]
    await database.all_closed()


async def test_a_client_that_leaves_during_defer_ends_the_scope(client, database):
    async with client.post("/graphql", json={"query": DEFERRED % "slow"}) as response:
        await database.reading_slow.wait()
        response.close()
    await database.all_closed()
    assert database.slow_ended


@pytest.mark.parametrize("ending", ["complete", "disconnect"])
async def test_a_subscription_over_a_websocket(client, database, ending):
    async with GraphQLSocket.connect(client, "/graphql") as socket:
        await socket.start("1", "subscription { ticks(times: 3) { value } }")
        assert [(await socket.data())["ticks"]["value"] for _ in range(3)] == [1, 2, 3]
        await database.reading_slow.wait()
        for id, expected in ("2", 4), ("3", 5):
            database.increment()
            await socket.start(id, "{ counter { value } }")
            assert await socket.data() == {"counter": {"value": expected}}
        if ending == "complete":
            await socket.stop("1")
            await database.all_closed()
    await database.all_closed()
    assert len(database.scopes) == 3
    assert database.slow_ended


async def test_a_source_that_loads_sees_fresh_values_from_any_task(schema, database):
    async with aclosing(
        await schema.subscribe("subscription { readBySource { value } }")
    ) as events:
        for n in 1, 2, 3:
            event = await asyncio.ensure_future(anext(events))
            assert event.data == {"readBySource": [{"value": n}] * n}
    assert database.scopes[0].closed.is_set()


@pytest.mark.parametrize("extra", ["graphql", "strawberry"])
def test_a_missing_extra_is_named(monkeypatch, extra):
    monkeypatch.setitem(sys.modules, extra, None)
    monkeypatch.delitem(sys.modules, f"dataloader_adapters.{extra}")
    with pytest.raises(ImportError, match=rf"dataloader-engine\[{extra}\]"):
        importlib.import_module(f"dataloader_adapters.{extra}")
