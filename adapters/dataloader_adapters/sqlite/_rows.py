"""Records and leases, in SQL. Each function runs inside its caller's transaction.

Statements cover many rows each: Python gives up the GIL at every step of one, and may wait
milliseconds to get it back from a busy loop, all the while holding the file's write lock.
"""

import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from sqlite3 import Connection
from typing import Any, Final

from dataloader.stores import CacheInfo, Entry, Lease

from . import _log

LEASE_KEPT_SECONDS: Final = 600
PAGE_SIZE: Final = 500
PAGE_BYTES: Final = 2**20
# Fewer, as each may be on a page of its own, and a step has to fit a loader's `store_timeout`.
KEYS_PER_CLEAR: Final = 200

Answer = bytes | Lease | None


def peek(
    connection: Connection, name: str, version: bytes, keys: Sequence[bytes]
) -> list[Answer] | None:
    """The answers, if none of them needs a lease, and so the write lock."""
    known, _ = _look_up(connection, name, version, keys)
    return [known[key] for key in keys] if all(key in known for key in keys) else None


def read_when_full(
    connection: Connection, name: str, version: bytes, keys: Sequence[bytes], force: bool
) -> list[Answer]:
    """The answers, with the lease that says "no room" for each that needs one."""
    known, _ = ({}, {}) if force else _look_up(connection, name, version, keys)
    return [known.get(key, Lease(b"")) for key in keys]


def read(
    connection: Connection,
    name: str,
    version: bytes,
    keys: Sequence[bytes],
    lease_seconds: float,
    force: bool,
) -> list[Answer]:
    known, overdue = ({}, {}) if force else _look_up(connection, name, version, keys)
    fresh, busy_until = os.urandom(8), time.time() + lease_seconds
    answers: list[Answer] = []
    leases = []
    for key in keys:
        if key in known and not force:
            answers.append(known[key])
        else:
            token = overdue.get(key, fresh)
            known[key] = None
            answers.append(Lease(token))
            leases.append((name, key, version, token, busy_until))
    for table in ("entries", "leases") if force else ():
        statement = f"DELETE FROM {table} WHERE name = ? AND version != ? AND key IN ({{}})"
        _run(connection, statement, [(key,) for key in keys], name, version)
    _run(connection, "REPLACE INTO leases {}", leases)
    _reclaim(connection, len(leases))
    return answers


def write(connection: Connection, name: str, entries: Sequence[Entry]) -> list[bool]:
    held = _run(
        connection,
        """SELECT key, version, token FROM ({}) CROSS JOIN leases
        ON name = column1 AND key = column2 AND version = column3""",
        [(name, entry.key, entry.version) for entry in entries],
    )
    tokens = {(key, version): token for key, version, token in held}
    accepted, ended, records = [], [], []
    for key, version, record, expires_at, lease in entries:
        accepted.append(lease is None or lease.token == tokens.get((key, version)))
        if accepted[-1]:
            if tokens.pop((key, version), None) is not None:
                ended.append((name, key, version))
            if record is not None:
                records.append((name, key, version, expires_at, record))
    _run(
        connection,
        """DELETE FROM leases WHERE rowid IN (SELECT leases.rowid FROM ({}) CROSS JOIN leases
        ON name = column1 AND key = column2 AND version = column3)""",
        ended,
    )
    _run(connection, "REPLACE INTO entries {}", records)
    _reclaim(connection, len(records))
    return accepted


def invalidate(connection: Connection, name: str, keys: Sequence[bytes], notice: bytes) -> None:
    for table in ("entries", "leases"):
        statement = f"DELETE FROM {table} WHERE name = ? AND key IN ({{}})"
        _run(connection, statement, [(key,) for key in keys], name)
    _log.append(connection, notice)


