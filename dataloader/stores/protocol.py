"""What a store must do. To it, keys, versions, records and notices are just bytes."""

from collections.abc import AsyncGenerator, Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable


class Lease(NamedTuple):
    """The right to write one entry. Its token is never issued for that entry again.

    A store with no room gives an empty token: the item is fetched, and not written.
    """

    token: bytes


class Entry(NamedTuple):
    key: bytes
    version: bytes
    record: bytes | None
    """`None` in a write that only gives up its lease."""
    expires_at: float
    """Seconds since the epoch, or infinity."""
    lease: Lease | None = None
    """`None` in what `scan` yields, and in a write that needs no lease, as a copy's."""


@dataclass(frozen=True, slots=True)
class CacheInfo:
    """One loader's data in a store."""

    name: str
    entries: int
    bytes: int
    """The size of its records."""


@runtime_checkable
class Store(Protocol):
    """Holds a record and a lease for each (name, key, version).

    Each operation is atomic for each key, raises if it fails, and may be cancelled at any point.
    Building a store does no I/O. One object is used on one event loop.
    """

    async def read(
        self,
        name: str,
        version: bytes,
        keys: Sequence[bytes],
        lease_seconds: float,
        *,
        force: bool = False,
    ) -> Sequence[bytes | Lease | None]:
        """For each key: its unexpired record, else `None` if its lease is busy, else a lease.

        A lease is busy for `lease_seconds` from when it was last handed out. After that the next
        reader is handed the same one, and the first to write wins, so a source that is slower
        than that still gets its values stored. An unused lease may be dropped ten minutes later.

        With `force`, every key gets a new lease, which voids the old. Its record stays, and its
        records and leases in other versions go, as a refresh outdates them too.
        """

    async def write(self, name: str, entries: Sequence[Entry]) -> Sequence[bool | None]:
        """Store each entry whose lease is valid, or that names none, and end the key's lease.

        Says for each whether it was accepted. One with no record leaves the stored one alone.
        A store with no room may end a valid lease, delete the old record and say `None`.
        """

    async def invalidate(self, name: str, keys: Sequence[bytes], notice: bytes) -> None:
        """Delete these keys' records and leases in every version, then send the notice.

        With no keys, it only sends the notice.
        """

    def clear(self, name: str) -> AsyncGenerator[int, None]:
        """Delete every record and lease that the name has now.

        It works in short steps, and yields after each how many keys it deleted.
        """

    def notices(self) -> AsyncGenerator[bytes, None]:
        """Yield `b""` once listening, then every notice sent under any name, by any process.

        If one may have been missed, it raises, or yields `b""` again. It must notice a dead
        connection by itself.
        """

    def scan(self, name: str) -> AsyncGenerator[Sequence[Entry], None]:
        """The name's unexpired records in all versions, a page at a time. It creates nothing."""

    async def list_caches(self) -> Sequence[CacheInfo]:
        """Each name that has an unexpired record. It reads no record and creates nothing."""

    async def aclose(self) -> None:
        """Close its connections."""


class Subscription(Protocol):
    """Notices, with proof that none is late. After an error or a cancellation it is only closed."""

    @property
    def interval(self) -> float:
        """The seconds from one `catch_up` to the next, half a second at most."""

    async def catch_up(self, names: Collection[str]) -> None:
        """Listen to these names from now on, and return once every earlier notice has been heard.

        If one may have been missed, it raises, or has `b""` heard.
        """

    async def aclose(self) -> None:
        """Nothing is heard after this."""


class Subscribable(Protocol):
    """A store that loaders use through `subscribe_to_notices` in place of `notices`.

    Its own class has to define the method: a subclass or a wrapper that changes names or notices
    knows nothing of one that it inherits.
    """

    def subscribe_to_notices(self, hear: Callable[[bytes], None]) -> Subscription:
        """It does no I/O. `hear` is called on the loop, with each notice."""
