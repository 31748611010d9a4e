"""One server, or whichever is the primary at an address. Nothing here is timed."""

import asyncio
import contextlib
import itertools
import re
from collections.abc import AsyncGenerator, Sequence
from typing import Any, Final

import msgpack
from redis.asyncio import Connection, ConnectionPool, SSLConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import NoScriptError, ReadOnlyError, ResponseError

from dataloader import StoreError
from dataloader_adapters.redis._address import Address, Endpoint
from dataloader_adapters.redis._scripts import Script

SCAN_COUNT: Final = 500
# The driver's pools fail when they are full, so a semaphore is the limit instead.
_UNLIMITED: Final = 2**31
# From version 6 on, the driver takes the first word off and puts it in the error's class.
REDIRECTION: Final = re.compile(r"((?P<kind>MOVED|ASK) )?\d+ (?P<host>\S*):(?P<port>\d+)")

Arguments = Sequence[bytes]


class Server:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._turns = asyncio.Semaphore(address.max_connections)
        self._pool: ConnectionPool | None = None

    async def run(
        self,
        script: Script,
        keys: Sequence[bytes],
        shared: Arguments = (),
        own: Sequence[Arguments] = (),
    ) -> list[Any]:
        """The script's answer for each key. It is given the shared arguments, then each key's."""
        if not keys:
            return []
        words = [b"%d" % len(keys), *keys, *shared, *itertools.chain.from_iterable(own)]
        try:
            try:
                return unpack(await self.call(b"EVALSHA", script.sha, *words))
            except NoScriptError:
                return unpack(await self.call(b"EVAL", script.source, *words))
        except ResponseError as error:
            if REDIRECTION.fullmatch(str(error)) or "to the same slot" in str(error):
                raise StoreError("this server is part of a cluster: use redis+cluster://") from None
            raise

    async def call(self, *words: bytes) -> Any:
        [reply] = await self.pipeline([words])
        if isinstance(reply, ReadOnlyError):
            # The node was demoted, and did nothing. The address may lead to its successor.
            [reply] = await self.pipeline([words])
        if isinstance(reply, ResponseError):
            raise reply
        return reply

    async def pipeline(self, commands: Sequence[Arguments]) -> list[Any]:
        """Each command's reply, which is a `ResponseError` if the server refused it."""
        async with self._turns:
            pool = self._pool or await self._open_pool()
            connection = await pool.get_connection()  # type: ignore[no-untyped-call]
            try:
                # If any of these waits is cancelled, the driver closes the connection.
                await connection.send_packed_command(b"".join(map(pack_command, commands)))
                replies = [await _read_reply(connection) for _ in commands]
                if pool is self._pool and ReadOnlyError in map(type, replies):
                    await self.reconnect()
                return replies
            finally:
                if pool is self._pool:
                    await pool.release(connection)
                else:
                    await connection.disconnect(nowait=True)

    async def find(self, pattern: bytes, *kind: bytes) -> AsyncGenerator[list[bytes], None]:
        """The matching keys, a page for each round trip. A page may be empty."""
        options = b"MATCH", pattern, b"COUNT", b"%d" % SCAN_COUNT, *(kind and (b"TYPE", *kind))
        cursor, pool = None, None
        async with self.on_the_primary():
            while cursor != b"0":
                cursor, keys = await self.call(b"SCAN", cursor or b"0", *options)
                pool = pool or self._pool
                yield keys
                if self._pool is not pool:  # a cursor means nothing to another node
                    cursor, pool = None, None

    async def listener(self) -> Connection:
        """A connection outside the pool, not yet open, on which notices can be heard."""
        return listener_at(await self._locate(), self._address)

    def on_the_primary(
        self, listener: Connection | None = None
    ) -> contextlib.AbstractAsyncContextManager[None]:
        """Raises at its end if the pool's node, or the listener's, is no longer the primary.

        Here only the node can tell, which it does by answering READONLY.
        """
        return contextlib.nullcontext()

    async def reconnect(self) -> None:
        """Use no open connection again, as the node at its end may no longer be the primary."""
        pool, self._pool = self._pool, None
        if pool is not None:
            await pool.disconnect(inuse_connections=False)

    async def aclose(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            await pool.disconnect()

    async def _locate(self) -> Endpoint:
        return self._address.endpoints[0]

    async def _open_pool(self) -> ConnectionPool:
        (host, port), address = await self._locate(), self._address
        self._pool = self._pool or ConnectionPool(
            _connection_class(address),
            _UNLIMITED,
            host=host,
            port=port,
            db=address.db,
            **_settings(address),
        )
        return self._pool


async def _read_reply(connection: Connection) -> Any:
    try:
        return await connection.read_response()
    except ResponseError as error:
        return error


def pack_command(words: Arguments) -> bytes:
    """In one formatting, as the driver's packer takes any type and is several times slower."""
    fields: list[Any] = [None] * (2 * len(words))
    fields[0::2], fields[1::2] = map(len, words), words
    return (b"*%d\r\n" % len(words) + b"$%d\r\n%b\r\n" * len(words)) % tuple(fields)


def listener_at(endpoint: Endpoint, address: Address) -> Connection:
    # Only in RESP3 may a subscriber send other commands, such as the heartbeat.
    options: dict[str, Any] = _settings(address) | {"protocol": 3}
    return _connection_class(address)(host=endpoint.host, port=endpoint.port, **options)


def _settings(address: Address) -> dict[str, Any]:
    return address.options | {
        "retry": Retry(NoBackoff(), 0),
        "socket_timeout": None,
        "socket_connect_timeout": None,
        "protocol": 2,  # it spares a new connection a round trip
    }


def unpack(reply: bytes) -> list[Any]:
    answers: list[Any] = msgpack.unpackb(reply, raw=True)
    return answers


def _connection_class(address: Address) -> type[Connection]:
    return SSLConnection if address.tls else Connection
