"""A nested Strawberry query, with Strawberry's loader and ours, on the stock executor and ours.

It is served from memory, which shows the cost of the executor and the loader alone, and then from
SQLite. Every query gets new loaders, except in the rows called warm.
"""

import argparse
import asyncio
import sqlite3
import statistics
import tempfile
import time
import tracemalloc
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import aiosqlite

from benchmarks import harness, music
from benchmarks.music import BASELINE, CONTENDERS, LOOKED_UP_BY, QUERY, Row

LARGE, SMALL = (100, 300, 1800), (5, 15, 90)  # with a genre for each track: 4,000 and 200 objects
ONE_OBJECT = "{ track { name genre { name } } }"
IN_MEMORY = {  # sizes, query, whether resolvers are coroutines, and queries in a sample
    "4,000 objects, plain": (LARGE, QUERY, False, 1),
    "4,000 objects, `async def`": (LARGE, QUERY, True, 1),
    "200 objects, plain": (SMALL, QUERY, False, 5),
    "200 objects, `async def`": (SMALL, QUERY, True, 5),
    "no list, plain": (SMALL, ONE_OBJECT, False, 20),
    "no list, `async def`": (SMALL, ONE_OBJECT, True, 20),
}


class Memory:
    def __init__(self, sizes: tuple[int, int, int]) -> None:
        tables = music.generate(*sizes)
        self._artists = [Row(*row) for row in tables["artist"]]
        self._answers = {
            table: music.arrange(table, range(parents), tables[table])
            for table, parents in zip(LOOKED_UP_BY, [*sizes[:2], music.GENRES], strict=True)
        }

    async def artists(self) -> list[Row]:
        return self._artists

    async def many(self, table: str, keys: Sequence[int]) -> list[Any]:
        answers = self._answers[table]
        return [answers[key] for key in keys]


class SQLite:
    def __init__(self, blocking: sqlite3.Connection, threaded: aiosqlite.Connection) -> None:
        self.blocking, self.threaded = blocking, threaded
        self.statements = 0
        for table, rows in music.generate(*LARGE).items():
            blocking.execute(f"create table {table} (id integer primary key, name, parent, genre)")
            blocking.execute(f"create index {table}_parent on {table} (parent)")
            blocking.executemany(f"insert into {table} values (?, ?, ?, ?)", rows)
        blocking.commit()

    async def artists(self) -> list[Row]:
        self.statements += 1
        return [Row(*row) for row in await self.threaded.execute_fetchall("select * from artist")]

    async def many(self, table: str, keys: Sequence[int]) -> list[Any]:
        rows = await self.threaded.execute_fetchall(self._select(table, keys), keys)
        return music.arrange(table, keys, rows)

    async def one(self, table: str, key: int) -> Any:
        return (await self.many(table, [key]))[0]

    def one_blocking(self, table: str, key: int) -> Any:
        rows = self.blocking.execute(self._select(table, [key]), [key])
        return music.arrange(table, [key], rows)[0]

    def _select(self, table: str, keys: Sequence[int]) -> str:
        self.statements += 1
        return f"select * from {table} where {LOOKED_UP_BY[table]} in ({','.join('?' * len(keys))})"


async def cpu_seconds(work: Callable[[], Awaitable[Any]], times: int, expected: object) -> float:
    await harness.quiesce()
    started = time.process_time()
    for _ in range(times):
        data = await work()
    elapsed = time.process_time() - started
    harness.check(data, expect=expected)
    return elapsed / times


async def peak_megabytes(work: Callable[[], Awaitable[Any]]) -> float:
    await harness.quiesce()
    tracemalloc.start()
    await work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


async def compare_in_memory(seconds: float) -> None:
    harness.print_header("query and resolvers", f"{BASELINE}: CPU ms", *list(CONTENDERS)[1:])
    for title, (sizes, query, coroutines, times) in IN_MEMORY.items():
        source = Memory(sizes)
        work = {
            name: partial(music.contender(name, source, coroutines), query) for name in CONTENDERS
        }
        expected = await work[BASELINE]()
        samples = {name: partial(cpu_seconds, each, times, expected) for name, each in work.items()}
        costs = await harness.interleave(samples, seconds=seconds / len(IN_MEMORY))
        baseline = costs.pop(BASELINE)
        speeds = [f"{harness.paired_ratio(baseline, cost):.2f}x" for cost in costs.values()]
        harness.print_row(title, f"{statistics.median(baseline) * 1000:.1f}", *speeds)


async def compare_on_sqlite(database: SQLite, warm: music.OurLoaders, seconds: float) -> None:
    def without_loader(fetch: Callable[[str, int], Any]) -> Callable[[], Awaitable[Any]]:
        resolvers = [
            lambda root: fetch("album", root.id),
            lambda root: fetch("track", root.id),
            lambda root: fetch("genre", root.genre),
        ]
        return partial(music.data_of, music.make_schema(database, resolvers), QUERY)

    work: dict[str, Callable[[], Awaitable[Any]]] = {
        "no loader": without_loader(database.one),
        "no loader, blocking the loop": without_loader(database.one_blocking),
        **{name: partial(music.contender(name, database, False), QUERY) for name in CONTENDERS},
    }
    for name in CONTENDERS:
        work[f"{name}, warm"] = partial(music.warm_contender(name, database, warm), QUERY)
    expected = await work["no loader"]()
    harness.check(len(expected["artists"]), expect=LARGE[0])
    statements: dict[str, int] = {}

    async def sample(name: str) -> float:
        database.statements = 0
        elapsed = await harness.timed(work[name], expect=expected)
        statements[name] = database.statements
        return elapsed

    costs = await harness.interleave(
        {name: partial(sample, name) for name in work}, seconds=seconds
    )
    harness.print_header("on SQLite", "statements", "ms a query", "speed", "peak MB")
    for name, cost in costs.items():
        harness.print_row(
            name,
            f"{statements[name]:,}",
            f"{statistics.median(cost) * 1000:.0f}",
            f"{harness.paired_ratio(costs[BASELINE], cost):.2f}x",
            f"{await peak_megabytes(work[name]):.1f}",
        )


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="how long to measure each table")
    seconds = parser.parse_args().seconds
    print(harness.describe_machine())
    await compare_in_memory(seconds)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "music.db")
        with closing(sqlite3.connect(path)) as blocking:
            async with aiosqlite.connect(path) as threaded:
                database = SQLite(blocking, threaded)
                async with music.OurLoaders(database) as warm:
                    await compare_on_sqlite(database, warm, seconds)


if __name__ == "__main__":
    asyncio.run(main())
