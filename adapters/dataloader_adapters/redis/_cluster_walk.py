"""Finding every matching key in a cluster that may be growing, shrinking or failing over.

The driver's map has the nodes that it last heard of, and none that is importing its first slot.
So each walk asks the primaries themselves what they hold, before and after.
"""

import contextlib
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import Final

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from dataloader import StoreError
from dataloader_adapters.redis._address import Address, Endpoint
from dataloader_adapters.redis._server import Arguments, Server

MAX_PASSES: Final = 5


@dataclass
class _Map:
    """By slot, for each primary that has a slot or is importing one."""

    owned: dict[Endpoint, set[int]] = field(default_factory=dict)
    migrating: set[int] = field(default_factory=set)

    def moved_since(self, earlier: "_Map") -> set[int]:
        nodes = self.owned.keys() | earlier.owned.keys()
        changes = (self.owned.get(node, set()) ^ earlier.owned.get(node, set()) for node in nodes)
        return set().union(*changes)


async def walk(
    address: Address, pattern: bytes, kind: Arguments, remap: Callable[[], Awaitable[None]]
) -> AsyncGenerator[list[bytes], None]:
    """A key can slip from a node not yet visited to one that was, so its slot is walked again.

    `remap` is awaited before each pass, so that the caller can reach the keys that it is given.
    """
    nodes = _Nodes(address)
    try:
        before, doubtful = await nodes.survey(), None
        for _ in range(MAX_PASSES):
            await remap()
            for endpoint in before.owned:
                async with contextlib.aclosing(nodes[endpoint].find(pattern, *kind)) as pages:
                    async for keys in pages:
                        if keys and not before.owned[endpoint]:  # the driver could not reach them
                            raise StoreError("a new node is importing its first slot: try again")
                        yield [k for k in keys if doubtful is None or key_slot(k) in doubtful]
            after = await nodes.survey()
            disturbed = after.moved_since(before) | (before.migrating ^ after.migrating)
            if doubtful is None:
                doubtful = disturbed | after.migrating
            else:  # a key moves once in a migration, so two passes within one have seen it
                doubtful &= disturbed
            if not doubtful:
                return
            before = after
        raise StoreError("the cluster's slots kept moving while its keys were being listed")
    finally:
        for node in nodes.values():
            await node.aclose()


class _Nodes(dict[Endpoint, Server]):
    def __init__(self, address: Address) -> None:
        self._address = address

    def __missing__(self, endpoint: Endpoint) -> Server:
        self[endpoint] = Server(self._address.at(endpoint))
        return self[endpoint]

    async def survey(self) -> _Map:
        found = _Map()
        for endpoint in await self._primaries():
            lines = await self._lines(endpoint)
            [ranges] = [line[8:] for line in lines if "myself" in line[2]]
            for text in ranges:
                slots = found.owned.setdefault(endpoint, set())
                if text.startswith("["):  # [slot->-node] or [slot-<-node]
                    found.migrating.add(int(text[1:].partition("-")[0]))
                else:
                    first, _, last = text.partition("-")
                    slots.update(range(int(first), int(last or first) + 1))
        if len(found.migrating.union(*found.owned.values())) < REDIS_CLUSTER_HASH_SLOTS:
            raise StoreError("some of the cluster's slots are on no primary that answers")
        return found

    async def _primaries(self) -> list[Endpoint]:
        guide = self._address.endpoints[0]
        # These are the names by which the cluster wants to be reached, as a certificate has them.
        preferred = {
            node_id.decode(): Endpoint((host or b"").decode() or guide.host, port)
            for _, _, (host, port, node_id, *_), *_ in await self[guide].call(b"CLUSTER", b"SLOTS")
        }
        primaries = []
        for node_id, address, flags, *_ in await self._lines(guide):
            if node_id in preferred:
                primaries.append(preferred[node_id])
            elif set(flags.split(",")) - {"myself"} == {"master"}:  # it has no slot, so far
                location, _, names = address.partition("@")
                host, _, port = location.rpartition(":")
                hostname = [*names.split(","), ""][1]
                primaries.append(Endpoint(hostname or host or guide.host, int(port)))
        return primaries

    async def _lines(self, endpoint: Endpoint) -> list[list[str]]:
        text = await self[endpoint].call(b"CLUSTER", b"NODES")
        return [line.split() for line in text.decode().splitlines()]
