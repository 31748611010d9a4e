"""Requests a second through Strawberry's ASGI view, uvicorn, asyncpg and PostgreSQL.

The tables have the sizes of the Chinook sample database. The server is one process, and every
request gets new loaders. It needs PostgreSQL's programs in /usr/lib/postgresql.
"""

import argparse
import asyncio
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import aiohttp
import asyncpg  # type: ignore[import-untyped]
import uvicorn
from strawberry.asgi import GraphQL

from benchmarks import harness, music
from benchmarks.music import BASELINE, CONTENDERS, LOOKED_UP_BY, QUERY, Row

ARTISTS, ALBUMS, TRACKS = 275, 347, 3503
CLIENTS = 4
WORKLOADS = {
    "5 artists": (5, 8),
    "all 275 artists": (ARTISTS, 1),
}  # and a client's requests a round
HOST = "127.0.0.1"


@contextmanager
def postgresql() -> Iterator[str]:
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    if not installed:
        sys.exit("PostgreSQL is not installed in /usr/lib/postgresql")
    user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program: str, *arguments: str) -> None:
            command = [str(installed[-1] / program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, stdout=subprocess.DEVNULL, check=True)

        run("initdb", "--auth=trust", "--username=bench", "--no-sync", "--locale=C")
        run("pg_ctl", "start", "-l", "log", "-o", f"-h {HOST} -p {port} -k '' -F")
        try:
            yield f"postgresql://bench@{HOST}:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


class Database:
    def __init__(self, pool: Any, artists: int) -> None:
        self._pool, self._artists = pool, artists

    async def artists(self) -> list[Row]:
        rows = await self._pool.fetch("select * from artist order by id limit $1", self._artists)
        return [Row(*row) for row in rows]

    async def many(self, table: str, keys: Sequence[int]) -> list[Any]:
        statement = f"select * from {table} where {LOOKED_UP_BY[table]} = any($1) order by id"
        return music.arrange(table, keys, await self._pool.fetch(statement, keys))


async def serve(url: str, listener: socket.socket) -> None:
    async with asyncpg.create_pool(url, min_size=8, max_size=8) as pool:
        for table, rows in music.generate(ARTISTS, ALBUMS, TRACKS).items():
            columns = "id int primary key, name text, parent int, genre int"
            await pool.execute(
                f"create table {table} ({columns}); create index on {table} (parent)"
            )
            await pool.copy_records_to_table(table, records=rows)
        await pool.execute("analyze")
        routes: dict[str, Any] = {}
        for artists, _ in WORKLOADS.values():
            database = Database(pool, artists)
            for name in CONTENDERS:
                routes[route(name, artists)] = (
                    name,
                    database,
                    GraphQL(music.schema_of(name, database)),
                )

        async def app(scope: Any, receive: Any, send: Any) -> None:
            name, database, view = routes[scope["path"]]
            music.begin_request(name, database)
            await view(scope, receive, send)

        config = uvicorn.Config(app, log_level="warning", lifespan="off", timeout_keep_alive=600)
        await uvicorn.Server(config).serve([listener])


def route(contender: str, artists: int) -> str:
    return f"/{list(CONTENDERS).index(contender)}/{artists}"


async def compare(session: aiohttp.ClientSession, seconds: float) -> None:
    async def post(path: str) -> bytes:
        async with session.post(path, json={"query": QUERY}, raise_for_status=True) as response:
            return await response.read()

    async def sample(path: str, requests: int, expected: bytes) -> float:
        async def client() -> None:
            for _ in range(requests):
                harness.check(await post(path), expect=expected)

        started = time.perf_counter()
        await asyncio.gather(*(client() for _ in range(CLIENTS)))
        return (time.perf_counter() - started) / (requests * CLIENTS)

    for title, (artists, requests) in WORKLOADS.items():
        expected = await post(route(BASELINE, artists))
        harness.check(expected.count(b'"albums"'), expect=artists)
        samples = {
            name: partial(sample, route(name, artists), requests, expected) for name in CONTENDERS
        }
        costs = await harness.interleave(samples, seconds=seconds / len(WORKLOADS))
        objects = expected.count(b'"name"')
        harness.print_header(f"{title}, {objects:,} objects", "requests a second", "speed")
        for name, cost in costs.items():
            speed = harness.paired_ratio(costs[BASELINE], cost)
            harness.print_row(name, f"{1 / statistics.median(cost):.1f}", f"{speed:.2f}x")


async def measure(seconds: float) -> None:
    print(harness.describe_machine())
    with postgresql() as url, socket.create_server((HOST, 0)) as listener:
        address, descriptor = f"http://{HOST}:{listener.getsockname()[1]}", listener.fileno()
        command = [
            sys.executable,
            "-m",
            "benchmarks.graphql_server",
            "--serve",
            url,
            str(descriptor),
        ]
        with subprocess.Popen(command, pass_fds=[descriptor]) as server:
            listener.close()  # so that a server that dies refuses connections
            try:
                async with aiohttp.ClientSession(address) as session:
                    await compare(session, seconds)
            finally:
                server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=40, help="how long to measure")
    parser.add_argument("--serve", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        url, descriptor = arguments.serve
        asyncio.run(serve(url, socket.socket(fileno=int(descriptor))))
    else:
        asyncio.run(measure(arguments.seconds))


if __name__ == "__main__":
    main()
