"""Loaders of SQLAlchemy rows, relationships, pages and totals: one statement for each batch."""

try:
    import sqlalchemy.ext.asyncio  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"{__name__} needs an extra: pip install 'dataloader-engine[sqlalchemy]'"
    ) from error

from dataloader_adapters._paging import Page, Slice
from dataloader_adapters.sqlalchemy._factories import (
    aggregate,
    by_foreign_key,
    by_key,
    by_relationship,
    paged,
)
from dataloader_adapters.sqlalchemy._shared_session import SharedSession, exclusive

__all__ = [
    "Page",
    "SharedSession",
    "Slice",
    "aggregate",
    "by_foreign_key",
    "by_key",
    "by_relationship",
    "exclusive",
    "paged",
]
