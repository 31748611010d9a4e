"""Loaders for Django: a scope for each request, callbacks on the ORM, and loaders of querysets."""

try:
    import django  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"{__name__} needs an extra: pip install 'dataloader-engine[django]'"
    ) from error

from dataloader_adapters._paging import Page, Slice
from dataloader_adapters.django._callback import orm_callback
from dataloader_adapters.django._factories import (
    aggregate,
    by_foreign_key,
    by_key,
    by_relationship,
    paged,
)
from dataloader_adapters.django._middleware import django_middleware

__all__ = [
    "Page",
    "Slice",
    "aggregate",
    "by_foreign_key",
    "by_key",
    "by_relationship",
    "django_middleware",
    "orm_callback",
    "paged",
]
