"""One name's invalidations that have not reached the store. Its entries for them are not read."""

import contextlib
from collections.abc import Sequence
from contextvars import Context
from typing import Final

import anyio

from dataloader._runtime.protocol import Task
from dataloader._runtime.runtime import Signal
from dataloader._tier.health import RETRY_SECONDS, Link
from dataloader.errors import StoreError
from dataloader.stores.formats import Notice
from dataloader.stores.operations import KEYS_PER_OPERATION

MAX_UNDELIVERED: Final = 10_000


class Backlog:
    def __init__(self, link: Link, name: str, sender: bytes) -> None:
        self._link, self._name, self._sender = link, name, sender
        # Each has the count at which it was last added: a delivery that began earlier is too old.
        self._count = self._everything = 0
        self._keys: dict[bytes, int] = {}
        self._task: Task | None = None
        self._tried = Signal(link.runtime)

    def __bool__(self) -> bool:
        return bool(self._everything or self._keys)

    def __contains__(self, key: bytes) -> bool:
        return bool(self._everything) or key in self._keys

    def add(self, keys: Sequence[bytes] | None) -> None:
        self._count += 1
        if keys is None:
            self._everything = self._count
            self._keys.clear()
        else:
            self._keys.update(dict.fromkeys(keys, self._count))

    def undelivered(self) -> list[bytes] | None:
        """The keys, or `None` for everything."""
        return None if self._everything else list(self._keys)

    async def deliver(self, keys: Sequence[bytes] | None, timeout: float) -> None:
        """Deliver what has just been added. If that fails or is cancelled, it is tried later."""
        try:
            await self._send(keys, timeout)
        except BaseException:
            self.deliver_later(timeout)
            raise

    def deliver_later(self, timeout: float) -> None:
        if self._link.is_sick and len(self._keys) > MAX_UNDELIVERED:
            self.add(None)
        if self._task is None and not self._link.runtime.is_closed():
            self._task = self._link.runtime.spawn(self._keep_trying(timeout), Context())
            self._task.add_done_callback(self._stopped)

    async def wait_while_healthy(self) -> None:
        while self._task is not None and not self._link.is_sick:
            await self._tried.wait()

    async def _keep_trying(self, timeout: float) -> None:
        assert self._task is not None
        self._task.remove_done_callback(self._stopped)  # it is for a task that never starts
        try:
            while self:
                if self._link.is_sick:
                    await anyio.sleep(RETRY_SECONDS)
                with contextlib.suppress(StoreError):
                    await self._send(self.undelivered(), timeout)
                self._tried.send()
        finally:
            self._stopped(None)

    def _stopped(self, task: object) -> None:
        self._task = None
        self._tried.send()

    async def _send(self, keys: Sequence[bytes] | None, timeout: float) -> None:
        link, store, began = self._link, self._link.store, self._count
        if keys is None:
            async with contextlib.aclosing(store.clear(self._name)) as steps:
                while await link.attempt(timeout, anext(steps, None)) is not None:
                    pass
            await link.attempt(timeout, store.invalidate(self._name, [], self._notice(None)))
            if self._everything <= began:
                self._everything = 0
            return
        for start in range(0, len(keys), KEYS_PER_OPERATION):
            some = keys[start : start + KEYS_PER_OPERATION]
            await link.attempt(timeout, store.invalidate(self._name, some, self._notice(some)))
            for key in some:
                if self._keys.get(key, 0) <= began:
                    self._keys.pop(key, None)

    def _notice(self, keys: Sequence[bytes] | None) -> bytes:
        return Notice(self._sender, self._name, keys).pack()
