"""The store's operations, as scripts on keys."""

import asyncio
import contextlib
import os
import struct
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from typing import Final

from dataloader import StoreError
from dataloader.stores import CacheInfo, Entry, Lease
from dataloader_adapters.redis import _layout as layout
from dataloader_adapters.redis import _scripts as scripts
from dataloader_adapters.redis._address import parse_address
from dataloader_adapters.redis._cluster import Cluster
from dataloader_adapters.redis._sentinel import WatchedServer
from dataloader_adapters.redis._server import Server
from dataloader_adapters.redis._subscription import Subscription, every_notice

# Redis does nothing else while a script reads a page.
PAGE_BYTES: Final = 2**20
_EXPIRY: Final = struct.Struct(">d")
_TOKEN_SIZE: Final = 12
# Even a lease that is never to time out must not keep its key for ever.
_MAX_LEASE_SECONDS: Final = 365 * 86_400


class RedisStore:
    """A `Store` on Redis 6 or later, or on Valkey. It needs asyncio.

    It connects on first use, and leaves timing out and trying again to its caller. A cancelled
    operation closes its connection, and has happened or not for each key.
    """

    def __init__(self, url: str) -> None:
        self._address = parse_address(url)
        self._opened: Server | Cluster | None = None

    async def read(
        self,
        name: str,
        version: bytes,
        keys: Sequence[bytes],
        lease_seconds: float,
        *,
        force: bool = False,
    ) -> list[bytes | Lease | None]:
        seconds = b"%f" % min(lease_seconds, _MAX_LEASE_SECONDS)
        shared = version, os.urandom(_TOKEN_SIZE), seconds, b"%d" % force
        answers = await self._server().run(scripts.READ, layout.redis_keys(name, keys), shared)
        if set(map(type, answers)) == {bytes}:
            return answers
        leases = {token: Lease(token) for token in {a[0] for a in answers if type(a) is list}}
        return [a if type(a) is bytes else leases[a[0]] if a else None for a in answers]

    async def write(self, name: str, entries: Sequence[Entry]) -> list[bool | None]:
        keys = layout.redis_keys(name, [entry.key for entry in entries])
        own = [
            (
                version,
                b"" if lease is None else b"L" + lease.token,
                b"" if record is None else _EXPIRY.pack(expires_at),
                record or b"",
            )
            for _, version, record, expires_at, lease in entries
        ]
        answers = await self._server().run(scripts.WRITE, keys, own=own)
        return [answer if type(answer) is bool else None for answer in answers]

    async def invalidate(self, name: str, keys: Sequence[bytes], notice: bytes) -> None:
        server, channel = self._server(), layout.channel(self._address.db, name)
        async with server.on_the_primary():
            await server.run(scripts.DELETE, layout.redis_keys(name, keys))
            await server.run(scripts.PUBLISH, [layout.NOTICE_KEY], (channel, notice))

    async def clear(self, name: str) -> AsyncGenerator[int, None]:
        server = self._server()
        async with contextlib.aclosing(server.find(layout.key_prefix(name) + b"*")) as pages:
            async for keys in pages:
                # Even an empty page needs a write, which shows if this node has been demoted.
                yield sum(await server.run(scripts.DELETE, keys or [layout.NOTICE_KEY]))

    async def notices(self) -> AsyncGenerator[bytes, None]:
        async with contextlib.aclosing(every_notice(self._server(), self._address.db)) as notices:
            async for notice in notices:
                yield notice

    def subscribe_to_notices(self, hear: Callable[[bytes], None]) -> Subscription:
        return Subscription(self._server(), self._address.db, hear)

    async def scan(self, name: str) -> AsyncGenerator[list[Entry], None]:
        server, pattern = self._server(), layout.key_prefix(name) + b"*"
        async with contextlib.aclosing(server.find(pattern, b"hash")) as pages:
            async for listed in pages:
                for keys in _pages(listed, await server.run(scripts.SIZES, listed)):
                    found = await server.run(scripts.RECORDS, keys)
                    yield [
                        Entry(layout.key_of(key), version, record, *_EXPIRY.unpack(expiry))
                        for key, records in zip(keys, found, strict=True)
                        for version, record, expiry in records
                    ]

    async def list_caches(self) -> list[CacheInfo]:
        server, entries, size = self._server(), Counter[str](), Counter[str]()
        async with contextlib.aclosing(server.find(layout.PREFIX + b"*:*", b"hash")) as pages:
            async for keys in pages:
                for key, sizes in zip(keys, await server.run(scripts.SIZES, keys), strict=True):
                    if sizes:
                        name = layout.name_of(key)
                        entries[name] += len(sizes)
                        size[name] += sum(sizes)
        return [CacheInfo(name, entries[name], size[name]) for name in sorted(entries)]

    async def aclose(self) -> None:
        """Close the pool. If cancelled, its connections go on closing by themselves."""
        server, self._opened = self._opened, None
        if server is not None:
            await server.aclose()

    def _server(self) -> Server | Cluster:
        if self._opened is None:
            try:
                asyncio.get_running_loop()
            except RuntimeError:
                raise StoreError(
                    "the Redis stores need asyncio; on Trio, use sqlite:// or memory://"
                ) from None
            address = self._address
            kind = Cluster if address.cluster else WatchedServer if address.service else Server
            self._opened = kind(address)
        return self._opened


def _pages(keys: list[bytes], sizes: list[list[int]]) -> Iterator[list[bytes]]:
    """The keys in runs of about `PAGE_BYTES`. There is always one, so that each step ends."""
    page: list[bytes] = []
    size = 0
    for key, of_records in zip(keys, sizes, strict=True):
        if size >= PAGE_BYTES:
            yield page
            page, size = [], 0
        page.append(key)
        size += sum(of_records)
    yield page
