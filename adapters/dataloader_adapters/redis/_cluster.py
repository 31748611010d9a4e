"""A cluster, behind the same few calls as one server. Nothing here is timed."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from typing import Any, Final

from redis.asyncio import Connection, RedisCluster
from redis.exceptions import NoScriptError

from dataloader_adapters.redis._address import Address, Endpoint
from dataloader_adapters.redis._cluster_walk import walk
from dataloader_adapters.redis._layout import NOTICE_KEY
from dataloader_adapters.redis._scripts import Script
from dataloader_adapters.redis._server import UNLIMITED, Arguments, listener_at, settings, unpack

REMAPPING_SECONDS: Final = 1.0


class Cluster:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._turns = asyncio.Semaphore(address.max_connections)
        self._client: Any = RedisCluster(
            *address.endpoints[0], ssl=address.tls, max_connections=UNLIMITED, **settings(address)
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
                self._remap_soon()  # the driver cannot follow a key to a node that it does not know
                raise reply
        return [unpack(reply)[0] for reply in replies]

    async def find(self, pattern: bytes, *kind: bytes) -> AsyncGenerator[list[bytes], None]:
        address = self._address.at(await self._notice_node())
        async with contextlib.aclosing(walk(address, pattern, kind, self._remap)) as pages:
            async for keys in pages:
                yield keys

    async def listener(self) -> Connection:
        """To the node that notices are sent to, as those between nodes can be lost unseen."""
        return listener_at(await self._notice_node(), self._address)

    def on_the_primary(
        self, listener: Connection | None = None
    ) -> contextlib.AbstractAsyncContextManager[None]:
        """A node that has lost a slot says so itself."""
        return contextlib.nullcontext()

    async def reconnect(self) -> None:
        """The driver follows a slot by itself."""

    async def aclose(self) -> None:
        if self._remapping is not None:
            self._remapping.cancel()
            await asyncio.wait([self._remapping])
        await self._client.aclose()

    async def _notice_node(self) -> Endpoint:
        async with self._turn():
            await self._client.execute_command("EXISTS", NOTICE_KEY)  # it follows a moved slot
        node = self._client.get_node_from_key(NOTICE_KEY)
        return Endpoint(node.host, node.port)

    @contextlib.asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        async with self._turns:
            try:
                yield
            except asyncio.CancelledError:
                # The driver looks for a node's successor after an error, but a silent node
                # raises none: its caller's timeout is the only sign.
                self._remap_soon()
                raise

    def _remap_soon(self) -> None:
        idle = self._remapping is None or self._remapping.done()
        if idle and self._client.get_default_node() is not None:
            self._remapping = asyncio.create_task(self._remap())

    async def _remap(self) -> None:
        """Ask a node, chosen at random, who has each slot. The next failure asks again."""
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
