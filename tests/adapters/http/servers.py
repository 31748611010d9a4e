"""A loader behind each real server, and the clients that tests share."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager

import aiohttp
import uvicorn
from aiohttp import web
from fastapi import FastAPI
from yarl import URL

from dataloader import DataLoader
from dataloader_adapters.http import aiohttp_routes, asgi_app


def anyone(request, item):
    return True


def echo_loader(batches=None, **options):
    async def echo(items, emit):
        if batches is not None:
            batches.append(items)
        emit.many((item, item) for item in items if item != "absent")

    return DataLoader(echo, **options)


def table_loader(table, **options):
    async def look_up(items, emit):
        emit.many((item, table[item]) for item in items if item in table)

    return DataLoader(look_up, **options)


@asynccontextmanager
async def run_aiohttp(routes, **settings):
    app = web.Application(**settings)
    app.add_routes(routes)
    # Not aiohttp's TestServer, which cancels a handler whose client leaves, as no default does.
    runner = web.AppRunner(app)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


@asynccontextmanager
async def run_uvicorn(app):
    config = uvicorn.Config(app, log_config=None, ws="none")
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    listener = socket.create_server(("127.0.0.1", 0))
    await server.startup([listener])
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        await server.shutdown([listener])


@asynccontextmanager
async def serve(kind, loader, *, authorize=anyone, **options):
    if kind == "aiohttp":
        server = run_aiohttp(aiohttp_routes(loader, "/items", authorize=authorize, **options))
    elif kind == "uvicorn":
        server = run_uvicorn(asgi_app(loader, authorize=authorize, **options))
    else:
        app = FastAPI()
        app.mount("/items", asgi_app(loader, authorize=authorize, **options))
        server = run_uvicorn(app)
    async with loader, server as origin:
        yield origin + ("/" if kind == "uvicorn" else "/items")


async def fetch(method, url, **request):
    """The status, and the body's lines as a browser would parse them."""
    async with aiohttp.request(method, URL(url, encoded=True), **request) as response:
        lines = (await response.read()).splitlines()
        return response.status, [json.loads(line, parse_constant=int) for line in lines]


async def eventually(condition):
    """For what happens inside a server, which offers no event."""
    async with asyncio.timeout(10):
        while not condition():
            await asyncio.sleep(0.005)
