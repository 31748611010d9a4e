"""The client: a loader of series, put on top of the routes."""

from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from typing import Self, Unpack

from aiohttp import ClientSession

from dataloader import DataLoader, Emit, LoaderOptions, NotFound

from .._client.splitting import also_splitting_on
from ._address import parse_address
from ._errands import Errands
from ._errors import FormTooLarge
from ._routes import Routes
from ._series import Point, Series, tag_of
from ._transport import Sending, Transport

# What a browser opens. TensorBoard serves from Python threads, so more gain nothing.
_CONNECTIONS = 6


class TensorBoard:
    """A running TensorBoard, open inside `async with`.

    `url` may be pasted from a browser. `headers` go with every request. A `session` stays the
    caller's to close. `loader_options` are those of `DataLoader`, for `scalars`.
    """

    scalars: DataLoader[Series, list[Point]]
    """Loads each series' points, with one request for each tag and 64 runs."""

    _sending = Sending()

    def __init__(
        self,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        session: ClientSession | None = None,
        **loader_options: Unpack[LoaderOptions[Series, list[Point]]],
    ) -> None:
        address = parse_address(url)
        self._transport = Transport(address, headers or {}, session, self._sending)
        self._routes = Routes(self._transport)
        self._cleanup = AsyncExitStack()

        for option in ("group_by", "request_one"):
            if option in loader_options:
                raise TypeError(f"TensorBoard sets {option} itself, to match the server's routes")
        loader_options["group_by"] = tag_of
        loader_options["request_one"] = self._routes.one_run
        loader_options["split_on"] = also_splitting_on(FormTooLarge, loader_options.get("split_on"))
        loader_options.setdefault("name", "tensorboard.scalars")
        loader_options.setdefault("max_concurrency", _CONNECTIONS)
        if address.get_only and loader_options.get("multiplex") is None:
            loader_options["multiplex"] = False
        self.scalars = DataLoader(self._request_data, **loader_options)
        self._errands = Errands(loader_options)

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as opened:
            await opened.enter_async_context(self._transport)
            await opened.enter_async_context(self.scalars)
            opened.push_async_callback(self._errands.cancel)
            self._cleanup = opened.pop_all()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        """Cancel running requests, fail their callers with `LoaderClosed`, and disconnect."""
        await self._cleanup.aclose()

    async def tags(self) -> dict[str, list[str]]:
        """Ask the server for each run's scalar tags, sorted. This is never cached."""
        return await self._errands.run(self._routes.tags)

    async def _request_data(self, batch: list[Series], emit: Emit[Series, list[Point]]) -> None:
        by_run = {series[0]: series for series in batch}
        try:
            answer = await self._routes.many_runs(tag_of(batch[0]), by_run)
        except FormTooLarge:
            if len(batch) > 1:
                raise
            with suppress(NotFound):
                emit(batch[0], await self._routes.one_run(batch[0]))
        else:
            emit.many((series, answer[run]) for run, series in by_run.items() if run in answer)
