from asgiref.sync import async_to_sync

from tests.adapters.django import models


def insert(table, rows):
    model = models.Album.tags.through if table == "album_tag" else getattr(models, table.title())
    model.objects.bulk_create(model(**row) for row in rows)


@async_to_sync
async def load(loader, items):
    """The items' values or errors, loaded as in an async view."""
    async with loader:
        return await loader.load_many(items, return_exceptions=True)


def pks(rows):
    if isinstance(rows, Exception):
        raise rows
    return [row.pk for row in rows]
