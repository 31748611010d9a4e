"""Hearing notices, on a bare connection: the driver's `PubSub` would hide a gap by reconnecting."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable, Collection
from typing import Final

from redis.asyncio import Connection

from dataloader import StoreError
from dataloader_adapters.redis import _layout as layout
from dataloader_adapters.redis._cluster import Cluster
from dataloader_adapters.redis._server import Server, pack_command

HEARTBEAT_SECONDS: Final = 0.4
SILENT_SECONDS: Final = 2.0
CLOSING_SECONDS: Final = 0.25
MAX_UNREAD_NOTICES: Final = 10_000

# A write that changes nothing. Its answer comes after every earlier notice, and is an error from
# a node that has been demoted, has lost the slot, or is cut off from its cluster.
_HEARTBEAT: Final = (b"UNLINK", layout.NOTICE_KEY)


class Subscription:
    """The notices of the names that it is asked for. See `Subscription` in the store protocol."""

    interval = HEARTBEAT_SECONDS
    _verb = b"SUBSCRIBE"

    def __init__(self, server: Server | Cluster, db: int, hear: Callable[[bytes], None]) -> None:
        self._server, self._db, self._hear = server, db, hear
        self._channels: set[bytes] = set()
        self._connection: Connection | None = None
        self._reading: asyncio.Task[None] | None = None
        self._answered: asyncio.Future[None] | None = None
        self._in_doubt = False

    async def catch_up(self, names: Collection[str]) -> None:
        is_first = self._reading is None
        self._in_doubt = not is_first
        if self._connection is None:
            self._connection = await self._server.listener()
            await self._connection.connect()  # type: ignore[no-untyped-call]
            self._reading = asyncio.create_task(self._read(self._connection))
        assert self._reading is not None
        self._answered = asyncio.get_running_loop().create_future()
        async with self._server.on_the_primary(self._connection):
            if not self._reading.done():  # else the driver would connect again, hiding the gap
                await self._connection.send_packed_command(self._commands(names))
                either = self._answered, self._reading
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if self._reading.done():
                self._reading.result()
        self._in_doubt = False
        if is_first:  # the address has led to the primary now, but may not have for the pool
            await self._server.reconnect()

    async def aclose(self) -> None:
        if self._reading is not None:
            self._reading.cancel()
            self._reading.add_done_callback(lambda task: task.cancelled() or task.exception())
        with contextlib.suppress(TimeoutError):  # ending TLS waits for the other side
            async with asyncio.timeout(CLOSING_SECONDS):
                if self._connection is not None:
                    await self._connection.disconnect()
                # A demoted node answers reads without complaint, and with old values.
                if self._in_doubt:
                    await self._server.reconnect()

    def _channels_of(self, names: Collection[str]) -> set[bytes]:
        return {layout.channel(self._db, name) for name in names}

    def _commands(self, names: Collection[str]) -> bytes:
        channels = self._channels_of(names)
        changes = {self._verb: channels - self._channels, b"UNSUBSCRIBE": self._channels - channels}
        self._channels = channels
        commands = [(verb, *some) for verb, some in changes.items() if some]
        return b"".join(map(pack_command, [*commands, _HEARTBEAT]))

    async def _read(self, connection: Connection) -> None:
        while True:
            match await connection.read_response(push_request=True):
                case [b"message" | b"pmessage", *_, notice]:
                    self._hear(notice)
                case int() if self._answered is not None:
                    self._answered.set_result(None)


class _EveryName(Subscription):
    _verb = b"PSUBSCRIBE"

    def _channels_of(self, names: Collection[str]) -> set[bytes]:
        return {layout.channel_pattern(self._db)}


async def every_notice(server: Server | Cluster, db: int) -> AsyncGenerator[bytes, None]:
    """`Store.notices`, for those who wrap this store and do not say which names they use."""
    unread = asyncio.Queue[bytes](MAX_UNREAD_NOTICES)
    unread.put_nowait(b"")
    async with contextlib.aclosing(_EveryName(server, db, unread.put_nowait)) as subscription:
        while True:
            try:
                async with asyncio.timeout(SILENT_SECONDS):
                    await subscription.catch_up(())
            except TimeoutError:
                raise StoreError(f"the subscription was silent for {SILENT_SECONDS:g} s") from None
            while True:
                try:
                    async with asyncio.timeout(subscription.interval):
                        notice = await unread.get()
                except TimeoutError:
                    break
                yield notice
