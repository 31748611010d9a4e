"""The `Store` protocol, as transactions on a worker thread."""

import sqlite3
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from typing import Any, Final, TypeVar

import anyio

from dataloader.stores import CacheInfo, Entry, Lease

from . import _log, _rows
from ._file import File, NoFile, path_in
from ._worker import LONGEST_PAUSE, Worker

Result = TypeVar("Result")

POLL_SECONDS: Final = 0.05
# Only a long statement, such as a listing, gets this far and asks whether it is still wanted.
STEPS_BETWEEN_CHECKS: Final = 500_000


class _Subscription:
    """Reads the log of every name's notices. See `Subscription` in the store protocol."""

    interval = POLL_SECONDS

    def __init__(self, run: Callable[..., Awaitable[Any]], hear: Callable[[bytes], None]) -> None:
        self._run, self._hear = run, hear
        self._position: _log.Position | None = None

    async def catch_up(self, names: Collection[str]) -> None:
        if self._position is None:
            self._position = await self._run(_log.end, create=True)
            return
        while True:
            try:
                self._position, notices = await self._run(_log.read_after, self._position)
            except NoFile:
                notices = [] if self._position == _log.NOWHERE else [b""]
                self._position = _log.NOWHERE
            for notice in notices:
                self._hear(notice)
            if len(notices) < _log.PAGE_SIZE:
                return

    async def aclose(self) -> None:
        """It has no connection of its own."""


class SQLiteStore:
    """A store in one file on a local disk. Only reading, writing and listening create the file.

    A cancelled operation returns at once. It then takes effect whole, before any later operation
    of this object, or not at all. It waits for another process's lock until it is cancelled.
    """

    def __init__(self, url: str) -> None:
        self._file = File(path_in(url))
        self._worker = Worker(self._file)

    async def read(
        self,
        name: str,
        version: bytes,
        keys: Sequence[bytes],
        lease_seconds: float,
        *,
        force: bool = False,
    ) -> list[bytes | Lease | None]:
        def work() -> list[bytes | Lease | None]:
            if not force:
                answers = self._transact(_rows.peek, (name, version, keys), create=True)
                if answers is not None:
                    return answers
            arguments = name, version, keys, lease_seconds, force
            try:
                return self._transact(_rows.read, arguments, write=True, create=True)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_FULL:
                    raise
                return self._transact(_rows.read_when_full, (name, version, keys, force))

        return await self._worker.run(work)

    async def write(self, name: str, entries: Sequence[Entry]) -> list[bool]:
        return await self._run(_rows.write, name, entries, write=True, create=True)

    async def invalidate(self, name: str, keys: Sequence[bytes], notice: bytes) -> None:
        with suppress(NoFile):
            await self._run(_rows.invalidate, name, keys, notice, write=True)

    async def clear(self, name: str) -> AsyncGenerator[int, None]:
        first: bytes | None = b""
        with suppress(NoFile):
            while first is not None:
                began = anyio.current_time()
                count, first = await self._run(_rows.clear_page, name, first, write=True)
                pause = min((anyio.current_time() - began) / 4, LONGEST_PAUSE)
                yield count
                if first is not None:
                    await anyio.sleep(pause)  # SQLite's lock has no queue: let other writers in

    async def notices(self) -> AsyncGenerator[bytes, None]:
        unread = [b""]
        subscription = _Subscription(self._run, unread.append)
        while True:
            await subscription.catch_up(())
            for notice in unread:
                yield notice
            unread.clear()
            await anyio.sleep(POLL_SECONDS)

    def subscribe_to_notices(self, hear: Callable[[bytes], None]) -> _Subscription:
        return _Subscription(self._run, hear)

    async def scan(self, name: str) -> AsyncGenerator[list[Entry], None]:
        last = None
        with suppress(NoFile):
            while page := await self._run(_rows.scan_page, name, last):
                last = page[-1]
                yield page

    async def list_caches(self) -> list[CacheInfo]:
        try:
            return await self._run(_rows.list_caches)
        except NoFile:
            return []

    async def aclose(self) -> None:
        """Close the file. If this is cancelled, the file still closes, a moment later."""
        await self._worker.aclose()

    async def _run(
        self,
        function: Callable[..., Result],
        *arguments: object,
        write: bool = False,
        create: bool = False,
    ) -> Result:
        return await self._worker.run(
            lambda: self._transact(function, arguments, write=write, create=create)
        )

    def _transact(
        self,
        function: Callable[..., Result],
        arguments: tuple[object, ...],
        *,
        write: bool = False,
        create: bool = False,
    ) -> Result:
        connection = self._file.connect(create=create)
        connection.set_progress_handler(self._worker.is_abandoned, STEPS_BETWEEN_CHECKS)
        with self._file.transaction(connection, write=write):
            return function(connection, *arguments)
