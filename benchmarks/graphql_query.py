"""A nested Strawberry query of 4,000 objects on SQLite: no loader, Strawberry's, and this one.

Every resolver is a plain function, which is each contender's fastest style. A cold query gets new
loaders; a warm one gets loaders that already hold every answer.
"""

import argparse
import asyncio
import sqlite3
import statistics
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any

import aiosqlite
import strawberry
from strawberry.dataloader import DataLoader as StrawberryLoader

from benchmarks import harness
from dataloader import DataLoader, Emit
from dataloader_adapters.scope import Loaders, loader
from dataloader_adapters.strawberry import loaders_extension

ARTISTS, ALBUMS, TRACKS, GENRES = 100, 300, 1800, 25
BATCH_BOUND = 64
QUERY = "{ artists { name albums { name tracks { name genre { name } } } } }"
LOOKED_UP_BY = {"album": "parent", "track": "parent", "genre": "id"}

Fetch = Callable[[int], Any]


class Row:
    __slots__ = ("genre", "id", "name", "parent")

    def __init__(self, id: int, name: str, parent: int, genre: int) -> None:
        self.id, self.name, self.parent, self.genre = id, name, parent, genre


def generate(connection: sqlite3.Connection) -> None:
    tables = [("artist", ARTISTS, 1), ("album", ALBUMS, ARTISTS), ("track", TRACKS, ALBUMS)]
    for table, size, parents in [*tables, ("genre", GENRES, 1)]:
        connection.execute(f"create table {table} (id integer primary key, name, parent, genre)")
        connection.execute(f"create index {table}_parent on {table} (parent)")
        rows = [(n, f"{table} {n}", n % parents, n * 7 % GENRES) for n in range(size)]
        connection.executemany(f"insert into {table} values (?, ?, ?, ?)", rows)
    connection.commit()


class Database:
    def __init__(self, blocking: sqlite3.Connection, threaded: aiosqlite.Connection) -> None:
        self.blocking, self.threaded = blocking, threaded
        self.statements = 0

    async def artists(self) -> list[Row]:
        self.statements += 1
        return [Row(*row) for row in await self.threaded.execute_fetchall("select * from artist")]

    async def many(self, table: str, keys: Sequence[int]) -> list[Any]:
        rows = await self.threaded.execute_fetchall(self._select(table, keys), keys)
        return self._arrange(table, keys, rows)

    async def one(self, table: str, key: int) -> Any:
        return (await self.many(table, [key]))[0]

    def one_blocking(self, table: str, key: int) -> Any:
        rows = self.blocking.execute(self._select(table, [key]), [key])
        return self._arrange(table, [key], rows)[0]

    def _select(self, table: str, keys: Sequence[int]) -> str:
        self.statements += 1
        return f"select * from {table} where {LOOKED_UP_BY[table]} in ({','.join('?' * len(keys))})"

    def _arrange(self, table: str, keys: Sequence[int], rows: Any) -> list[Any]:
        if table == "genre":
            by_id = {row[0]: Row(*row) for row in rows}
            return [by_id[key] for key in keys]
        children: dict[int, list[Row]] = {key: [] for key in keys}
        for row in rows:
            children[row[2]].append(Row(*row))
        return list(children.values())


class OurLoaders(Loaders):
    def __init__(self, database: Database) -> None:
        self.database = database

    def _of(self, table: str) -> DataLoader[int, Any]:
        async def fetch(keys: list[int], emit: Emit[int, Any]) -> None:
            emit.many(zip(keys, await self.database.many(table, keys), strict=True))

        return DataLoader(fetch, max_batch_size=BATCH_BOUND)

    @loader
    def albums(self) -> DataLoader[int, Any]:
        return self._of("album")

    @loader
    def tracks(self) -> DataLoader[int, Any]:
        return self._of("track")

    @loader
    def genres(self) -> DataLoader[int, Any]:
        return self._of("genre")


class TheirLoaders:
    def __init__(self, database: Database) -> None:
        self.albums, self.tracks, self.genres = (
            StrawberryLoader[int, Any](partial(database.many, table), max_batch_size=BATCH_BOUND)
            for table in LOOKED_UP_BY
        )