def clear_page(connection: Connection, name: str, first: bytes) -> tuple[int, bytes | None]:
    """Delete some keys from `first` on. Says how many, and where to go on unless that was all."""
    [(count, last)] = connection.execute(
        """SELECT count(*), max(key) FROM (
            SELECT key FROM entries WHERE name = :name AND key >= :first UNION
            SELECT key FROM leases WHERE name = :name AND key >= :first ORDER BY key LIMIT :size
        )""",
        {"name": name, "first": first, "size": KEYS_PER_CLEAR},
    )
    for table in ("entries", "leases"):
        statement = f"DELETE FROM {table} WHERE name = ? AND key BETWEEN ? AND ?"
        connection.execute(statement, (name, first, last))
    return count, _successor(last) if count == KEYS_PER_CLEAR else None


def scan_page(connection: Connection, name: str, after: Entry | None) -> list[Entry]:
    start = (b"", b"") if after is None else (after.key, _successor(after.version))
    page, size = [], 0
    rows = connection.execute(
        """SELECT key, version, record, expires_at FROM entries
        WHERE name = ? AND (key, version) >= (?, ?) AND +expires_at > ?
        ORDER BY key, version LIMIT ?""",
        (name, *start, time.time(), PAGE_SIZE),
    )
    with closing(rows):
        for key, version, record, expires_at in rows:
            page.append(Entry(key, version, record, expires_at))
            size += len(record)
            if size >= PAGE_BYTES:
                break
    return page


def list_caches(connection: Connection) -> list[CacheInfo]:
    # SQLite takes a blob's length from the row's header, without reading the blob.
    rows = connection.execute(
        "SELECT name, count(*), sum(length(record)) FROM entries WHERE +expires_at > ? GROUP BY 1",
        (time.time(),),
    )
    return [CacheInfo(*row) for row in rows]


def _look_up(
    connection: Connection, name: str, version: bytes, keys: Sequence[bytes]
) -> tuple[dict[bytes, bytes | None], dict[bytes, bytes]]:
    """By key: the record, or `None` for a busy lease; and the tokens of leases no longer busy."""
    now, overdue = time.time(), {}
    where = "name = ? AND version = ? AND key IN ({})"
    statement = f"SELECT key, record FROM entries WHERE +expires_at > ? AND {where}"
    known = dict(_run(connection, statement, [(key,) for key in keys], now, name, version))
    statement = f"SELECT key, token, busy_until FROM leases WHERE {where}"
    absent = [(key,) for key in keys if key not in known]
    for key, token, busy_until in _run(connection, statement, absent, name, version):
        if now < busy_until:
            known[key] = None
        else:
            overdue[key] = token
    return known, overdue


def _reclaim(connection: Connection, added: int) -> None:
    """Drop more dead rows than were just added, so that they cannot accumulate."""
    now, limit = time.time(), 2 * added + 100
    for table, column, dead_by in [
        ("entries", "expires_at", now),
        ("leases", "busy_until", now - LEASE_KEPT_SECONDS),
    ]:
        dead = f"SELECT rowid FROM {table} WHERE {column} <= ? LIMIT ?"
        connection.execute(f"DELETE FROM {table} WHERE rowid IN ({dead})", (dead_by, limit))
    _log.prune(connection)


def _run(
    connection: Connection, statement: str, rows: Sequence[tuple[object, ...]], *leading: object
) -> list[Any]:
    """Run it with `{}` standing for the rows, which follow the `leading` parameters."""
    if not rows:
        return []
    found = []
    # Builds before 3.32 allow 999.
    room = connection.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) - len(leading)
    size = min(PAGE_SIZE, room // len(rows[0]))
    for start in range(0, len(rows), size):
        page = rows[start : start + size]
        values = ",".join([f"({','.join('?' * len(page[0]))})"] * len(page))
        parameters = [*leading, *(value for row in page for value in row)]
        found += connection.execute(statement.format(f"VALUES {values}"), parameters).fetchall()
    return found


def _successor(blob: bytes) -> bytes:
    return blob + b"\0"
