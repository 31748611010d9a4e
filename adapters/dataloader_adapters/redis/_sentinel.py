"""The primary that Redis Sentinel names for a service."""

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncIterator, Sequence
from typing import Any, Final

from redis import exceptions
from redis.asyncio import Connection

from dataloader import StoreError
from dataloader_adapters.redis._address import Address, Endpoint
from dataloader_adapters.redis._server import Arguments, Server

ANSWER_SECONDS: Final = 0.5


class WatchedServer(Server):
    """The driver's own client asks the sentinels only as it connects, which is not enough.

    A primary that was replaced goes on answering, and taking writes, until it is told.
    """

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        assert address.service is not None
        self._service = address.service
        own = dataclasses.replace(address, db=0, options=address.sentinel_options)
        self._sentinels = [Server(own.at(endpoint)) for endpoint in address.endpoints]
        self._primary: Endpoint | None = None
        self._in_doubt = False

    @contextlib.asynccontextmanager
    async def on_the_primary(self, listener: Connection | None = None) -> AsyncIterator[None]:
        used = (listener.host, listener.port) if listener else await self._locate()
        yield
        if await self._locate() != used:
            raise StoreError(f"{self._service!r} has a new primary")

    async def aclose(self) -> None:
        await super().aclose()
        for sentinel in self._sentinels:
            await sentinel.aclose()

    async def _locate(self) -> Endpoint:
        primary = await self._ask_sentinels()
        if primary != self._primary:
            self._primary = primary
            await self.reconnect()
        return primary

    async def pipeline(self, commands: Sequence[Arguments]) -> list[Any]:
        if self._in_doubt:
            self._in_doubt = False
            await self._locate()
        try:
            return await super().pipeline(commands)
        except (exceptions.ConnectionError, asyncio.CancelledError):  # a caller's timeout, perhaps
            self._in_doubt = True
            raise

    async def _ask_sentinels(self) -> Endpoint:
        question, cause = (b"SENTINEL", b"GET-MASTER-ADDR-BY-NAME", self._service.encode()), ""
        for sentinel in list(self._sentinels):
            answer = None
            try:
                async with asyncio.timeout(ANSWER_SECONDS):
                    answer = await sentinel.call(*question)
                if answer:
                    return Endpoint(answer[0].decode(), int(answer[1]))
                cause = "it watches no service of that name"
            except (exceptions.RedisError, OSError) as error:
                cause = str(error) or f"no answer in {ANSWER_SECONDS:g} s"
            finally:
                if not answer:  # also if our caller has given up: the next call asks another first
                    self._sentinels.remove(sentinel)
                    self._sentinels.append(sentinel)
        raise StoreError(f"no sentinel names the primary of {self._service!r} (the last: {cause})")
