"""TensorBoard's routes, and what each of their answers means."""

import gc
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import urlencode

from dataloader import NotFound

from .._client.failures import WRONG_CREDENTIALS
from ._errors import Busy, Silent, TensorBoardError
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
        if reply.response.status == 404 and reply.body.startswith(b"Not found: No scalar data"):
            raise NotFound(series)
        return self._decode(reply, decode_points)

    async def many_runs(self, tag: str, runs: Iterable[str]) -> dict[str, list[Point]]:
        """A run that has no such tag is left out."""
        form = _encode([("tag", tag), *(("runs", run) for run in runs)])
        reply = await self._transport.send(f"{_SCALARS}/scalars_multirun", form=form)
        return self._decode(reply, decode_points_by_run)

    async def sample_limit(self) -> int:
        """The most points the server keeps of a series: its default, unless it says otherwise."""
        try:
            reply = await self._transport.send("/data/environment")
            return self._decode(reply, decode_sample_limit)
        except (Busy, Silent):
            raise  # it may well have another limit
        except TensorBoardError:
            return DEFAULT_SAMPLE_LIMIT

    def _decode(self, reply: Reply, decode: Callable[[Any], T]) -> T:
        # No message quotes the body: an error page may echo the request's token.
        if reply.response.status != 200:
            is_astray = (reply.response.method, reply.response.status) == ("GET", 404)
            cause = "no TensorBoard there; check the path prefix" if is_astray else ""
            raise self._transport.failures.of_status(reply.response, cause)
        if reply.body.lstrip().startswith(b"<"):
            raise TensorBoardError(
                f"{self._address} answered with a web page, not data: a login page"
                f" ({WRONG_CREDENTIALS}), or not a TensorBoard"
            )
        try:
            with _collector_paused():
                return decode(json.loads(reply.body))
        except (TypeError, ValueError, AttributeError):
            raise TensorBoardError(f"the answer of {self._address} is not TensorBoard's") from None


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Decoding makes two containers a point and no cycle, so searching them for one is wasted."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _encode(fields: list[tuple[str, str]]) -> str:
    # A name that is not valid Unicode then misses alone, instead of failing its whole batch.
    return urlencode(fields, errors="surrogatepass")
