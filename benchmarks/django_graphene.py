# Graphene cannot be installed beside Strawberry, so the type checker does not see it.
# mypy: disable-error-code="import-not-found, misc, call-arg"
"""Whole requests to graphene-django under WSGI, beside graphql-sync-dataloaders.

Run it where graphene-django and graphql-sync-dataloaders are installed.
"""

import argparse
import gc
import json
import os
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import Any

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "examples.django_music.settings"
django.setup()

import graphene  # noqa: E402
from django.db import connection  # noqa: E402
from django.test import RequestFactory  # noqa: E402
from django.test.utils import CaptureQueriesContext  # noqa: E402
from graphene_django import DjangoObjectType  # noqa: E402
from graphene_django.registry import Registry  # noqa: E402
from graphene_django.views import GraphQLView  # noqa: E402
from graphql_sync_dataloaders import DeferredExecutionContext, SyncDataLoader  # noqa: E402

from benchmarks import harness  # noqa: E402
from dataloader_adapters.django import by_foreign_key, by_key, django_middleware  # noqa: E402
from dataloader_adapters.graphql import BatchingExecutor  # noqa: E402
from dataloader_adapters.scope import Loaders, loader  # noqa: E402
from examples.django_music.models import Album, Artist, create_data  # noqa: E402

QUERIES = {
    "347 albums with their artists": "{ albums { id title artist { id name } } }",
    "and each artist's albums": "{ albums { id title artist { id name albums { id title } } } }",
    "20 albums with their artists": "{ albums(first: 20) { id title artist { id name } } }",
    "1 album with its artist": "{ albums(first: 1) { id title artist { id name } } }",
}
PEER = "graphql-sync-dataloaders"
View = Callable[[Any], Any]


class OurLoaders(Loaders):
    def __init__(self, **options: Any) -> None:
        self.options = options

    @loader
    def artists(self) -> Any:
        return by_key(Artist.objects.all(), **self.options)

    @loader
    def albums(self) -> Any:
        return by_foreign_key(Album.objects.all(), "artist", **self.options)


class PeerLoaders:
    @cached_property
    def artists(self) -> Any:
        def fetch(ids: list[int]) -> list[Artist]:
            found = {artist.pk: artist for artist in Artist.objects.filter(pk__in=ids)}
            return [found[id] for id in ids]

        return SyncDataLoader(fetch)

    @cached_property
    def albums(self) -> Any:
        def fetch(ids: list[int]) -> list[list[Album]]:
            found = defaultdict(list)
            for album in Album.objects.filter(artist__in=ids):
                found[album.artist_id].append(album)
            return [found[id] for id in ids]

        return SyncDataLoader(fetch)


def view_of(artist: Callable[..., Any], albums: Callable[..., Any], executor: object) -> View:
    types = Registry()

    class ArtistType(DjangoObjectType):
        class Meta:
            model, fields, registry = Artist, ("id", "name"), types

        albums = graphene.List(lambda: AlbumType)

    class AlbumType(DjangoObjectType):
        class Meta:
            model, fields, registry = Album, ("id", "title", "artist"), types

    class Query(graphene.ObjectType):
        albums = graphene.List(
            AlbumType,
            first=graphene.Int(),
            resolver=lambda root, info, first=None: Album.objects.all()[:first],
        )

    AlbumType.resolve_artist, ArtistType.resolve_albums = artist, albums
    view: View = GraphQLView.as_view(
        schema=graphene.Schema(Query), execution_context_class=executor
    )
    return view


def ours(**options: Any) -> View:
    view = view_of(
        lambda album, info: OurLoaders.current().artists.load(album.artist_id),
        lambda artist, info: OurLoaders.current().albums.load(artist.pk),
        BatchingExecutor,
    )
    return django_middleware(lambda request: OurLoaders(**options))(view)


def peer() -> View:
    view = view_of(
        lambda album, info: info.context.loaders.artists.load(album.artist_id),
        lambda artist, info: info.context.loaders.albums.load(artist.pk),
        DeferredExecutionContext,
    )

    def with_loaders(request: Any) -> Any:
        request.loaders = PeerLoaders()
        return view(request)

    return with_loaders


def ask(view: View, query: str) -> tuple[float, Any]:
    """The CPU time of one request, and its data."""
    request = RequestFactory().post("/", {"query": query}, content_type="application/json")
    gc.collect()
    started = time.process_time()
    response = view(request)
    elapsed = time.process_time() - started
    answer = json.loads(response.content)
    harness.check(answer.get("errors"), expect=None)
    return elapsed, answer["data"]


def compare(title: str, query: str, views: dict[str, View], rounds: int) -> None:
    _, expected = ask(views[PEER], query)
    statements = {}
    for name, view in views.items():
        with CaptureQueriesContext(connection) as sent:
            harness.check(ask(view, query)[1], expect=expected)
        statements[name] = len(sent)
    names = list(views)
    costs: dict[str, list[float]] = {name: [] for name in names}
    for round in range(rounds):
        first = round % len(names)
        for name in names[first:] + names[:first]:
            costs[name].append(ask(views[name], query)[0])
    for name in names:
        ratio = harness.paired_ratio(costs[PEER], costs[name])
        milliseconds = statistics.median(costs[name]) * 1000
        harness.print_row(
            title, name, str(statements[name]), f"{milliseconds:.1f}", f"{ratio:.2f}x"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=31)
    rounds = parser.parse_args().rounds
    create_data()
    views = {
        PEER: peer(),
        "ours, `max_batch_size=500`": ours(max_batch_size=500),
        "ours, default": ours(),
        "no loaders": view_of(lambda row, info: row.artist, lambda row, _: row.albums.all(), None),
    }
    gc.freeze()  # so that collecting before each request is quick
    print(harness.describe_machine())
    harness.print_header("query", "loaders", "statements", "CPU, ms", "speed")
    for title, query in QUERIES.items():
        compare(title, query, views, rounds)


if __name__ == "__main__":
    main()
