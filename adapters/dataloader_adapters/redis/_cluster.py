"""A cluster, behind the same few calls as one server. Nothing here is timed.

The driver's cluster client will not do. It never leaves a node that is silent, it cannot follow a
key to a node that has just joined, and in some releases a new map breaks the calls in progress.
"""

import asyncio
import contextlib
import random
from collections import defaultdict
from collections.abc import AsyncGenerator, Iterator, Sequence
from typing import Any, Final

from redis.asyncio import Connection
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot
from redis.exceptions import AskError, NoScriptError, RedisError, ResponseError

from dataloader import StoreError
from dataloader_adapters.redis._address import Address, Endpoint
from dataloader_adapters.redis._cluster_walk import Nodes, all_of, walk
from dataloader_adapters.redis._layout import NOTICE_KEY
from dataloader_adapters.redis._scripts import DELETE, Script
from dataloader_adapters.redis._server import REDIRECTION, Arguments, listener_at, unpack

MAX_REDIRECTIONS: Final = 8


class Cluster:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._nodes = Nodes(address)
        self._guides = set(address.endpoints)
        self._owners = address.endpoints[:1] * REDIS_CLUSTER_HASH_SLOTS
        self._in_doubt = True
        self._mapping = asyncio.Lock()

    async def run(
        self,
        script: Script,
        keys: Sequence[bytes],
        shared: Arguments = (),
        own: Sequence[Arguments] = (),
    ) -> list[Any]:
        """As a server's, but with a call for each key, in one pipeline to each node."""
        calls = [
            _Call(script, key, (*shared, *(own[i] if own else ()))) for i, key in enumerate(keys)
        ]
        with self._doubting_on_failure():
            await self._map_if_in_doubt()
            due = calls
            for _ in range(MAX_REDIRECTIONS):
                by_node: dict[Endpoint, list[_Call]] = defaultdict(list)
                for call in due:
                    by_node[call.importer or self._owners[call.slot]].append(call)
                await all_of(self._send(node, some) for node, some in by_node.items())
                if not (due := [call for call in due if call.reply is None]):
                    return [unpack(call.reply)[0] for call in calls]
            raise StoreError("the cluster's nodes do not agree on which has a slot")

    async def find(self, pattern: bytes, *kind: bytes) -> AsyncGenerator[list[bytes], None]:
        with self._doubting_on_failure():
            guide = await self._notice_node()
            async with contextlib.aclosing(walk(self._nodes, guide, pattern, kind)) as pages:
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
        self._in_doubt = True

    async def aclose(self) -> None:
        while self._nodes:
            await self._nodes.popitem()[1].aclose()

    async def _send(self, node: Endpoint, calls: list["_Call"]) -> None:
        commands = [command for call in calls for command in call.commands()]
        replies = iter(await self._nodes[node].pipeline(commands))
        for call in calls:
            if call.importer is not None:
                next(replies)  # to ASKING
            reply = next(replies)
            if not isinstance(reply, ResponseError):
                call.reply = reply
            elif isinstance(reply, NoScriptError):
                call.with_source = True
            elif found := REDIRECTION.fullmatch(str(reply)):
                target = Endpoint(found["host"] or node.host, int(found["port"]))
                if type(reply) is AskError or found["kind"] == "ASK":
                    call.importer = target
                else:
                    call.importer, self._owners[call.slot], self._in_doubt = None, target, True
            else:
                raise reply

    async def _notice_node(self) -> Endpoint:
        await self.run(DELETE, [NOTICE_KEY])  # it changes nothing, and follows a moved slot
        return self._owners[key_slot(NOTICE_KEY)]

    @contextlib.contextmanager
    def _doubting_on_failure(self) -> Iterator[None]:
        try:
            yield
        except (Exception, asyncio.CancelledError):  # only a caller's timeout shows silence
            self._in_doubt = True
            raise

    async def _map_if_in_doubt(self) -> None:
        async with self._mapping:
            if not self._in_doubt:
                return
            # In a random order, so that a silent node is not asked first every time.
            guides = random.sample(list(self._guides), len(self._guides))
            for guide in guides:
                try:
                    return await self._map(guide)
                except RedisError as error:
                    if "cluster support disabled" in str(error):
                        raise StoreError("Cluster mode is not enabled: use redis://") from None
                    if guide == guides[-1]:
                        raise

    async def _map(self, guide: Endpoint) -> None:
        ranges = await self._nodes.slots(guide)
        self._guides = {*self._address.endpoints, *(n for each in ranges for n in each.nodes)}
        for first, last, _, (primary, *_) in ranges:
            self._owners[first : last + 1] = [primary] * (last + 1 - first)
        self._in_doubt = False
        for gone in self._nodes.keys() - self._guides:
            await self._nodes[gone].reconnect()


class _Call:
    """A script on one key, on its way to the node that has the key."""

    __slots__ = ("_script", "_words", "importer", "reply", "slot", "with_source")

    def __init__(self, script: Script, key: bytes, arguments: Arguments) -> None:
        self._script, self._words = script, (b"1", key, *arguments)
        self.slot = key_slot(key)
        self.importer: Endpoint | None = None
        self.with_source = False
        self.reply: Any = None

    def commands(self) -> list[Arguments]:
        script = self._script
        verb = (b"EVAL", script.source) if self.with_source else (b"EVALSHA", script.sha)
        return [*([] if self.importer is None else [(b"ASKING",)]), (*verb, *self._words)]
