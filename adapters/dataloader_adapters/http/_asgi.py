"""The route as an ASGI application."""

from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any, TypeAlias, TypeVar

from dataloader import DataLoader
from dataloader.codec import Codec

from ._endpoint import Endpoint, refuse
from ._requests import Refusal

Item = TypeVar("Item")

Message: TypeAlias = MutableMapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Message]]
Send: TypeAlias = Callable[[Message], Awaitable[None]]


def asgi_app(
    loader: DataLoader[Item, Any],
    *,
    authorize: Callable[[Message, Item], bool | Awaitable[bool]],
    parse_item: Callable[[Any], Item] | None = None,
    max_items: int = 64,
    max_body: int = 1_048_576,
    codec: Codec | None = None,
) -> Callable[[Message, Receive, Send], Awaitable[None]]:
    """An application that serves the loader at its root. The loader stays yours to close.

    Each item goes through `parse_item`, then `authorize(scope, item)`, then the loader.
    """
    endpoint = Endpoint(loader, authorize, parse_item, max_items, max_body, codec)

    async def app(scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        elif scope["type"] != "http":  # raising is how an application declines the lifespan
            raise ValueError(f"a served loader takes no {scope['type']} events")
        elif scope["path"].removeprefix(scope.get("root_path", "")) in ("", "/"):
            await endpoint.serve(_Exchange(scope, receive, send))
        else:
            refusal = Refusal(404, "the loader is served at this application's root")
            await refuse(_Exchange(scope, receive, send), refusal)

    return app


class _Exchange:
    def __init__(self, scope: Message, receive: Receive, send: Send) -> None:
        self.request = scope
        self.method: str = scope["method"]
        self.query: bytes = scope["query_string"]
        self._receive = receive
        self._send = send
        self._more_body = True

    def header(self, name: str) -> str:
        wanted = name.encode()
        values = (value for each, value in self.request["headers"] if each.lower() == wanted)
        return b", ".join(values).decode("latin-1")

    async def read(self) -> bytes:
        while self._more_body:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise ConnectionResetError("the client left")
            self._more_body = message.get("more_body", False)
            if part := message.get("body"):
                return bytes(part)
        return b""

    async def start(self, status: int, headers: dict[str, str]) -> None:
        pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
        await self._send({"type": "http.response.start", "status": status, "headers": pairs})

    async def write(self, data: bytes) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": True})

    async def finish(self) -> None:
        await self._send({"type": "http.response.body", "body": b""})

    async def client_left(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
