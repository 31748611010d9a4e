"""The database file: finding it, telling it from other people's files, and creating it."""

import os
import re
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Final
from urllib.parse import unquote

from dataloader import StoreError

from . import _log

APPLICATION_ID: Final = int.from_bytes(b"DLdr")
FORMAT: Final = 1
WAL_BYTES_KEPT: Final = 8 * 2**20

SCHEMA: Final = """
CREATE TABLE entries (
    name TEXT NOT NULL, key BLOB NOT NULL, version BLOB NOT NULL,
    expires_at REAL NOT NULL, record BLOB NOT NULL,
    UNIQUE (name, key, version)
);
CREATE INDEX entries_by_expiry ON entries (expires_at);
CREATE TABLE leases (
    name TEXT NOT NULL, key BLOB NOT NULL, version BLOB NOT NULL,
    token BLOB NOT NULL, busy_until REAL NOT NULL,
    UNIQUE (name, key, version)
);
CREATE INDEX leases_by_age ON leases (busy_until);
CREATE TABLE notices (
    id INTEGER PRIMARY KEY, stamp BLOB NOT NULL, follows BLOB NOT NULL,
    sent_at REAL NOT NULL, notice BLOB NOT NULL
)
"""


def path_in(url: str) -> Path:
    prefix = "sqlite:///"
    text = url[len(prefix) :]
    if not url.lower().startswith(prefix) or not text:
        raise ValueError("write sqlite:///relative/file.db or sqlite:////absolute/file.db")
    if text == ":memory:":
        raise ValueError("for a store in memory, write memory://")
    if re.search(r"\?\w+=[^/]*$", text):
        raise ValueError("a SQLite store takes no options; write a ? in a file's name as %3F")
    if text.endswith("/"):
        raise ValueError("name a file, not a folder")
    path = unquote(text, errors="surrogateescape")
    if "\0" in path:
        raise ValueError("a path cannot hold a null character")
    return Path(os.path.expanduser(path) if text.startswith("~") else path).absolute()


class NoFile(Exception):
    """There is no store at the path yet, and the operation is not one that creates it."""


class File:
    """One connection, opened when needed. It never waits for a lock: SQLite's error says so."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._connection: sqlite3.Connection | None = None
        self._identity: tuple[int, int] | None = None

    def connect(self, *, create: bool) -> sqlite3.Connection:
        """A connection to the file that is at the path now, which may be a new one."""
        status = self._status()
        if status is None or (status.st_dev, status.st_ino) != self._identity:
            self.close()
        if self._connection is None:
            if status is not None and status.st_size:
                self._inspect()
            elif not create:
                raise NoFile
            elif not self.path.parent.is_dir():
                raise StoreError(f"the folder {self.path.parent} does not exist")
            self._connection = self._open("mode=rwc" if create else "mode=rw")
            try:
                status = status or self.path.stat()
                self._identity = status.st_dev, status.st_ino
                self._prepare(self._connection, create)
            except BaseException:
                self.close()
                raise
        return self._connection

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.close()

    @contextmanager
    def transaction(self, connection: sqlite3.Connection, *, write: bool) -> Iterator[None]:
        with connection:
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            self._check_format(connection)  # a later release may upgrade the file at any time
            yield

    def _status(self) -> os.stat_result | None:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return None
        if not stat.S_ISREG(status.st_mode):
            raise StoreError(f"{self.path} is not a file")
        return status

    def _open(self, options: str) -> sqlite3.Connection:
        address = f"{self.path.as_uri()}?{options}"
        return sqlite3.connect(
            address, uri=True, timeout=0, isolation_level=None, check_same_thread=False
        )

    def _inspect(self) -> None:
        # An ordinary connection would recover a stranger's journal, or checkpoint its log. And
        # `open` will not do: closing any descriptor of a file drops the process's locks on it.
        with closing(self._open("mode=ro&immutable=1")) as connection:
            try:
                # This lets the header be read while a checkpoint is extending the file.
                connection.execute("PRAGMA writable_schema = ON")
                self._check_owner(connection)
                self._check_format(connection)
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB:
                    raise self._not_ours() from None
                raise

    def _prepare(self, connection: sqlite3.Connection, create: bool) -> None:
        if not _pragma(connection, "schema_version"):
            if not create:
                raise NoFile
            self._create(connection)
        self._check_owner(connection)
        self._check_format(connection)
        # Only now, so that the file itself, and not just its log, says whose it is.
        if _pragma(connection, "journal_mode = WAL") != "wal":
            raise StoreError(f"{self.path} is on a file system that SQLite's WAL cannot use")
        connection.execute("PRAGMA synchronous = NORMAL")
        _pragma(connection, f"journal_size_limit = {WAL_BYTES_KEPT}")

    def _create(self, connection: sqlite3.Connection) -> None:
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            if _pragma(connection, "schema_version"):
                return  # another process was first
            # This would be the index of a deleted file's log, which its users keep alive.
            Path(f"{self.path.resolve()}-shm").unlink(missing_ok=True)
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {FORMAT}")
            for statement in SCHEMA.split(";"):
                connection.execute(statement)
            _log.append(connection, b"")

    def _check_owner(self, connection: sqlite3.Connection) -> None:
        if _pragma(connection, "application_id") != APPLICATION_ID:
            raise self._not_ours()

    def _check_format(self, connection: sqlite3.Connection) -> None:
        if (found := _pragma(connection, "user_version")) != FORMAT:
            raise StoreError(
                f"{self.path} is of format {found}, and this release reads format {FORMAT}: "
                "use a newer release, or another file"
            )

    def _not_ours(self) -> StoreError:
        return StoreError(f"{self.path} is not a dataloader store, so it is left as it is")


def _pragma(connection: sqlite3.Connection, text: str) -> object:
    return connection.execute(f"PRAGMA {text}").fetchall()[0][0]
