"""`memory://`: a store that the loaders of one process share, on any of its loops."""

import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass, field
from typing import Final

from dataloader._runtime.current import current_runtime
from dataloader._runtime.runtime import Runtime, Signal
from dataloader.stores.protocol import CacheInfo, Entry, Lease

LEASE_KEPT_SECONDS: Final = 600
PAGE_SIZE: Final = 1_000
MAX_UNREAD_NOTICES: Final = 10_000


@dataclass(slots=True)
class _Slot:
    record: bytes | None = None
    expires_at: float = 0
    lease: Lease | None = None
    busy_until: float = 0

    def live_record(self, now: float) -> bytes | None:
        return self.record if now < self.expires_at else None

    def is_dead(self, now: float) -> bool:
        leased = self.lease is not None and now < self.busy_until + LEASE_KEPT_SECONDS
        return not leased and self.live_record(now) is None


@dataclass
class _Data:
    # By name, key and version.
    caches: dict[str, dict[bytes, dict[bytes, _Slot]]] = field(default_factory=dict)
    listeners: dict[Callable[[bytes], None], Runtime] = field(default_factory=dict)
    slots_until_sweep: int = PAGE_SIZE


_lock: Final = threading.Lock()
_by_url: Final[dict[str, _Data]] = {}


class MemoryStore:
    def __init__(self, url: str) -> None:
        self._data = _by_url.setdefault(url.rstrip("/"), _Data())

    async def read(
        self,
        name: str,
        version: bytes,
        keys: Sequence[bytes],
        lease_seconds: float,
        *,
        force: bool = False,
    ) -> list[bytes | Lease | None]:
        answers: list[bytes | Lease | None] = []
        with _lock:
            now, lease = time.time(), Lease(os.urandom(8))
            self._sweep_if_due(now)
            for key in keys:
                slot = self._slot(name, key, version)
                record = slot.live_record(now)
                if not force and (record is not None or now < slot.busy_until):
                    answers.append(record)
                    continue
                if force or slot.lease is None:
                    slot.lease = lease
                slot.busy_until = now + lease_seconds
                answers.append(slot.lease)
        return answers

    async def write(self, name: str, entries: Sequence[Entry]) -> list[bool]:
        accepted = []
        with _lock:
            self._sweep_if_due(time.time())
            for entry in entries:
                slot = self._slot(name, entry.key, entry.version)
                accepted.append(entry.lease in (None, slot.lease))
                if accepted[-1]:
                    slot.lease, slot.busy_until = None, 0
                    if entry.record is not None:
                        slot.record, slot.expires_at = entry.record, entry.expires_at
        return accepted

    async def invalidate(self, name: str, keys: Sequence[bytes], notice: bytes) -> None:
        with _lock:
            cache = self._data.caches.get(name, {})
            for key in keys:
                cache.pop(key, None)
            for listener in list(self._data.listeners):
                listener(notice)

    async def clear(self, name: str) -> AsyncGenerator[int, None]:
        with _lock:
            cache = self._data.caches.pop(name, {})
        yield len(cache)

    async def notices(self) -> AsyncGenerator[bytes, None]:
        runtime, listeners = current_runtime(), self._data.listeners
        unread, arrived = deque([b""]), Signal(runtime)

        def hear(notice: bytes) -> None:
            if len(unread) >= MAX_UNREAD_NOTICES:
                unread.clear()
                notice = b""
            unread.append(notice)
            if len(unread) == 1 and not runtime.is_closed():
                with contextlib.suppress(RuntimeError):  # it has closed this instant
                    runtime.call_from_thread(arrived.send)

        with _lock:
            for listener, its_runtime in list(listeners.items()):
                if its_runtime.is_closed():  # without cancelling its tasks
                    listeners.pop(listener, None)
            listeners[hear] = runtime
        try:
            while True:
                with _lock:
                    notice = unread.popleft() if unread else None
                if notice is None:
                    await arrived.wait()
                else:
                    yield notice
        finally:
            listeners.pop(hear, None)  # with no lock, as the collector may run this

    async def scan(self, name: str) -> AsyncGenerator[list[Entry], None]:
        with _lock:
            keys = list(self._data.caches.get(name, ()))
        for start in range(0, len(keys), PAGE_SIZE):
            with _lock:
                page = self._entries(name, keys[start : start + PAGE_SIZE])
            yield page

    async def list_caches(self) -> list[CacheInfo]:
        found = []
        with _lock:
            for name, cache in self._data.caches.items():
                sizes = [len(entry.record or b"") for entry in self._entries(name, list(cache))]
                if sizes:
                    found.append(CacheInfo(name, len(sizes), sum(sizes)))
        return found

    async def aclose(self) -> None:
        """The data stays, for as long as the process."""

    def _entries(self, name: str, keys: list[bytes]) -> list[Entry]:
        cache, now = self._data.caches.get(name, {}), time.time()
        return [
            Entry(key, version, slot.record, slot.expires_at)
            for key in keys
            for version, slot in cache.get(key, {}).items()
            if slot.live_record(now) is not None
        ]

    def _slot(self, name: str, key: bytes, version: bytes) -> _Slot:
        versions = self._data.caches.setdefault(name, {}).setdefault(key, {})
        if version not in versions:
            versions[version] = _Slot()
            self._data.slots_until_sweep -= 1
        return versions[version]

    def _sweep_if_due(self, now: float) -> None:
        """Drop what has expired each time the size has doubled, which costs O(1) a slot."""
        data = self._data
        if data.slots_until_sweep > 0:
            return
        for name, cache in list(data.caches.items()):
            data.caches[name] = {
                key: kept
                for key, versions in cache.items()
                if (kept := {v: slot for v, slot in versions.items() if not slot.is_dead(now)})
            }
            if not data.caches[name]:
                del data.caches[name]
        data.slots_until_sweep = max(PAGE_SIZE, sum(map(len, data.caches.values())))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )
