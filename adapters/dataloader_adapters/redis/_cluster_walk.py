"""Finding every matching key in a cluster that may be growing, shrinking or failing over.

A map of the slots may be out of date, and lacks a node that is importing its first one.
So each walk asks the primaries themselves what they hold, before and after.
"""

import contextlib
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from typing import Final, NamedTuple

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

    def add(self, node: Endpoint, text: str) -> None:
        """One of the words that end a node's own line in CLUSTER NODES."""
        slots = self.owned.setdefault(node, set())
        if text.startswith("["):  # [slot->-node] or [slot-<-node]
            self.migrating.add(int(text[1:].partition("-")[0]))
        else:
            first, _, last = text.partition("-")
            slots.update(range(int(first), int(last or first) + 1))

    def moved_since(self, earlier: "_Map") -> set[int]:
        nodes = self.owned.keys() | earlier.owned.keys()
        changes = (self.owned.get(node, set()) ^ earlier.owned.get(node, set()) for node in nodes)
        return set().union(*changes)


class SlotRange(NamedTuple):
    first: int
    last: int
    primary_id: str
    nodes: list[Endpoint]
    """The primary, then its replicas."""


async def walk(
    nodes: "Nodes", guide: Endpoint, pattern: bytes, kind: Arguments
) -> AsyncGenerator[list[bytes], None]:
    """A key can slip from a node not yet visited to one that was, so its slot is walked again."""
    before = await nodes.survey(guide)
    doubtful: set[int] | None = None
    for _ in range(MAX_PASSES):
        for endpoint in before.owned:
            async with contextlib.aclosing(nodes[endpoint].find(pattern, *kind)) as pages:
                async for keys in pages:
                    yield [key for key in keys if doubtful is None or key_slot(key) in doubtful]
        after = await nodes.survey(guide)
        disturbed = after.moved_since(before) | (before.migrating ^ after.migrating)
        # A key moves once in a migration, so two passes within one have seen it.
        doubtful = disturbed | after.migrating if doubtful is None else doubtful & disturbed
        if not doubtful:
            return
        before = after
    raise StoreError("the cluster's slots kept moving while its keys were being listed")


class Nodes(dict[Endpoint, Server]):
    """The connections to each node, and what the nodes say of the cluster's shape."""

    def __init__(self, address: Address) -> None:
        self._address = address

    def __missing__(self, endpoint: Endpoint) -> Server:
        self[endpoint] = Server(self._address.at(endpoint))
        return self[endpoint]

    async def slots(self, guide: Endpoint) -> list[SlotRange]:
        """By the names that the nodes want to be reached at, as their certificates have them."""
        return [
            SlotRange(
                first,
                last,
                nodes[0][2].decode(),
                [Endpoint((host or b"").decode() or guide.host, port) for host, port, *_ in nodes],
            )
            for first, last, *nodes in await self[guide].call(b"CLUSTER", b"SLOTS")
        ]

    async def survey(self, guide: Endpoint) -> _Map:
        # A slot that changes hands between two nodes' answers may be in neither.
        for _ in range(MAX_PASSES):
            found = _Map()
            for endpoint in await self._primaries(guide):
                [own] = [line for line in await self._lines(endpoint) if "myself" in line[2]]
                for text in own[8:]:
                    found.add(endpoint, text)
            if len(found.migrating.union(*found.owned.values())) == REDIS_CLUSTER_HASH_SLOTS:
                return found
        raise StoreError("some of the cluster's slots are on no known primary")

    async def _primaries(self, guide: Endpoint) -> list[Endpoint]:
        with_slots = {each.primary_id: each.nodes[0] for each in await self.slots(guide)}
        primaries = []
        for node_id, address, flags, *_ in await self._lines(guide):
            if node_id in with_slots:
                primaries.append(with_slots[node_id])
            elif set(flags.split(",")) - {"myself", "nofailover"} == {"master"}:
                location, _, names = address.partition("@")
                host, _, port = location.rpartition(":")
                hostname = [*names.split(","), ""][1]
                primaries.append(Endpoint(hostname or host or guide.host, int(port)))
        return primaries

    async def _lines(self, endpoint: Endpoint) -> list[list[str]]:
        text = await self[endpoint].call(b"CLUSTER", b"NODES")
        return [line.split() for line in text.decode().splitlines()]
