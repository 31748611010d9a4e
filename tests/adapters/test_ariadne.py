import aiohttp
import pytest
from ariadne import MutationType, ObjectType, SubscriptionType, make_executable_schema
from ariadne.asgi import GraphQL
from ariadne.asgi.handlers import GraphQLHTTPHandler, GraphQLTransportWSHandler
from starlette.applications import Starlette
from starlette.routing import Route, WebSocketRoute

from dataloader_adapters.graphql import BatchingExecutor, mutation_middleware, per_event
from dataloader_adapters.scope import Loaders
from tests.adapters.scope_kit import AppLoaders, Database, GraphQLSocket, count, serve

TYPES = """
type Counter { value(name: String! = "n"): Int!, echo(root: Int, info: Int, resolve: Int): Int }
type Query { value(name: String! = "n"): Int! }
type Mutation { inc: Counter!, incAndRead: Int!, incAndFail: Int }
type Subscription { ticks: Counter! }
"""


def make_schema(database):
    query, counter = ObjectType("Query"), ObjectType("Counter")
    mutation, subscription = MutationType(), SubscriptionType()
    for owner in query, counter:
        owner.set_field("value", lambda *_, name: count(name))
    counter.set_field("echo", lambda *_, **arguments: sum(arguments.values()))

    @mutation.field("inc")
    async def inc(*_):
        await AppLoaders.current().counters.load("n")
        database.increment()
        return {}

    @mutation.field("incAndRead")
    def inc_and_read(*_):
        database.increment()
        return count()

    @mutation.field("incAndFail")
    async def inc_and_fail(*_):
        await inc()
        raise ValueError("after the write")

    async def ticks():
        for _ in range(3):
            await inc()
            yield {}
        await count("slow")

    subscription.set_source("ticks", lambda *_: per_event(ticks(), database.scope()))
    subscription.set_field("ticks", lambda event, info: event)
    return make_executable_schema(TYPES, query, counter, mutation, subscription)


@pytest.fixture
def database():
    return Database()


@pytest.fixture(params=["stock executor", "BatchingExecutor"])
async def client(request, database):
    batching = request.param == "BatchingExecutor"

    class Handler(GraphQLHTTPHandler):
        async def execute_graphql_query(self, request, data, **options):
            async with database.scope():
                return await super().execute_graphql_query(request, data, **options)

    graphql = GraphQL(
        make_schema(database),
        execution_context_class=BatchingExecutor if batching else None,
        http_handler=Handler(middleware=[] if batching else [mutation_middleware]),
        websocket_handler=GraphQLTransportWSHandler(),
    )
    app = Starlette(routes=[Route("/", graphql), WebSocketRoute("/", graphql)])
    async with serve(app) as url, aiohttp.ClientSession(url) as session:
        yield session


async def ask(client, query):
    async with client.post("/", json={"query": query}) as response:
        return (await response.json())["data"]


async def test_a_querys_root_fields_share_a_batch(client, database):
    data = await ask(client, '{ value a: value(name: "a") b: value }')
    assert data == {"value": 0, "a": 0, "b": 0}
    assert database.batches == [["n", "a"]]


async def test_mutations_read_their_own_writes(client):
    query = "mutation { a: inc { value } b: incAndRead incAndFail c: inc { value } }"
    expected = {"a": {"value": 1}, "b": 2, "incAndFail": None, "c": {"value": 4}}
    assert await ask(client, query) == expected


async def test_a_mutations_selection_batches_and_its_arguments_may_have_any_name(client, database):
    query = 'mutation { inc { value a: value(name: "a") echo(root: 1, info: 2, resolve: 4) } }'
    assert await ask(client, query) == {"inc": {"value": 1, "a": 0, "echo": 7}}
    assert database.batches == [["n"], ["n", "a"]]


async def test_a_subscription_over_a_websocket(client, database):
    async with GraphQLSocket.connect(client, "/") as socket:
        await socket.start("1", "subscription { ticks { value } }")
        assert [(await socket.data())["ticks"]["value"] for _ in range(3)] == [1, 2, 3]
        await database.reading_slow.wait()
        await socket.start("2", "mutation { a: incAndRead b: incAndRead }")
        assert await socket.data() == {"a": 4, "b": 5}
        await socket.stop("1")
        await database.all_closed()
    assert database.slow_ended


async def test_per_event_closes_its_source_and_leaves_an_entered_scope_open(database):
    async def ticks():
        yield 1
        yield 2

    source = ticks()
    async with database.scope() as scope:
        events = per_event(source, scope)
        assert await anext(events) == 1
        await events.aclose()
        assert await anext(source, "closed") == "closed"
        assert await count() == 0


def test_per_event_names_a_wrong_argument():
    async def ticks():
        yield 1

    with pytest.raises(TypeError, match="source must be an async iterable"):
        per_event(ticks, Loaders())
    with pytest.raises(TypeError, match="loaders must be a Loaders instance"):
        per_event(ticks(), Loaders)
