"""One name's changes that have not reached the store. Its entries for them are not read."""

import contextlib
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextvars import Context
from functools import partial
from typing import Any, Final, NamedTuple

import anyio

from dataloader._runtime.protocol import Task
from dataloader._runtime.runtime import Signal
from dataloader._tier.health import RETRY_SECONDS, Link
from dataloader.errors import StoreError
from dataloader.stores.formats import Notice
from dataloader.stores.operations import KEYS_PER_OPERATION

MAX_UNDELIVERED: Final = 10_000
LONGEST_WAIT_TO_CLEAR: Final = 30.0


class Change(NamedTuple):
    """What has to go from the store, and from the other loaders' memories."""

    keys: Sequence[bytes] = ()
    empties_memories: bool = False
    """For an item that a notice cannot name."""
    empties_store: bool = False

    def __bool__(self) -> bool:
        return bool(self.keys or self.empties_memories)


EVERYTHING: Final = Change((), True, True)


class Backlog:
    def __init__(self, link: Link, name: str, sender: bytes, may_spawn: Callable[[], bool]) -> None:
        self._link, self._name, self._sender, self._may_spawn = link, name, sender, may_spawn
        # Each has the count at which it was last added: a delivery that began earlier is too old.
        self._count = self._uncleared = self._untold = 0
        self._keys: dict[bytes, int] = {}
        self.timeout = 0.0
        self._has_failed = self._is_inherited = False
        self._wait_to_clear = RETRY_SECONDS
        self._task: Task | None = None
        self._tried = Signal(link.runtime)

    def __bool__(self) -> bool:
        return bool(self._untold or self._keys)

    def __contains__(self, key: bytes) -> bool:
        return bool(self._uncleared) or key in self._keys

    def add(self, change: Change, timeout: float) -> None:
        self._count, self.timeout = self._count + 1, timeout
        if change.empties_memories:
            self._untold = self._count
        if change.empties_store:
            self._uncleared = self._count
            self._keys.clear()
        self._keys.update(dict.fromkeys(change.keys, self._count))

    def inherit(self, change: Change, timeout: float) -> None:
        """From an earlier loop, which could not deliver it."""
        self.add(change, timeout)
        self._is_inherited = True
        self.deliver_later()

    def undelivered(self, among: Iterable[bytes] | None = None) -> Change:
        keys = list(self._keys) if among is None else [key for key in among if key in self._keys]
        return Change(keys, bool(self._untold), bool(self._uncleared))

    async def deliver(self, change: Change) -> None:
        """Deliver what has been added. If that fails or is cancelled, it is tried later."""
        try:
            await self._send(change, partial(self._link.attempt, self.timeout))
        except BaseException as error:
            self._has_failed |= isinstance(error, StoreError)
            self.deliver_later()
            raise

    def deliver_later(self) -> None:
        if self._has_failed and len(self._keys) > MAX_UNDELIVERED:
            self.add(EVERYTHING, self.timeout)
        if self._task is None and self._may_spawn():
            self._task = self._link.runtime.spawn(self._keep_trying(), Context())
            self._task.add_done_callback(self._stopped)

    async def wait_while_healthy(self, keys: Sequence[bytes] | None = None) -> None:
        """Until these keys, or all, have been delivered, or a delivery has failed."""
        while (
            self._task and not (self._has_failed or self._link.is_sick) and self.undelivered(keys)
        ):
            await self._tried.wait()

    async def try_once(self) -> None:
        attempt = partial(self._link.attempt, self.timeout, is_retry=self._has_failed)
        try:
            if self._has_failed or self._is_inherited:
                # Deleting again and again would empty the cache of all the other workers, so
                # first see with an empty notice that this one can get through.
                await attempt(self._invalidation([], []))
                self._wait_to_clear = min(2 * self._wait_to_clear, LONGEST_WAIT_TO_CLEAR)
            await self._send(self.undelivered(), attempt)
        except StoreError:
            self._has_failed = True
        else:
            self._has_failed = self._is_inherited = False
            self._wait_to_clear = RETRY_SECONDS
        self._tried.send()

    async def _keep_trying(self) -> None:
        assert self._task is not None
        self._task.remove_done_callback(self._stopped)  # it is for a task that never starts
        try:
            while self:
                if self._has_failed or self._link.is_sick:
                    await anyio.sleep(self._wait_to_clear if self._uncleared else RETRY_SECONDS)
                if self:
                    await self.try_once()
            self._has_failed = False
        finally:
            self._stopped(None)

    def _stopped(self, task: object) -> None:
        self._task = None
        self._tried.send()

    async def _send(
        self, change: Change, attempt: Callable[[Awaitable[Any]], Awaitable[Any]]
    ) -> None:
        began = self._count
        if change.empties_store:
            async with contextlib.aclosing(self._link.store.clear(self._name)) as steps:
                while await attempt(anext(steps, None)) is not None:
                    pass
            if self._uncleared <= began:
                self._uncleared = 0
        for start in range(0, len(change.keys), KEYS_PER_OPERATION):
            some = change.keys[start : start + KEYS_PER_OPERATION]
            await attempt(self._invalidation(some, some))
            for key in some:
                if self._keys.get(key, 0) <= began:
                    self._keys.pop(key, None)
        if change.empties_memories:
            is_final = not self._uncleared  # a notice counts only after what it announces
            await attempt(self._invalidation([], None))
            if self._untold <= began and is_final:
                self._untold = 0
            elif 0 < self._untold <= began:
                self.deliver_later()

    def _invalidation(self, keys: Sequence[bytes], told: Sequence[bytes] | None) -> Awaitable[None]:
        notice = Notice(self._sender, self._name, told).pack()
        return self._link.store.invalidate(self._name, keys, notice)