# Faster than `info.context`, for which Strawberry would pass an `Info` to each resolver.
theirs: ContextVar[TheirLoaders] = ContextVar("theirs")


def make_schema(
    database: Database, albums: Fetch, tracks: Fetch, genre: Fetch, extensions: Sequence[Any] = ()
) -> strawberry.Schema:
    def object_type(name: str, child: str, child_type: Any, resolver: Callable[..., Any]) -> Any:
        field = strawberry.field(resolver=resolver, graphql_type=child_type)
        return strawberry.type(type(name, (), {"__annotations__": {"name": str}, child: field}))

    listed: Any = list
    genre_type: Any = strawberry.type(type("Genre", (), {"__annotations__": {"name": str}}))
    track = object_type("Track", "genre", genre_type, lambda root: genre(root.genre))
    album = object_type("Album", "tracks", listed[track], lambda root: tracks(root.id))
    artist = object_type("Artist", "albums", listed[album], lambda root: albums(root.id))
    query = object_type("Query", "artists", listed[artist], lambda: database.artists())
    return strawberry.Schema(query, extensions=extensions)


async def compare(database: Database, seconds: float) -> None:
    def without_loader(fetch: Callable[[str, int], Any]) -> strawberry.Schema:
        albums, tracks, genre = (partial(fetch, table) for table in LOOKED_UP_BY)
        return make_schema(database, albums, tracks, genre)

    their_schema = make_schema(
        database,
        lambda key: theirs.get().albums.load(key),
        lambda key: theirs.get().tracks.load(key),
        lambda key: theirs.get().genres.load(key),
    )
    our_schema = partial(
        make_schema,
        database,
        lambda key: OurLoaders.current().albums.load_or_value(key),
        lambda key: OurLoaders.current().tracks.load_or_value(key),
        lambda key: OurLoaders.current().genres.load_or_value(key),
    )
    their_warm_loaders = TheirLoaders(database)

    async def run(schema: strawberry.Schema) -> object:
        result = await schema.execute(QUERY)
        return result.errors or result.data

    async def run_theirs(warm: bool) -> object:
        theirs.set(their_warm_loaders if warm else TheirLoaders(database))
        return await run(their_schema)

    per_operation = loaders_extension(lambda context: OurLoaders(database))
    contenders: dict[str, Callable[[], Any]] = {
        "no loader": partial(run, without_loader(database.one)),
        "no loader, blocking the loop": partial(run, without_loader(database.one_blocking)),
        "Strawberry's, cold": partial(run_theirs, warm=False),
        "ours, cold": partial(run, our_schema([per_operation])),
        "Strawberry's, warm": partial(run_theirs, warm=True),
        "ours, warm": partial(run, our_schema()),
    }
    expected = await contenders["no loader"]()
    harness.check(len(expected["artists"]), expect=ARTISTS)
    statements: dict[str, int] = {}

    async def sample(name: str) -> float:
        database.statements = 0
        elapsed = await harness.timed(contenders[name], expect=expected)
        statements[name] = database.statements
        return elapsed

    async with OurLoaders(database):  # the warm scope; the extension enters its own inside it
        samples = {name: partial(sample, name) for name in contenders}
        costs = await harness.interleave(samples, seconds=seconds)

    harness.print_header("loader", "statements", "ms a query", "time, against Strawberry's")
    for name, cost in costs.items():
        peer = costs["Strawberry's, warm" if name.endswith("warm") else "Strawberry's, cold"]
        median, ratio = statistics.median(cost) * 1000, harness.paired_ratio(cost, peer)
        harness.print_row(name, f"{statements[name]:,}", f"{median:.0f}", f"{ratio:.2f}")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="how long to measure")
    seconds = parser.parse_args().seconds
    print(harness.describe_machine())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "music.db")
        with closing(sqlite3.connect(path)) as blocking:
            generate(blocking)
            async with aiosqlite.connect(path) as threaded:
                await compare(Database(blocking, threaded), seconds)


if __name__ == "__main__":
    asyncio.run(main())
