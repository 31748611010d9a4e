"""TensorBoard's routes, and what each of their answers means."""

import json
from collections.abc import Callable, Iterable
from http.client import responses as status_phrases
from typing import Any, TypeVar
from urllib.parse import urlencode

from dataloader import MultiplexUnsupported, NotFound

from ._errors import FormTooLarge, TensorBoardError, Unreachable
from ._series import (
    DEFAULT_SAMPLE_LIMIT,
    Point,
    Series,
    decode_points,
    decode_points_by_run,
    decode_sample_limit,
    decode_tags,
)
from ._transport import Reply, Transport

T = TypeVar("T")

_SCALARS = "/data/plugin/scalars"
# Jupyter's XSRF check, a TensorBoard older than 2.4, and two ways of being a GET-only proxy.
_POST_REFUSED = (403, 404, 405, 501)
_BUSY_OR_DOWN = (429, 502, 503, 504)


class Routes:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._address = transport.address

    async def tags(self) -> dict[str, list[str]]:
        return self._decode(await self._transport.send(f"{_SCALARS}/tags"), decode_tags)

    async def one_run(self, series: Series) -> list[Point]:
        run, tag = series
        query = _encode([("run", run), ("tag", tag)])
        reply = await self._transport.send(f"{_SCALARS}/scalars", query=query)
        # A wrong prefix is a 404 too, and must not pass for a missing series.
        if reply.status == 404 and reply.body.startswith(b"Not found: No scalar data"):
            raise NotFound(series)
        return self._decode(reply, decode_points)

    async def many_runs(self, tag: str, runs: Iterable[str]) -> dict[str, list[Point]]:
        """A run that has no such tag is left out."""
        form = _encode([("tag", tag), *(("runs", run) for run in runs)])
        reply = await self._transport.send(f"{_SCALARS}/scalars_multirun", form=form)
        if reply.status in _POST_REFUSED:
            raise MultiplexUnsupported(f"{self._address} refused a POST with {_status(reply)}")
        if reply.status == 413:
            raise FormTooLarge(f"{self._address} refused a POST with {_status(reply)}")
        return self._decode(reply, decode_points_by_run)

    async def sample_limit(self) -> int:
        """The most points the server keeps of a series: its default, unless it says otherwise."""
        try:
            reply = await self._transport.send("/data/environment")
            return self._decode(reply, decode_sample_limit)
        except TensorBoardError:
            return DEFAULT_SAMPLE_LIMIT

    def _decode(self, reply: Reply, decode: Callable[[Any], T]) -> T:
        # No message quotes the body: an error page may echo the request's token.
        if reply.status != 200:
            raise self._status_error(reply)
        if reply.body.lstrip().startswith(b"<"):
            raise TensorBoardError(
                f"{self._address} answered with a web page, not data: a login page"
                " (the token or cookie is missing or wrong), or not a TensorBoard"
            )
        try:
            return decode(json.loads(reply.body))
        except (TypeError, ValueError, AttributeError):
            raise TensorBoardError(f"the answer of {self._address} is not TensorBoard's") from None

    def _status_error(self, reply: Reply) -> TensorBoardError:
        answered = f"{self._address} answered {_status(reply)}"
        if reply.status in (401, 403):
            return TensorBoardError(f"{answered}: the token or cookie is missing or wrong")
        if reply.status == 404:
            return TensorBoardError(f"{answered}: no TensorBoard there; check the path prefix")
        if reply.status in _BUSY_OR_DOWN:
            return Unreachable(answered)
        return TensorBoardError(answered)


def _encode(fields: list[tuple[str, str]]) -> str:
    # A name that is not valid Unicode then misses alone, instead of failing its whole batch.
    return urlencode(fields, errors="surrogatepass")


def _status(reply: Reply) -> str:
    return f"{reply.status} {status_phrases.get(reply.status, '')}".rstrip()
