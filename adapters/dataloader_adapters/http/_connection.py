"""The client's side of one exchange: the request goes out, and records or an error come back."""

import json
from base64 import urlsafe_b64encode
from collections.abc import Callable, Mapping
from contextlib import suppress
from io import BytesIO
from typing import Any, Final

import aiohttp
import msgpack
from yarl import URL

from dataloader import DataLoaderError

from .._client.failures import Failures
from .._client.retry_after import AskedToWait
from .._client.session import SessionSource
from . import _wire
from ._records import Record

_LONGEST_REFUSAL: Final = 1_000


class Unavailable(DataLoaderError, ConnectionError):
    """As an `OSError`, it is what `Retry` tries again by default."""


class Busy(AskedToWait, Unavailable):
    """The server answered 429 or 503, and said how long to wait."""


class TooLarge(DataLoaderError):
    """The server, or a proxy before it, answered 413."""


class Connection:
    def __init__(
        self, url: str, session: aiohttp.ClientSession | None, headers: Mapping[str, str]
    ) -> None:
        self._url = _parse_url(url)
        # The user, the password and the query may be secrets.
        self.label = str(self._url.origin().with_path(self._url.raw_path, encoded=True))
        self._headers = {name.lower(): value for name, value in headers.items()}
        self._headers["accept"] = self._headers["content-type"] = _wire.versioned(_wire.MSGPACK)
        self._session = SessionSource(session, connect=30, silence=300)
        self._failures = Failures(
            self.label,
            post_refusals=(405, 501),
            failed=DataLoaderError,
            unavailable=Unavailable,
            busy=Busy,
            silent=Unavailable,
            insecure=Unavailable,
            too_large=TooLarge,
        )

    async def post(self, keys: list[bytes], deliver: Callable[[Record], None]) -> None:
        """Deliver one record for each key as it arrives, or raise."""
        body = msgpack.Packer().pack_array_header(len(keys)) + b"".join(keys)
        await self._exchange("POST", {}, body, len(keys), deliver)

    async def get(self, key: bytes) -> Record:
        records: list[Record] = []
        query = {_wire.PACKED_ITEM: urlsafe_b64encode(key).decode().rstrip("=")}
        await self._exchange("GET", query, None, 1, records.append)
        return records[0]

    async def close(self) -> None:
        await self._session.close()

    async def _exchange(
        self,
        method: str,
        query: dict[str, str],
        body: bytes | None,
        count: int,
        deliver: Callable[[Record], None],
    ) -> None:
        with self._failures.of_network():
            async with await self._request(method, query, body) as response:
                if response.status != 200:
                    raise self._failures.of_status(response, await _cause_of(response))
                await self._read_records(response, count, deliver)

    async def _request(
        self, method: str, query: dict[str, str], body: bytes | None
    ) -> aiohttp.ClientResponse:
        url = self._url
        response = await self._session.get().request(
            method,
            url,
            params=query,
            data=body and BytesIO(body),  # aiohttp warns of a large body that is plain bytes
            headers=self._headers,
            # aiohttp would turn a POST into a GET, and take custom headers to any host.
            allow_redirects=False,
            raise_for_status=False,
        )
        location = response.headers.get("location", "").partition("?")[0]
        adds_slash = not url.raw_path.endswith("/") and location.endswith(url.raw_path + "/")
        if response.status not in (301, 302, 307, 308) or not adds_slash:
            return response
        # An application mounted at /users answers at /users/.
        response.release()
        self._url = url.with_path(url.raw_path + "/", encoded=True).with_query(url.query)
        return await self._request(method, query, body)

    async def _read_records(
        self, response: aiohttp.ClientResponse, count: int, deliver: Callable[[Record], None]
    ) -> None:
        content_type = response.headers.get("content-type", "")
        versions = _wire.versions_in(content_type)
        if not _wire.names_msgpack(content_type) or versions not in ([], [_wire.VERSION]):
            raise DataLoaderError(
                f"{self.label} answered with {content_type[:80]!r}, not "
                f"{_wire.versioned(_wire.MSGPACK)!r}: check the URL and the credentials"
            )
        unanswered = set(range(count))
        # A record is a flat map, and its value may be as large as msgpack allows.
        unpacker = msgpack.Unpacker(max_buffer_size=0, max_array_len=0, max_map_len=16)
        async for part in response.content.iter_any():
            try:
                unpacker.feed(part)
                for record in unpacker:
                    _check_off(record, unanswered)
                    deliver(record)
            except (ValueError, msgpack.UnpackException) as error:
                raise DataLoaderError(f"{self.label} sent a broken record") from error
        if unanswered:
            raise self._failures.broke_off()


async def _cause_of(refusal: aiohttp.ClientResponse) -> str:
    if 300 <= refusal.status < 400:
        return "redirects are not followed, so check the URL and the credentials"
    if refusal.headers.get("content-type") == _wire.versioned(_wire.JSON):
        with suppress(ValueError, LookupError, TypeError):  # the status alone will do
            return repr(json.loads(await refusal.content.read(_LONGEST_REFUSAL))["error"])
    return ""


def _check_off(record: Any, unanswered: set[int]) -> None:
    index = record.get("index") if type(record) is dict else None
    if type(index) is not int or index not in unanswered:
        raise ValueError("it has no index, or one that is not awaited")
    if not (type(record.get("value")) is bytes or record.get("missing") or "error" in record):
        raise ValueError("it has no result")
    unanswered.remove(index)


def _parse_url(text: str) -> URL:
    """Raises `ValueError` without repeating the text, which may hold a token."""
    try:
        url = URL(str(text).strip())
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError("url must be a whole HTTP URL, such as http://localhost:8000/users")
    return url
