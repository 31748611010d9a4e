"""strawberry-django's types, with resolvers that load."""

import strawberry
import strawberry_django
from django.urls import path
from strawberry.django.views import AsyncGraphQLView, GraphQLView

from dataloader_adapters.django import by_key, by_relationship, django_middleware
from dataloader_adapters.scope import Loaders, loader
from dataloader_adapters.strawberry import BatchingExecutor, loaders_extension
from tests.adapters.django import models
from tests.adapters.django.views import outside_transactions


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


def routes(*, with_extension):
    extensions = [loaders_extension(lambda context: AppLoaders())] if with_extension else []
    schema = strawberry.Schema(
        Query, Mutation, execution_context_class=BatchingExecutor, extensions=extensions
    )
    return [
        path("graphql/sync", GraphQLView.as_view(schema=schema)),
        path("graphql/async", outside_transactions(AsyncGraphQLView.as_view(schema=schema))),
    ]
