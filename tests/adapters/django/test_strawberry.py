"""strawberry-django's types, with the middleware's scope or the schema extension's."""

import sys

import pytest
import strawberry
import strawberry_django
from django.test import Client, override_settings
from django.test.utils import CaptureQueriesContext
from django.urls import path
from strawberry.django.views import AsyncGraphQLView, GraphQLView

from dataloader_adapters.django import by_key, by_relationship, django_middleware
from dataloader_adapters.scope import Loaders, loader
from dataloader_adapters.strawberry import BatchingExecutor, loaders_extension
from tests.adapters.django import models


class AppLoaders(Loaders):
    @loader
    def artists(self):
        return by_key(models.Artist, on_missing=lambda id: None)

    @loader
    def related(self, model, name):
        return by_relationship(model, name)


@strawberry_django.type(models.Tag)
class Tag:
    name: strawberry.auto


@strawberry_django.type(models.Artist)
class Artist:
    name: strawberry.auto


@strawberry_django.type(models.Album)
class Album:
    title: strawberry.auto

    @strawberry.field
    def artist(self) -> Artist | None:
        return AppLoaders.current().artists.load(self.artist_id)

    @strawberry_django.field
    async def tags(self) -> list[Tag]:
        return await AppLoaders.current().related(models.Album, "tags").load(self.pk)

    @strawberry_django.field
    def artist_in_a_thread(self) -> Artist | None:
        return AppLoaders.current().artists.load(self.artist_id)


@strawberry.type
class Query:
    albums: list[Album] = strawberry_django.field()


@strawberry.type
class Mutation:
    @strawberry_django.mutation
    def rename(self, album: int, name: str) -> Album:
        models.Artist.objects.filter(albums=album).update(name=name)
        return models.Album.objects.get(pk=album)


middleware = django_middleware(lambda request: AppLoaders())


@pytest.fixture(params=["middleware", "extension", "both"])
def execute(request, rolled_back, monkeypatch):
    extensions = [loaders_extension(lambda context: AppLoaders())]
    schema = strawberry.Schema(
        Query,
        Mutation,
        execution_context_class=BatchingExecutor,
        extensions=[] if request.param == "middleware" else extensions,
    )
    views = {"sync": GraphQLView, "async": AsyncGraphQLView}
    urls = [path(name, view.as_view(schema=schema)) for name, view in views.items()]
    monkeypatch.setattr(sys.modules[__name__], "urlpatterns", urls, raising=False)
    chain = [] if request.param == "extension" else [f"{__name__}.middleware"]
    with override_settings(ROOT_URLCONF=__name__, MIDDLEWARE=chain):
        yield (
            lambda view, query: (
                Client().post(f"/{view}", {"query": query}, content_type="application/json").json()
            )
        )


@pytest.mark.parametrize("view", ["sync", "async"])
def test_each_level_takes_one_statement(execute, view, rolled_back):
    with CaptureQueriesContext(rolled_back) as sent:
        answer = execute(view, "{ albums { artist { name } tags { name } } }")
    assert len(sent) == 3
    expected = [
        {
            "artist": album.artist and {"name": album.artist.name},
            "tags": list(album.tags.order_by("pk").values("name")),
        }
        for album in models.Album.objects.all()
    ]
    assert answer == {"data": {"albums": expected}}


@pytest.mark.parametrize("execute", ["extension", "both"], indirect=True)
@pytest.mark.parametrize("view", ["sync", "async"])
def test_each_mutation_reads_its_own_write(execute, view):
    fields = [f'{n}: rename(album: 1, name: "{n}") {{ artist {{ name }} }}' for n in "ab"]
    answer = execute(view, f"mutation {{ {' '.join(fields)} }}")
    assert answer == {"data": {n: {"artist": {"name": n}} for n in "ab"}}


@pytest.mark.parametrize("first", ["", "artist { name }"])
def test_a_load_in_a_resolvers_thread_names_the_cure(execute, first):
    errors = execute("async", f"{{ albums {{ {first} artistInAThread {{ name }} }} }}")["errors"]
    for error in errors:
        assert "strawberry.field" in error["message"]
        assert "async def" in error["message"]
