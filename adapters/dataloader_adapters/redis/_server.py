"""One server and a cluster, behind the same few calls. Neither times nor retries anything."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from typing import Any, Final

import msgpack
from redis.asyncio import Connection, ConnectionPool, Redis, RedisCluster, SSLConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ClusterCrossSlotError, MovedError, NoScriptError

from dataloader import StoreError
from dataloader_adapters.redis._address import Address
from dataloader_adapters.redis._layout import NOTICE_KEY
from dataloader_adapters.redis._scripts import Script

SCAN_COUNT: Final = 500
REMAPPING_SECONDS: Final = 1.0
# The driver's pools fail when they are full, so a semaphore is the limit instead.
_UNLIMITED: Final = 2**31

Arguments = Sequence[bytes]


class Server:
    heartbeat: Arguments = (b"PING",)

    def __init__(self, address: Address) -> None:
        self._address = address
        self._turns = asyncio.Semaphore(address.max_connections)
        self._pool = ConnectionPool(
            _connection_class(address),
            _UNLIMITED,
            host=address.host,
            port=address.port,
            db=address.db,
            **_settings(address),
        )
        self._client: Any = Redis(connection_pool=self._pool)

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
        words = [b"%d" % len(keys), *keys, *shared, *(word for each in own for word in each)]
        async with self._turns:
            connection = await self._pool.get_connection()  # type: ignore[no-untyped-call]
            try:
                try:
                    reply = await _call(connection, [b"EVALSHA", script.sha, *words])
                except NoScriptError:
                    reply = await _call(connection, [b"EVAL", script.source, *words])
            except (MovedError, ClusterCrossSlotError):
                raise StoreError("this server is part of a cluster: use redis+cluster://") from None
            finally:
                await self._pool.release(connection)
        return _unpack(reply)

    async def find(self, pattern: bytes, kind: str | None) -> AsyncGenerator[list[bytes], None]:
        """The matching keys, a page for each round trip. A page may be empty."""
        cursor = None
        while cursor != 0:
            async with self._turns:
                cursor, keys = await self._client.scan(cursor or 0, pattern, SCAN_COUNT, kind)
            yield keys

    async def listener(self) -> Connection:
        """A connection outside the pool, not yet open, on which notices can be heard."""
        return _connection_class(self._address)(**self._pool.connection_kwargs)

    async def aclose(self) -> None:
        await self._pool.disconnect()


class Cluster:
    # It fails once the node has lost the slot, or contact with the others.
    heartbeat: Arguments = (b"EXISTS", NOTICE_KEY)

    def __init__(self, address: Address) -> None:
        self._address = address
        self._turns = asyncio.Semaphore(address.max_connections)
        self._client: Any = RedisCluster(
            address.host,
            address.port,
            ssl=address.tls,
            max_connections=_UNLIMITED,
            **_settings(address),
        )
        self._remapping: asyncio.Task[None] | None = None

    async def run(
        self,
        script: Script,
        keys: Sequence[bytes],
        shared: Arguments = (),
        own: Sequence[Arguments] = (),
    ) -> list[Any]:
        """As a server's, but with a call for each key, in one pipeline to each node."""
        calls = [(1, key, *shared, *(own[i] if own else ())) for i, key in enumerate(keys)]
        replies = await self._pipeline([("EVALSHA", script.sha, *call) for call in calls])
        unknown = [i for i, reply in enumerate(replies) if isinstance(reply, NoScriptError)]
        again = await self._pipeline([("EVAL", script.source, *calls[i]) for i in unknown])
        for i, reply in zip(unknown, again, strict=True):
            replies[i] = reply
        for reply in replies:
            if isinstance(reply, Exception):
                raise reply
        return [_unpack(reply)[0] for reply in replies]

    async def find(self, pattern: bytes, kind: str | None) -> AsyncGenerator[list[bytes], None]:
        await self._client.initialize()
        for node in self._client.get_primaries():
            cursor = None
            while cursor != 0:
                async with self._turn():
                    cursors, keys = await self._client.scan(
                        cursor or 0, pattern, SCAN_COUNT, kind, target_nodes=node
                    )
                cursor = cursors[node.name]
                yield keys

    async def listener(self) -> Connection:
        """To the node that notices are sent to, as those between nodes can be lost unseen."""
        async with self._turn():
            await self._client.execute_command("EXISTS", NOTICE_KEY)  # it follows a moved slot
        node = self._client.get_node_from_key(NOTICE_KEY)
        # Only in RESP3 may a subscriber send the heartbeat.
        settings: dict[str, Any] = _settings(self._address) | {"protocol": 3}
        return _connection_class(self._address)(host=node.host, port=node.port, **settings)

    async def aclose(self) -> None:
        if self._remapping is not None:
            self._remapping.cancel()
            await asyncio.wait([self._remapping])
        await self._client.aclose()

    @contextlib.asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        async with self._turns:
            try:
                yield
            except asyncio.CancelledError:
                # The driver looks for a node's successor after an error, but a silent node
                # raises none: its caller's timeout is the only sign.
                idle = self._remapping is None or self._remapping.done()
                if idle and self._client.get_default_node() is not None:
                    self._remapping = asyncio.create_task(self._remap())
                raise

    async def _remap(self) -> None:
        """Ask a node, chosen at random, who has each slot. The next timeout asks again."""
        with contextlib.suppress(Exception):
            async with asyncio.timeout(REMAPPING_SECONDS):
                await self._client.nodes_manager.initialize()

    async def _pipeline(self, commands: Sequence[Sequence[object]]) -> list[Any]:
        if not commands:
            return []
        async with self._turn():
            pipeline = self._client.pipeline()
            for command in commands:
                pipeline.execute_command(*command)
            return list(await pipeline.execute(raise_on_error=False))


async def _call(connection: Connection, words: Arguments) -> Any:
    """Packed here, as the driver's packer takes any type and is several times slower.

    If either wait is cancelled, the driver closes the connection.
    """
    packed = b"".join([b"$%d\r\n%b\r\n" % (len(word), word) for word in words])
    await connection.send_packed_command(b"*%d\r\n%b" % (len(words), packed))
    return await connection.read_response()


def _connection_class(address: Address) -> type[Connection]:
    return SSLConnection if address.tls else Connection


def _settings(address: Address) -> dict[str, Any]:
    return address.options | {
        "retry": Retry(NoBackoff(), 0),
        "socket_timeout": None,
        "socket_connect_timeout": None,
        # These two spare a new connection its greetings, each a round trip.
        "protocol": 2,
        "driver_info": None,
    }


def _unpack(reply: bytes) -> list[Any]:
    answers: list[Any] = msgpack.unpackb(reply, raw=True)
    return answers
