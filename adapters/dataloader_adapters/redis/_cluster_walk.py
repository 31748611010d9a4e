"""Finding every matching key in a cluster that may be growing, shrinking or failing over.

A map of the slots may be out of date, and lacks a node that is importing its first one.
So each walk asks the primaries themselves what they hold, before and after.
"""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Awaitable, Iterable
from dataclasses import dataclass, field
from typing import Final, NamedTuple, TypeVar

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot
from redis.exceptions import ClusterError

from dataloader import StoreError
from dataloader_adapters.redis._address import Address, Endpoint
from dataloader_adapters.redis._server import Arguments, Server

Result = TypeVar("Result")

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


class _Member(NamedTuple):
    """A line of CLUSTER NODES."""

    id: str
    address: str
    port: int
    hostname: str
    flags: set[str]
    slots: list[str]

    @classmethod
    def parse(cls, line: str) -> "_Member":
        node_id, location, flags, *rest = line.split()
        endpoint, _, extras = location.partition("@")  # address:port@bus-port[,hostname]
        address, _, port = endpoint.rpartition(":")
        hostname = [*extras.split(","), ""][1]
        return cls(node_id, address, int(port), hostname, set(flags.split(",")), rest[5:])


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
        if not (ranges := await self[guide].call(b"CLUSTER", b"SLOTS")):
            raise ClusterError(f"{guide.host}:{guide.port} has left its cluster, or has none yet")
        return [
            SlotRange(
                first,
                last,
                nodes[0][2].decode(),
                [Endpoint((host or b"").decode() or guide.host, port) for host, port, *_ in nodes],
            )
            for first, last, *nodes in ranges
        ]

    async def survey(self, guide: Endpoint) -> _Map:
        # A slot that changes hands between two nodes' answers may be in neither.
        for _ in range(MAX_PASSES):
            found = await self._ask_every_primary(guide)
            if len(found.migrating.union(*found.owned.values())) == REDIS_CLUSTER_HASH_SLOTS:
                return found
        raise StoreError("some of the cluster's slots are on no known primary")

    async def _ask_every_primary(self, guide: Endpoint) -> _Map:
        """All that any of them knows of, as news of one that joins takes a while to spread."""
        primaries = {each.primary_id: each.nodes[0] for each in await self.slots(guide)}
        found, asked = _Map(), set[Endpoint]()
        while due := list(set(primaries.values()) - asked):
            asked.update(due)
            for node, members in zip(due, await all_of(map(self._members, due)), strict=True):
                [own] = [each for each in members if "myself" in each.flags]
                for text in own.slots:
                    found.add(node, text)
                for each in members:
                    is_well = each.flags - {"nofailover"} == {"master"}
                    if is_well or f"->-{each.id}]" in "".join(own.slots):
                        name = each.hostname if own.hostname == node.host else ""
                        endpoint = Endpoint(name or each.address or node.host, each.port)
                        primaries.setdefault(each.id, endpoint)
        return found

    async def _members(self, node: Endpoint) -> list[_Member]:
        text = await self[node].call(b"CLUSTER", b"NODES")
        return [_Member.parse(line) for line in text.decode().splitlines()]


async def all_of(work: Iterable[Awaitable[Result]]) -> list[Result]:
    """As `gather`, but it leaves nothing running when one fails."""
    results = []
    for outcome in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
        results.append(outcome)
    return results
