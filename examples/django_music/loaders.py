from typing import Any

from django.db.models import Count

from dataloader import DataLoader
from dataloader_adapters.django import Page, Slice, aggregate, by_key, django_middleware, paged
from dataloader_adapters.scope import Loaders, loader
from examples.django_music.models import Artist


class MusicLoaders(Loaders):
    @loader
    def artists(self) -> DataLoader[int, Artist]:
        return by_key(Artist.objects.all(), max_batch_size=500)

    @loader
    def album_pages(self) -> DataLoader[Page, Slice[Any]]:
        return paged(Artist, "albums", max_batch_size=500)

    @loader
    def album_counts(self) -> DataLoader[int, int]:
        return aggregate(Artist, "albums", Count("pk"), default=0, max_batch_size=500)


middleware = django_middleware(lambda request: MusicLoaders())
