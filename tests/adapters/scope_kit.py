"""A scope over a dict, and a real ASGI server, for the tests of scopes and GraphQL."""

import asyncio
import socket
from contextlib import asynccontextmanager

import uvicorn

from dataloader import DataLoader
from dataloader_adapters.scope import Loaders, loader


class Database:
    """Counters that start at 0. Reading the one named "slow" lasts until it is cancelled."""

    def __init__(self):
        self.rows = {}
        self.batches = []
        self.scopes = []
        self.reading_slow = asyncio.Event()
        self.slow_ended = False

    def scope(self, request=None):
        self.scopes.append(AppLoaders(self, request))
        return self.scopes[-1]

    def increment(self, name="n"):
        self.rows[name] = self.rows.get(name, 0) + 1

    async def read(self, names, emit):
        self.batches.append(names)
        if "slow" in names:
            self.reading_slow.set()
            try:
                await asyncio.Event().wait()
            finally:
                self.slow_ended = True
        emit.many((name, self.rows.get(name, 0)) for name in names)

    async def all_closed(self):
        assert self.scopes
        async with asyncio.timeout(10):
            for scope in self.scopes:
                await scope.closed.wait()


class AppLoaders(Loaders):
    def __init__(self, database, request):
        self.database = database
        self.request = request
        self.closed = asyncio.Event()

    @loader
    def counters(self):
        return DataLoader(self.database.read)

    async def aclose(self):
        await super().aclose()
        self.closed.set()


def count(name="n"):
    return AppLoaders.current().counters.load_or_value(name)


@asynccontextmanager
async def serve(app):
    """Run `app` under uvicorn, and give its URL."""
    config = uvicorn.Config(app, log_config=None, ws="websockets-sansio", lifespan="on")
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await serving


class GraphQLSocket:
    """A client of the graphql-transport-ws protocol."""

    def __init__(self, websocket):
        self.websocket = websocket

    @classmethod
    @asynccontextmanager
    async def connect(cls, session, url):
        async with session.ws_connect(url, protocols=["graphql-transport-ws"]) as websocket:
            await websocket.send_json({"type": "connection_init"})
            assert (await websocket.receive_json())["type"] == "connection_ack"
            yield cls(websocket)

    async def start(self, id, query):
        await self.websocket.send_json({"type": "subscribe", "id": id, "payload": {"query": query}})

    async def stop(self, id):
        await self.websocket.send_json({"type": "complete", "id": id})

    async def data(self):
        while (message := await self.websocket.receive_json(timeout=10))["type"] == "complete":
            pass
        assert message["type"] == "next", message
        assert not message["payload"].get("errors")
        return message["payload"]["data"]
