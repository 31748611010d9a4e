"""The Strawberry schema of the GraphQL benchmarks, with each loader and each executor."""

from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any, Protocol

import strawberry
from strawberry.dataloader import DataLoader as StrawberryLoader

from dataloader import DataLoader, Emit
from dataloader_adapters.scope import Loaders, loader
from dataloader_adapters.strawberry import BatchingExecutor, loaders_extension

QUERY = "{ artists { name albums { name tracks { name genre { name } } } } }"
LOOKED_UP_BY = {"album": "parent", "track": "parent", "genre": "id"}
BATCH_BOUND = 64
GENRES = 25

BASELINE = "Strawberry's loader, stock executor"
CONTENDERS = {  # whether the loader is ours, and whether the executor is
    BASELINE: (False, False),
    "our loader, stock executor": (True, False),
    "Strawberry's loader, `BatchingExecutor`": (False, True),
    "our loader, `BatchingExecutor`": (True, True),
}


class Row:
    __slots__ = ("genre", "id", "name", "parent")

    def __init__(self, id: int, name: str, parent: int, genre: int) -> None:
        self.id, self.name, self.parent, self.genre = id, name, parent, genre


def generate(artists: int, albums: int, tracks: int) -> dict[str, list[tuple[int, str, int, int]]]:
    sizes = [("artist", artists, 1), ("album", albums, artists), ("track", tracks, albums)]
    return {
        table: [(n, f"{table} {n}", n % parents, n * 7 % GENRES) for n in range(size)]
        for table, size, parents in [*sizes, ("genre", GENRES, 1)]
    }


def arrange(table: str, keys: Sequence[int], rows: Any) -> list[Any]:
    """Each key's genre, or its list of children."""
    if table == "genre":
        by_id = {row[0]: Row(*row) for row in rows}
        return [by_id[key] for key in keys]
    children: dict[int, list[Row]] = {key: [] for key in keys}
    for row in rows:
        children[row[2]].append(Row(*row))
    return list(children.values())


class Source(Protocol):
    async def artists(self) -> list[Row]: ...

    async def many(self, table: str, keys: Sequence[int]) -> list[Any]: ...


class OurLoaders(Loaders):
    def __init__(self, source: Source) -> None:
        self.source = source

    def _of(self, table: str) -> DataLoader[int, Any]:
        async def fetch(keys: list[int], emit: Emit[int, Any]) -> None:
            emit.many(zip(keys, await self.source.many(table, keys), strict=True))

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
    def __init__(self, source: Source) -> None:
        self.albums, self.tracks, self.genres = (
            StrawberryLoader[int, Any](partial(source.many, table), max_batch_size=BATCH_BOUND)
            for table in LOOKED_UP_BY
        )


# Faster than `info.context`, for which Strawberry would pass an `Info` to each resolver.
theirs: ContextVar[TheirLoaders] = ContextVar("theirs")


def loading_resolvers(current: Callable[[], Any], coroutines: bool) -> list[Callable[..., Any]]:
    async def albums(root: Row) -> Any:
        return await current().albums.load(root.id)

    async def tracks(root: Row) -> Any:
        return await current().tracks.load(root.id)

    async def genre(root: Row) -> Any:
        return await current().genres.load(root.genre)

    if coroutines:
        return [albums, tracks, genre]
    return [
        lambda root: current().albums.load(root.id),
        lambda root: current().tracks.load(root.id),
        lambda root: current().genres.load(root.genre),
    ]


def make_schema(
    source: Source, resolvers: Sequence[Callable[..., Any]], **options: Any
) -> strawberry.Schema:
    def object_type(type_name: str, **fields: tuple[Any, Callable[..., Any]]) -> Any:
        members = {
            name: strawberry.field(resolver=resolver, graphql_type=of)
            for name, (of, resolver) in fields.items()
        }
        return strawberry.type(type(type_name, (), {"__annotations__": {"name": str}, **members}))

    listed: Any = list
    albums, tracks, genre = resolvers
    track = object_type("Track", genre=(object_type("Genre"), genre))
    album = object_type("Album", tracks=(listed[track], tracks))
    artist = object_type("Artist", albums=(listed[album], albums))
    query = object_type(
        "Query",
        artists=(listed[artist], lambda: source.artists()),
        track=(track, lambda: Row(0, "track 0", 0, 0)),
    )
    return strawberry.Schema(query, **options)


def schema_of(contender: str, source: Source, coroutines: bool = False) -> strawberry.Schema:
    our_loader, our_executor = CONTENDERS[contender]
    return make_schema(
        source,
        loading_resolvers(OurLoaders.current if our_loader else theirs.get, coroutines),
        extensions=[loaders_extension(lambda context: OurLoaders(source))] if our_loader else [],
        execution_context_class=BatchingExecutor if our_executor else None,
    )


def begin_request(contender: str, source: Source) -> None:
    """Make Strawberry's loaders anew. The extension does that for ours."""
    if not CONTENDERS[contender][0]:
        theirs.set(TheirLoaders(source))


def contender(name: str, source: Source, coroutines: bool) -> Callable[[str], Awaitable[Any]]:
    """A function that executes a query with new, empty loaders, and returns its data."""
    schema = schema_of(name, source, coroutines)

    async def execute(query: str) -> Any:
        begin_request(name, source)
        return await data_of(schema, query)

    return execute


def warm_contender(name: str, source: Source, scope: OurLoaders) -> Callable[[str], Awaitable[Any]]:
    """As `contender`, but the loaders stay from one query to the next. Ours are `scope`'s."""
    our_loader, our_executor = CONTENDERS[name]
    their_loaders = TheirLoaders(source)
    resolvers = [
        lambda root: scope.albums.load_or_value(root.id),
        lambda root: scope.tracks.load_or_value(root.id),
        lambda root: scope.genres.load_or_value(root.genre),
    ]
    schema = make_schema(
        source,
        resolvers if our_loader else loading_resolvers(lambda: their_loaders, False),
        execution_context_class=BatchingExecutor if our_executor else None,
    )
    return partial(data_of, schema)


async def data_of(schema: strawberry.Schema, query: str) -> Any:
    result = await schema.execute(query)
    if result.errors:
        raise result.errors[0]
    return result.data
