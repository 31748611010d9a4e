"""Fetched values on their way to the store. Nobody who loads waits for this."""

from __future__ import annotations

import time
from collections import Counter, deque
from contextvars import Context
from math import inf
from typing import Any, Final, NamedTuple

from dataloader._base.keys import Key
from dataloader._core.cache import ABSENT
from dataloader._runtime.protocol import Task
from dataloader._runtime.runtime import Signal
from dataloader._tier.access import Access
from dataloader.errors import StoreError
from dataloader.stores.formats import Notice, pack_record
from dataloader.stores.protocol import Entry, Lease

MAX_QUEUED: Final = 100_000
MAX_QUEUED_BYTES: Final = 64 * 2**20
ENTRIES_PER_WRITE: Final = 256
BYTES_PER_WRITE: Final = 2**20


class Claim(NamedTuple):
    """The lease on an item that is being fetched."""

    write_back: WriteBack
    stored_key: bytes
    lease: Lease
    for_refresh: bool

    def fulfil(self, key: Key, value: Any, ttl: float | None) -> None:
        """The item has a value, or with `ABSENT` is missing."""
        self.write_back.add_answer(self, key, value, ttl)

    def void(self) -> None:
        """Its answer will not be stored, so nobody should wait for it."""
        self.write_back.go_without(self)

    def give_up(self) -> None:
        self.write_back.add(_Write(self, None, ABSENT, None, 0))


class _Write(NamedTuple):
    claim: Claim
    key: Key
    value: Any
    record: bytes | None
    expires_at: float

    @property
    def size(self) -> int:
        return len(self.record or b"")

    @property
    def replaces(self) -> bool:
        """Whether the store may hold an older value, which must not outlast this write."""
        return self.claim.for_refresh and self.record is not None


class WriteBack:
    def __init__(self, access: Access) -> None:
        self._access = access
        self._queue: deque[_Write] = deque()
        self._bytes = self._added = self._ended = 0
        # The store's entries for these are older than a refresh, until it has been written.
        self.replacing: Counter[bytes] = Counter()
        self._task: Task | None = None
        self._progress = Signal(access.link.runtime)

    def add_answer(self, claim: Claim, key: Key, value: Any, ttl: float | None) -> None:
        if ttl == 0 or not self._add_record(claim, key, value, ttl):
            self.go_without(claim)

    def go_without(self, claim: Claim) -> None:
        """Release the lease unused. The value that a refresh was to replace then has to go."""
        claim.give_up()
        if claim.for_refresh:
            self._access.invalidate_later([claim.stored_key])

    def _add_record(self, claim: Claim, key: Key, value: Any, ttl: float | None) -> bool:
        # Encoded now, as the value's callers may change it.
        payload = None if value is ABSENT else self._access.encode(value)
        if payload is None and value is not ABSENT:
            return False
        expires_at = inf if ttl is None else time.time() + ttl
        return self.add(_Write(claim, key, value, pack_record(payload, expires_at), expires_at))

    def add(self, write: _Write) -> bool:
        """False if the queue is full. The lease is then left to run out."""
        if len(self._queue) >= MAX_QUEUED or (write.size and self._bytes >= MAX_QUEUED_BYTES):
            return False
        self._queue.append(write)
        self._bytes += write.size
        self._added += 1
        if write.replaces:
            self.replacing[write.claim.stored_key] += 1
        if self._task is None and not self._access.hub.ended:
            self._task = self._access.link.runtime.spawn(self._drain(), Context())
            self._task.add_done_callback(self._stopped)
        return True

    async def flush(self) -> None:
        """Wait for the writes that are queued now."""
        added = self._added
        while self._task is not None and self._ended < added:
            await self._progress.wait()

    async def _drain(self) -> None:
        assert self._task is not None
        self._task.remove_done_callback(self._stopped)  # it is for a task that never starts
        try:
            # A call that starts on this turn often answers at once, and then shares the write.
            await self._access.link.runtime.next_turn()
            while self._queue:
                writes = self._next_writes()
                await self._write(writes)
                self._dequeue(len(writes))
        except StoreError:
            replaced = [write.claim.stored_key for write in self._queue if write.replaces]
            self._access.invalidate_later(replaced)
        finally:
            self._stopped(None)

    def _stopped(self, task: object) -> None:
        self._task = None
        self._dequeue(len(self._queue))

    def _next_writes(self) -> list[_Write]:
        writes, size = [], 0
        for write in self._queue:
            writes.append(write)
            size += write.size
            if len(writes) == ENTRIES_PER_WRITE or size >= BYTES_PER_WRITE:
                break
        return writes

    def _dequeue(self, count: int) -> None:
        for _ in range(count):
            write = self._queue.popleft()
            self._bytes -= write.size
            if write.replaces:
                self.replacing[write.claim.stored_key] -= 1
                if not self.replacing[write.claim.stored_key]:
                    del self.replacing[write.claim.stored_key]
        self._ended += count
        self._progress.send()

    async def _write(self, writes: list[_Write]) -> None:
        access, store = self._access, self._access.link.store
        entries = [
            Entry(claim.stored_key, access.version, record, expires_at, claim.lease)
            for claim, _, _, record, expires_at in writes
        ]
        accepted = await access.attempt(store.write(access.name, entries))
        refreshed = []
        for write, was_accepted in zip(writes, accepted, strict=True):
            if was_accepted and write.replaces:
                refreshed.append(write.claim.stored_key)
            # A refresh is mostly refused for a later one, and must keep serving until that lands.
            elif not was_accepted and write.record is not None and not write.claim.for_refresh:
                access.distrust(write.key, write.value)
        if refreshed:
            access.hub.tell(access.name, refreshed, but=access)
            notice = Notice(access.hub.sender, access.name, refreshed).pack()
            await access.attempt(store.invalidate(access.name, [], notice))
