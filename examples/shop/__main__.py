"""Serve the shop, and report a query's statement count with and without loaders.

pip install '.[sqlalchemy,strawberry]' aiosqlite fastapi uvicorn
python -m examples.shop
"""

import argparse
import asyncio
import contextlib
import signal
import socket
import tempfile
from pathlib import Path

import aiohttp
import uvicorn
from sqlalchemy import URL
from sqlalchemy.ext.asyncio import create_async_engine

from . import database
from .app import create_app

QUERY = "{ customers { name orders { lines { quantity product { name priceCents } } } } }"


async def report(url: str) -> None:
    print(QUERY)
    async with aiohttp.ClientSession(raise_for_status=True) as client:
        for label, address in [("without loaders", f"{url}?loaders=false"), ("with loaders", url)]:
            async with client.post(address, json={"query": QUERY}) as response:
                answer = await response.json()
            if "errors" in answer:
                raise RuntimeError(f"the query failed: {answer['errors']}")
            count = answer["extensions"]["statements"]
            print(f"{label:>15}: {count:3} statements  {address}", flush=True)


async def serve(listener: socket.socket, folder: str, *, once: bool) -> None:
    engine = create_async_engine(URL.create("sqlite+aiosqlite", database=str(Path(folder, "db"))))
    try:
        await database.create(engine)
        server = uvicorn.Server(uvicorn.Config(create_app(engine), log_level="warning", ws="none"))
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(server.serve([listener]))
            await report(f"http://127.0.0.1:{listener.getsockname()[1]}/graphql")
            if once:
                server.should_exit = True
            else:
                print("Open either address to try your own queries. Ctrl-C stops.", flush=True)
    finally:
        await engine.dispose()


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m examples.shop", description=__doc__.split("\n")[0]
    )
    parser.add_argument("--port", type=int, default=0, help="default: any free one")
    parser.add_argument("--once", action="store_true", help="stop after the report")
    arguments = parser.parse_args()
    try:
        listener = socket.create_server(("127.0.0.1", arguments.port))
    except (OSError, OverflowError) as error:
        parser.error(f"cannot listen on port {arguments.port}: {error}")
    # Having stopped, uvicorn raises its signal again, which would leave the database behind.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    with listener, tempfile.TemporaryDirectory() as folder, contextlib.suppress(KeyboardInterrupt):
        asyncio.run(serve(listener, folder, once=arguments.once))


if __name__ == "__main__":
    main()
