"""The log of notices. Each row names the one before it, so a reader can tell that it missed one.

Ids would not do: a file that is replaced or restored issues them again.
"""

import os
import time
from sqlite3 import Connection
from typing import Final, NamedTuple

KEPT_SECONDS: Final = 60
MAX_KEPT: Final = 10_000
PAGE_SIZE: Final = 200


class Position(NamedTuple):
    id: int
    stamp: bytes


NOWHERE: Final = Position(0, b"")


def end(connection: Connection) -> Position:
    rows = connection.execute("SELECT id, stamp FROM notices ORDER BY id DESC LIMIT 1").fetchall()
    return Position(*rows[0]) if rows else NOWHERE


def append(connection: Connection, notice: bytes) -> None:
    last = end(connection)
    row = last.id + 1, os.urandom(8), last.stamp, time.time(), notice
    connection.execute("INSERT INTO notices VALUES (?, ?, ?, ?, ?)", row)
    prune(connection)


def prune(connection: Connection) -> None:
    """Drop a page of old rows. The last always stays, for the next to follow."""
    connection.execute(
        """DELETE FROM notices
        WHERE id < min((SELECT min(id) FROM notices) + ?, (SELECT max(id) FROM notices))
        AND (sent_at < ? OR id <= (SELECT max(id) FROM notices) - ?)""",
        (PAGE_SIZE, time.time() - KEPT_SECONDS, MAX_KEPT),
    )


def read_after(connection: Connection, position: Position) -> tuple[Position, list[bytes]]:
    """The next notices and where they end. Past a gap, that is `b""` and the end of the log."""
    last = end(connection)
    if last == position:
        return position, []
    rows = connection.execute(
        "SELECT id, stamp, follows, notice FROM notices WHERE id > ? ORDER BY id LIMIT ?",
        (position.id, PAGE_SIZE),
    ).fetchall()
    notices = []
    for number, stamp, follows, notice in rows:
        if follows != position.stamp:
            return last, [b""]
        position = Position(number, stamp)
        notices.append(notice)
    return (position, notices) if notices else (last, [b""])
