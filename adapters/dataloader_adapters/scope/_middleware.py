"""A scope for each request, on ASGI and on aiohttp."""

from collections.abc import Awaitable, Callable, MutableMapping
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

from dataloader_adapters.scope._factories import Factory, check_factory, enter

if TYPE_CHECKING:
    from aiohttp.typedefs import Handler, Middleware
    from aiohttp.web import Request, StreamResponse


class ASGIMiddleware:
    """Runs each HTTP request, to the end of its response, inside `factory(scope)`.

    WebSockets pass through: a cache that lasted as long as a connection would go stale.
    """

    def __init__(
        self,
        app: Callable[[Any, Any, Any], Awaitable[None]],
        factory: Factory[Any],
    ) -> None:
        check_factory(factory)
        self._app = app
        self._factory = factory

    async def __call__(self, scope: MutableMapping[str, Any], receive: Any, send: Any) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        async with AsyncExitStack() as stack:
            await enter(stack, self._factory(scope))
            await self._app(scope, receive, send)


def aiohttp_middleware(factory: "Factory[Request]") -> "Middleware":
    """A middleware that runs each handler inside `factory(request)`."""
    from aiohttp import web  # here, so that an ASGI application does not pay for the import

    check_factory(factory)

    @web.middleware
    async def in_scope(request: "Request", handler: "Handler") -> "StreamResponse":
        async with AsyncExitStack() as stack:
            await enter(stack, factory(request))
            return await handler(request)

    return in_scope
