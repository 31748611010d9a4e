"""`sqlite:///file.db`: a store that the processes of one machine share."""

from ._store import SQLiteStore

__all__ = ["SQLiteStore"]
