"""Loaders of SQLAlchemy rows: one `SELECT ... WHERE column IN (...)` for each batch."""

try:
    import sqlalchemy.ext.asyncio  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"{__name__} needs an extra: pip install 'dataloader-engine[sqlalchemy]'"
    ) from error

from dataloader_adapters.sqlalchemy._factories import by_foreign_key, by_key
from dataloader_adapters.sqlalchemy._session import exclusive

__all__ = ["by_foreign_key", "by_key", "exclusive"]
