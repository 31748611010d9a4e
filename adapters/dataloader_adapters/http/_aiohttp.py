"""The route on aiohttp's server."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Final, TypeVar

from aiohttp import web

from dataloader import DataLoader
from dataloader.codec import Codec

from ._endpoint import Endpoint
from ._requests import Refusal

Item = TypeVar("Item")

_DEPARTURE_POLL: Final = 0.25


def aiohttp_routes(
    loader: DataLoader[Item, Any],
    path: str,
    *,
    authorize: Callable[[web.Request, Item], bool | Awaitable[bool]],
    parse_item: Callable[[Any], Item] | None = None,
    max_items: int = 64,
    max_body: int = 1_048_576,
    codec: Codec | None = None,
) -> list[web.RouteDef]:
    """Routes for `app.add_routes` that serve the loader at `path`. It stays yours to close.

    Each item goes through `parse_item`, then `authorize(request, item)`, then the loader.
    """
    endpoint = Endpoint(loader, authorize, parse_item, max_items, max_body, codec)

    async def serve_loader(request: web.Request) -> web.StreamResponse:
        exchange = _Exchange(request)
        await endpoint.serve(exchange)
        return exchange.response

    return [web.post(path, serve_loader), web.get(path, serve_loader, allow_head=False)]


class _Exchange:
    def __init__(self, request: web.Request) -> None:
        self.request = request
        self.method = request.method
        self.query = request.rel_url.raw_query_string.encode(errors="surrogateescape")
        self.response = web.StreamResponse()
        self._maybe_read_already = not request.can_read_body

    def header(self, name: str) -> str:
        return ", ".join(self.request.headers.getall(name, ()))

    async def read(self) -> bytes:
        try:
            if self._maybe_read_already:  # by a middleware, in which case aiohttp has kept it
                self._maybe_read_already = False
                return await self.request.read()
            return await self.request.content.readany()
        except web.RequestPayloadError:
            raise Refusal(400, "the body's chunks are broken") from None

    async def start(self, status: int, headers: dict[str, str]) -> None:
        self.response.set_status(status)
        self.response.headers.update(headers)
        await self.response.prepare(self.request)

    async def write(self, data: bytes) -> None:
        await self.response.write(data)

    async def finish(self) -> None:
        await self.response.write_eof()

    async def client_left(self) -> None:
        # aiohttp tells a handler nothing, unless the whole server has `handler_cancellation`.
        while self.request.transport is not None:
            await asyncio.sleep(_DEPARTURE_POLL)
