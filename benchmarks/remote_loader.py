"""`RemoteLoader` against one GET an item, on loopback: `python -m benchmarks.remote_loader`."""

import argparse
import asyncio
import socket
from functools import partial
from statistics import median
from typing import Any

import aiohttp
from aiohttp import web

from dataloader import DataLoader, Emit
from dataloader_adapters.http import RemoteLoader, aiohttp_routes

from .harness import (
    describe_machine,
    interleave,
    paired_ratio,
    print_header,
    print_row,
    server_process,
    timed,
)

ITEMS = range(2_048)
CONNECTIONS = 16  # a loader's default `max_concurrency`
PLAIN = "one GET an item, plain aiohttp and JSON"


def row(item: int) -> dict[str, Any]:
    return {"id": item, "name": f"user {item}", "active": True}


def run_server(listener: socket.socket) -> None:
    async def rows(items: list[int], emit: Emit[int, Any]) -> None:
        emit.many((item, row(item)) for item in items)

    async def plain(request: web.Request) -> web.Response:
        return web.json_response(row(int(request.match_info["id"])))

    loader = DataLoader(rows, max_cache_size=0)
    app = web.Application()
    app.add_routes(aiohttp_routes(loader, "/rows", authorize=lambda request, item: True))
    app.add_routes([web.get("/plain/{id}", plain)])
    web.run_app(app, sock=listener, print=None, access_log=None)


async def plain_gets(session: aiohttp.ClientSession, origin: str) -> list[Any]:
    values: list[Any] = [None] * len(ITEMS)
    remaining = iter(ITEMS)

    async def work() -> None:
        for item in remaining:
            async with session.get(f"{origin}/plain/{item}") as response:
                values[item] = await response.json()

    await asyncio.gather(*(work() for _ in range(CONNECTIONS)))
    return values


async def remote_loads(session: aiohttp.ClientSession, origin: str, multiplex: bool) -> list[Any]:
    url = f"{origin}/rows"
    async with RemoteLoader[int, Any](url, session=session, multiplex=multiplex) as remote:
        return await remote.load_many(ITEMS)


async def measure(origin: str, seconds: float) -> None:
    expected = [row(item) for item in ITEMS]
    async with aiohttp.ClientSession() as session:
        ways = {
            "`RemoteLoader`": partial(remote_loads, session, origin, True),
            "`RemoteLoader(multiplex=False)`": partial(remote_loads, session, origin, False),
            PLAIN: partial(plain_gets, session, origin),
        }
        samples = {name: partial(timed, work, expect=expected) for name, work in ways.items()}
        costs = await interleave(samples, seconds=seconds)
    print_header("client", "items a second", "`RemoteLoader` is faster by")
    for name, cost in costs.items():
        ratio = paired_ratio(cost, costs["`RemoteLoader`"])
        print_row(name, f"{len(ITEMS) / median(cost):,.0f}", f"{ratio:.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10)
    seconds = parser.parse_args().seconds
    print(f"{describe_machine()}, aiohttp {aiohttp.__version__}, {len(ITEMS):,} items a round.")
    with server_process(run_server) as origin:
        asyncio.run(measure(origin, seconds))


if __name__ == "__main__":
    main()
