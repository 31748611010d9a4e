from __future__ import annotations

from django.db import connection, models


class Artist(models.Model):
    name: models.TextField[str, str] = models.TextField()


class Album(models.Model):
    title: models.TextField[str, str] = models.TextField()
    artist: models.ForeignKey[Artist, Artist] = models.ForeignKey(
        Artist, models.CASCADE, related_name="albums"
    )
    artist_id: int

    class Meta:
        ordering = ("title",)


def create_data() -> None:
    """347 albums by 204 of 275 artists, which are the sizes of the Chinook sample database."""
    with connection.schema_editor() as editor:
        editor.create_model(Artist)
        editor.create_model(Album)
    Artist.objects.bulk_create(Artist(id=n, name=f"Artist {n}") for n in range(1, 276))
    Album.objects.bulk_create(
        Album(id=n + 1, title=f"Album {n + 1:03}", artist_id=n % 204 + 1) for n in range(347)
    )
