"""The route itself, for any server that can stand behind an `Exchange`."""

import asyncio
import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any, Final, Protocol

import msgpack

from dataloader import DataLoader
from dataloader.codec import Codec

from . import _wire
from ._answers import Answers
from ._records import Record, as_json_line, as_msgpack
from ._requests import Refusal, item_of_query, items_of_json, items_of_msgpack

# Small records share a write. No more is encoded until the reader has made room for it.
_WRITE_SIZE: Final = 64 * 1024

_HEADERS: Final = {
    "cache-control": "no-store",  # the answer depends on who asks
    "x-content-type-options": "nosniff",
    "x-accel-buffering": "no",  # or nginx holds the records back
}


class Exchange(Protocol):
    """One request and its response. A method raises `ConnectionError` if the client has left."""

    method: str
    query: bytes
    request: Any
    """What `authorize` gets."""

    def header(self, name: str) -> str: ...

    async def read(self) -> bytes:
        """The next part of the body; empty at its end."""

    async def start(self, status: int, headers: dict[str, str]) -> None: ...

    async def write(self, data: bytes) -> None:
        """Waits while the client is behind."""

    async def finish(self) -> None: ...

    async def client_left(self) -> None:
        """Returns when it has."""


@dataclass(frozen=True)
class Endpoint:
    loader: DataLoader[Any, Any]
    authorize: Callable[[Any, Any], Any]
    parse_item: Callable[[Any], Any] | None
    max_items: int
    max_body: int
    codec: Codec | None

    def __post_init__(self) -> None:
        if not isinstance(self.loader, DataLoader):
            raise TypeError(f"loader must be a DataLoader, not {type(self.loader).__qualname__}")
        if not callable(self.authorize):
            raise TypeError("authorize must be a function of (request, item) that returns a bool")
        parse_item = self.parse_item
        if parse_item is not None and (
            not callable(parse_item) or inspect.iscoroutinefunction(parse_item)
        ):
            raise TypeError("parse_item must be a plain function of one item, not async")
        for name, limit in (("max_items", self.max_items), ("max_body", self.max_body)):
            if type(limit) is not int:
                raise TypeError(f"{name} must be an int, not {limit!r}")
            if limit < 1:
                raise ValueError(f"{name} must be at least 1, not {limit}")
        _wire.check_codec(self.codec)

    async def serve(self, exchange: Exchange) -> None:
        with suppress(ConnectionError):
            try:
                keys, packed = await self._read_items(exchange)
            except Refusal as refusal:
                await refuse(exchange, refusal)
                return
            await self._answer_while_wanted(exchange, keys, _response_type(exchange, packed))
            await exchange.finish()

    async def _read_items(self, exchange: Exchange) -> tuple[list[Any], bool]:
        if exchange.method not in ("GET", "POST"):
            raise Refusal(405, "this route only reads: POST several items, or GET one")
        content_type = exchange.header("content-type")
        for header in (content_type, exchange.header("accept")):
            versions = _wire.versions_in(header)
            if versions and _wire.VERSION not in versions:
                raise Refusal(400, f"this server speaks only version {_wire.VERSION} of the format")
        if exchange.method == "GET":
            key, packed = item_of_query(exchange.query)
            return [key], packed
        packed = _wire.names_msgpack(content_type)
        # Any other type is JSON: `curl -d` calls it a form, and `fetch` calls it plain text.
        decode = items_of_msgpack if packed else items_of_json
        return decode(await self._read_body(exchange), self.max_items), packed

    async def _read_body(self, exchange: Exchange) -> bytes:
        if exchange.header("content-encoding").lower() not in ("", "identity"):
            raise Refusal(415, "the body must not be compressed: send it with no Content-Encoding")
        too_large = f"the body is too large: the most is {self.max_body} bytes"
        declared = exchange.header("content-length")
        if declared.isdecimal() and float(declared) > self.max_body:
            raise Refusal(413, too_large)
        body = bytearray()
        while part := await exchange.read():
            if len(body) + len(part) > self.max_body:
                raise Refusal(413, too_large)
            body += part
        return bytes(body)

    async def _answer_while_wanted(self, exchange: Exchange, keys: list[Any], kind: str) -> None:
        async def expire_when_left(wanted: asyncio.Timeout) -> None:
            await exchange.client_left()
            wanted.reschedule(0)

        try:
            async with asyncio.timeout(None) as wanted:
                watcher = asyncio.create_task(expire_when_left(wanted))
                try:
                    await self._answer(exchange, keys, kind)
                finally:
                    watcher.cancel()
        except TimeoutError:
            raise ConnectionResetError("the client left") from None

    async def _answer(self, exchange: Exchange, keys: list[Any], kind: str) -> None:
        encode = partial(as_msgpack, msgpack.Packer()) if kind == _wire.MSGPACK else as_json_line
        answers = Answers(self.loader)
        try:
            await answers.start(keys, self.parse_item, partial(self.authorize, exchange.request))
            await exchange.start(200, _HEADERS | {"content-type": _wire.versioned(kind)})
            while records := await answers.settled():
                unsent = bytearray()
                # By index, so that their order does not set the denied items apart.
                for record in sorted(records, key=itemgetter("index")):
                    unsent += self._encode(encode, record, answers)
                    if len(unsent) >= _WRITE_SIZE:
                        await exchange.write(bytes(unsent))
                        unsent.clear()
                if unsent:
                    await exchange.write(bytes(unsent))
        finally:
            answers.abandon()

    def _encode(
        self, encode: Callable[[Record, Codec | None], bytes], record: Record, answers: Answers
    ) -> bytes:
        try:
            return encode(record, self.codec)
        except Exception as error:
            answers.log("a value cannot be encoded: give both ends a codec= that takes it", error)
            return encode({"index": record["index"], "error": _wire.Failure.UNENCODABLE}, None)


async def refuse(exchange: Exchange, refusal: Refusal) -> None:
    body = json.dumps({"error": str(refusal)}).encode() + b"\n"
    headers = {"content-type": _wire.versioned(_wire.JSON), "content-length": str(len(body))}
    if refusal.status == 405:
        headers["allow"] = "GET, POST"
    await exchange.start(refusal.status, _HEADERS | headers)
    if exchange.method != "HEAD":
        await exchange.write(body)
    await exchange.finish()


def _response_type(exchange: Exchange, asked_in_msgpack: bool) -> str:
    accept = exchange.header("accept").lower()
    if _wire.NDJSON in accept:
        return _wire.NDJSON
    if asked_in_msgpack or _wire.names_msgpack(accept):
        return _wire.MSGPACK
    # One line is JSON as well, which a browser shows where it would download NDJSON.
    return _wire.JSON if exchange.method == "GET" else _wire.NDJSON
