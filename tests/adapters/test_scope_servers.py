import asyncio
from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from fastapi import Depends, FastAPI, WebSocket
from fastapi.responses import StreamingResponse

from dataloader_adapters.scope import ASGIMiddleware, aiohttp_middleware
from tests.adapters.scope_kit import AppLoaders, Database, count, serve

CLIENTS = 8


class Handlers:
    def __init__(self):
        self.database = Database()
        self.everyone = asyncio.Barrier(CLIENTS)

    async def together(self):
        scope = AppLoaders.current()
        await self.everyone.wait()
        assert AppLoaders.current() is scope
        await scope.counters.load_many(["a", "b"])
        return self.database.scopes.index(scope)

    async def fail(self):
        count("slow")
        await self.database.reading_slow.wait()
        raise ValueError("the handler failed")

    async def chunks(self):
        yield b"first"
        yield await count("slow")


def fastapi_app(handlers, **options):
    app = FastAPI(**options)
    app.get("/together")(handlers.together)
    app.get("/fail")(handlers.fail)
    app.get("/stream")(lambda: StreamingResponse(handlers.chunks()))
    return app


def asgi_middleware(handlers):
    app = fastapi_app(handlers)
    app.add_middleware(ASGIMiddleware, factory=handlers.database.scope)
    return serve(app)


def fastapi_dependency(handlers):
    async def loaders():
        async with handlers.database.scope() as scope:
            yield scope

    return serve(fastapi_app(handlers, dependencies=[Depends(loaders)]))


@asynccontextmanager
async def aiohttp_server(handlers):
    async def plain(request):
        return web.json_response(await getattr(handlers, request.match_info["name"])())

    async def stream(request):
        response = web.StreamResponse()
        await response.prepare(request)
        async for chunk in handlers.chunks():
            await response.write(chunk)

    app = web.Application(middlewares=[aiohttp_middleware(handlers.database.scope)])
    app.add_routes([web.get("/stream", stream), web.get("/{name}", plain)])
    async with TestServer(app) as server:  # it sets `handler_cancellation`
        yield str(server.make_url(""))


@pytest.fixture(params=[asgi_middleware, fastapi_dependency, aiohttp_server])
async def site(request):
    handlers = Handlers()
    async with request.param(handlers) as url, aiohttp.ClientSession(url) as client:
        yield client, handlers.database


async def test_requests_never_share_a_scope(site):
    client, database = site

    async def ask():
        async with client.get("/together") as response:
            return await response.json()

    # The second round reuses the first's connections.
    seen = [n for _ in range(2) for n in await asyncio.gather(*(ask() for _ in range(CLIENTS)))]
    assert sorted(seen) == list(range(2 * CLIENTS))
    assert database.batches == [["a", "b"]] * 2 * CLIENTS
    await database.all_closed()


async def test_a_scope_closes_when_its_handler_fails(site):
    client, database = site
    async with client.get("/fail") as response:
        assert response.status == 500
    await database.all_closed()
    assert database.slow_ended


async def test_a_scope_closes_when_its_client_leaves(site):
    client, database = site
    async with client.get("/stream") as response:
        assert await response.content.readexactly(5) == b"first"
        await database.reading_slow.wait()
        response.close()
    await database.all_closed()
    assert database.slow_ended


async def test_a_factory_may_open_a_session_and_websockets_get_no_scope():
    database, log = Database(), []

    @asynccontextmanager
    async def factory(scope):
        log.append(scope["path"])
        loaders = database.scope()
        yield loaders
        log.append(loaders.closed.is_set())

    app = FastAPI()

    @app.get("/n")
    async def n():
        return await count()

    @app.websocket("/socket")
    async def socket(websocket: WebSocket):
        await websocket.accept()
        await websocket.send_json(len(database.scopes))
        await websocket.close()

    async with serve(ASGIMiddleware(app, factory)) as url, aiohttp.ClientSession(url) as client:
        async with client.ws_connect("/socket") as websocket:
            assert await websocket.receive_json() == 0
        async with client.get("/n") as response:
            assert await response.json() == 0
    assert log == ["/n", True]
