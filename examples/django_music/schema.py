"""One schema, which serves a sync view and an async one."""

from typing import Any

import strawberry

from dataloader_adapters.django import Page, orm_callback
from dataloader_adapters.strawberry import BatchingExecutor
from examples.django_music import models
from examples.django_music.loaders import MusicLoaders


@orm_callback
def read_albums() -> Any:
    return list(models.Album.objects.all())


def artist_of(root: models.Album) -> Any:
    return MusicLoaders.current().artists.load(root.artist_id)


def album_count_of(root: models.Artist) -> Any:
    return MusicLoaders.current().album_counts.load(root.pk)


async def albums_of(root: models.Artist, first: int) -> Any:
    page = await MusicLoaders.current().album_pages.load(Page(root.pk, first=first))
    return page.rows


@strawberry.type
class Artist:
    name: str
    album_count: int = strawberry.field(resolver=album_count_of)
    albums: list["Album"] = strawberry.field(resolver=albums_of)


@strawberry.type
class Album:
    title: str
    artist: Artist = strawberry.field(resolver=artist_of)


@strawberry.type
class Query:
    albums: list[Album] = strawberry.field(resolver=read_albums)


schema = strawberry.Schema(Query, execution_context_class=BatchingExecutor)
