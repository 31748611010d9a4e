"""Fetched values on their way to the store. Nobody who loads waits for this."""

from __future__ import annotations

import itertools
import time
from collections import Counter, deque
from collections.abc import Sequence
from contextvars import Context
from math import inf
from typing import Any, Final, NamedTuple

from dataloader._base.keys import Key
from dataloader._core.markers import ABSENT
from dataloader._runtime.protocol import Task
from dataloader._runtime.runtime import Signal
from dataloader._tier.access import Access
from dataloader._tier.refreshes import Refreshes
from dataloader.errors import StoreError
from dataloader.stores.formats import Notice
from dataloader.stores.protocol import Entry, Lease
from dataloader.stores.records import pack_record

ENTRIES_PER_WRITE: Final = 256
BYTES_PER_WRITE: Final = 2**20


class Claim(NamedTuple):
    """The lease on an item that is being fetched."""

    stored_key: bytes
    lease: Lease
    refreshes: int
    """For a refresh, how many had begun when the lease was asked for. Otherwise 0."""


class _Write(NamedTuple):
    claim: Claim
    key: Key = None
    value: Any = ABSENT
    record: bytes | None = None
    expires_at: float = 0

    @property
    def replaces(self) -> bool:
        """Whether the store may hold an older value, which must not outlast this write."""
        return bool(self.claim.refreshes) and self.record is not None


class WriteBack:
    def __init__(self, access: Access, refreshes: Refreshes) -> None:
        self._access, self._refreshes = access, refreshes
        self._queue: deque[_Write] = deque()
        self._added = self._ended = 0
        # The store's entries for these are older than a refresh, until it has been written.
        self.replacing: Counter[bytes] = Counter()
        self._task: Task | None = None
        self._progress = Signal(access.link.runtime)

    # How a claim ends

    def fulfil(self, claim: Claim, key: Key, value: Any, ttl: float | None) -> None:
        """The item has a value, or with `ABSENT` is missing."""
        # Encoded now, as the value's callers may change it.
        payload = None if value is ABSENT or ttl == 0 else self._access.encode(value)
        if ttl == 0 or (payload is None and value is not ABSENT):
            self.void(claim)
        elif self._access.hub.brake.overflows:
            self._access.count_errors(1)
            self._access.log_once("queue", "drops values that come faster than it can store them")
            self.void(claim)
        else:
            expires_at = inf if ttl is None else time.time() + ttl
            self._add(_Write(claim, key, value, pack_record(payload, expires_at), expires_at))

    def void(self, claim: Claim) -> None:
        """Its answer will not be stored. The value that a refresh was to replace then has to go."""
        self.give_up(claim)
        if claim.refreshes:
            self._refreshes.invalidate([claim.stored_key])

    def give_up(self, claim: Claim) -> None:
        self._add(_Write(claim))

    # The queue

    async def flush(self) -> None:
        """Wait for the writes that are queued now."""
        added = self._added
        while self._task is not None and self._ended < added:
            await self._progress.wait()

    async def finish(self) -> None:
        """The loop is ending. Write for one `store_timeout`, and then only give up leases."""
        while self._task is not None:
            await self._progress.wait()
        if self._access.link.is_sick:
            self._drop(len(self._queue))
        await self._drain(self._access.link.runtime.now() + self._access.timeout)

    def _add(self, write: _Write) -> None:
        hub = self._access.hub
        self._queue.append(write)
        hub.brake.add(len(write.record or b""))
        self._added += 1
        if write.replaces:
            self.replacing[write.claim.stored_key] += 1
        if self._task is None:
            hub.unfinished[self.finish] = None
            if not hub.ended:
                self._task = hub.link.runtime.spawn(self._run(), Context())
                self._task.add_done_callback(self._stopped)

    async def _run(self) -> None:
        assert self._task is not None
        self._task.remove_done_callback(self._stopped)  # it is for a task that never starts
        try:
            # A call that starts on this turn often answers at once, and then shares the write.
            if self._queue and self._queue[0].record is None:
                await self._access.link.runtime.next_turn()
            await self._drain(inf)
        except GeneratorExit:  # collected with a closed loop
            raise
        except BaseException:
            self._stopped(None)
            raise
        self._stopped(None)

    def _stopped(self, task: object) -> None:
        self._task = None
        if not self._access.hub.ended:  # else `finish` takes over
            self._drop(len(self._queue))
            self._access.hub.unfinished.pop(self.finish, None)
        self._progress.send()

    async def _drain(self, deadline: float) -> None:
        link, failures = self._access.link, 0
        while self._queue:
            writes = self._next_writes()
            # A write that has failed may only have been too large, so its leases are given up. If
            # the store is not taken for sick, the loop stood still, and the values get another try.
            is_hopeless = failures > (0 if link.is_sick else 1)
            keeps_values = not is_hopeless and link.runtime.now() < deadline
            try:
                await self._write(writes if keeps_values else [_Write(w.claim) for w in writes])
            except StoreError:
                failures += 1
                if is_hopeless:
                    self._drop(len(self._queue))
            else:
                failures = 0
                (self._dequeue if keeps_values else self._drop)(len(writes))

    def _next_writes(self) -> list[_Write]:
        writes, size = [], 0
        for write in self._queue:
            writes.append(write)
            size += len(write.record or b"")
            if len(writes) == ENTRIES_PER_WRITE or size >= BYTES_PER_WRITE:
                break
        return writes

    def _drop(self, count: int) -> None:
        """These values have not been stored."""
        writes = list(itertools.islice(self._queue, count))
        self._access.count_errors(sum(write.record is not None for write in writes))
        self._refreshes.invalidate(write.claim.stored_key for write in writes if write.replaces)
        self._dequeue(count)

    def _dequeue(self, count: int) -> None:
        hub, size = self._access.hub, 0
        for _ in range(count):
            write = self._queue.popleft()
            size += len(write.record or b"")
            if write.replaces:
                self.replacing[write.claim.stored_key] -= 1
                if not self.replacing[write.claim.stored_key]:
                    del self.replacing[write.claim.stored_key]
        self._ended += count
        self._progress.send()
        hub.brake.remove(count, size, may_be_shutting_down=hub.ended)

    async def _write(self, writes: list[_Write]) -> None:
        access = self._access
        entries = [
            Entry(claim.stored_key, access.version, record, expires_at, claim.lease)
            for claim, _, _, record, expires_at in writes
        ]
        writing = access.link.store.write(access.name, entries)
        replaced: list[Claim] = []
        unreplaced: list[Claim] = []
        for write, accepted in zip(
            writes, await access.link.attempt(access.timeout, writing), strict=True
        ):
            if write.record is None:
                continue
            if accepted is None:
                access.note_no_room(1)
            if write.claim.refreshes:
                (replaced if accepted else unreplaced).append(write.claim)
            elif accepted is not None and not accepted:
                access.distrust(write.key, write.value)
        self._refreshes.invalidate(claim.stored_key for claim in unreplaced)
        if replaced:
            await self._announce(replaced)

    async def _announce(self, claims: Sequence[Claim]) -> None:
        access, keys = self._access, [claim.stored_key for claim in claims]
        access.topic.tell(keys, but=access)
        notice = Notice(access.hub.sender, access.name, keys).pack()
        try:
            await access.attempt(access.link.store.invalidate(access.name, [], notice))
        except StoreError:
            self._refreshes.invalidate(keys)
        else:
            for claim in claims:
                self._refreshes.announced(claim.stored_key, claim.refreshes)
