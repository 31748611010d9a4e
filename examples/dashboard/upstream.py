"""What all tabs share: the loader of series, the list of runs, and the count of requests."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Hashable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field

import aiohttp

from dataloader import DataLoader, Emit, LoaderClosed, NotFound
from dataloader_adapters.tensorboard import Point, Series, TensorBoard, TensorBoardError

CONNECTIONS = 6  # as many as a board uses, so that series queue here, where hiding drops them


@dataclass(frozen=True)
class Curve:
    points: list[Point]
    fetched_at: float


@dataclass(eq=False)
class Screen:
    """What one tab shows, and the signal that its status line is out of date."""

    multiplex: bool = True
    series: list[Series] = field(default_factory=list)
    outdated: asyncio.Event = field(default_factory=asyncio.Event)


class Upstream:
    def __init__(self) -> None:
        self.curves = DataLoader(self._fetch, group_by=self._group, max_concurrency=CONNECTIONS)
        """The only cache, whichever way a series is fetched, so no tab can go back in time."""
        self.tags: dict[str, list[str]] | None = None
        self.colours: dict[str, int] = {}
        """Numbered as first seen, so a new run changes no other's colour, in any tab."""
        self.requests: Counter[str] = Counter()
        self.error: str | None = None
        """Why the runs could not be listed. A series' own failure reaches a tab by its view."""
        self.failures: dict[Series, Exception] = {}
        """Why a series' last fetch failed. A view tells only the tabs that showed it then."""
        self.refreshing = False
        # By position of the switch: a loader's `multiplex` is set when it is built.
        self._boards: dict[bool, TensorBoard] = {}
        # Each series that may be cached, with the switch of the last tab that asked for it.
        self._multiplexed: dict[Series, bool] = {}
        self._refresh_wanted = asyncio.Event()
        self._refreshes: dict[Series, asyncio.Task[None]] = {}
        self._screens: set[Screen] = set()

    @asynccontextmanager
    async def connected(self, url: str) -> AsyncIterator[None]:
        trace = aiohttp.TraceConfig()
        trace.on_request_headers_sent.append(self._count)
        async with (
            aiohttp.ClientSession(
                timeout=aiohttp.ClientTimeout(connect=20, sock_read=20),
                cookie_jar=aiohttp.CookieJar(unsafe=True),  # for Jupyter at an IP address
                trace_configs=[trace],
            ) as session,
            # Not `multiplex=True`, which would forbid falling back when a proxy refuses POSTs.
            TensorBoard(url, session=session, max_cache_size=0) as batching,
            TensorBoard(url, session=session, max_cache_size=0, multiplex=False) as single,
            self.curves,
        ):
            self._boards = {True: batching, False: single}
            refresher = asyncio.create_task(self._refresh_on_demand())
            self.request_refresh(multiplex=True)
            try:
                yield
            finally:
                refresher.cancel()
                with suppress(asyncio.CancelledError):
                    await refresher

    @property
    def can_batch(self) -> bool:
        return self._boards[True].scalars.stats().multiplexing

    @contextmanager
    def screen(self) -> Iterator[Screen]:
        screen = Screen()
        screen.outdated.set()
        self._screens.add(screen)
        try:
            yield screen
        finally:
            self._screens.remove(screen)
            self._cancel_hidden_refreshes()

    def show(self, screen: Screen, series: list[Series], multiplex: bool) -> None:
        kept = set(screen.series)
        flipped = multiplex != screen.multiplex
        screen.series, screen.multiplex = series, multiplex
        self._multiplexed |= {each: multiplex for each in series if flipped or each not in kept}
        if flipped:  # so that the count shows what the switch costs
            self._start_refreshes(each for each in series if each in kept)
        self._cancel_hidden_refreshes()
        screen.outdated.set()

    def request_refresh(self, *, multiplex: bool) -> None:
        self._multiplexed |= dict.fromkeys(self._shown(), multiplex)
        self.refreshing = True
        self._refresh_wanted.set()
        self._announce()

    def _group(self, series: Series) -> Hashable:
        return series.tag if self._multiplexed.get(series, True) else series

    async def _fetch(self, batch: list[Series], emit: Emit[Series, Curve]) -> None:
        board = self._boards[self._multiplexed.get(batch[0], True)]
        async for series, outcome in board.scalars.stream(batch, return_exceptions=True):
            self.failures.pop(series, None)
            if not isinstance(outcome, Exception):
                emit(series, Curve(outcome, time.time()))
            elif not isinstance(outcome, NotFound):
                self.failures[series] = outcome
                emit.error(series, outcome)

    async def _refresh_on_demand(self) -> None:
        while True:
            await self._refresh_wanted.wait()
            self._refresh_wanted.clear()
            try:
                tags = await self._list_runs()
            except TensorBoardError as error:
                self.error = str(error)
            else:
                # A bare `refresh()` would also fetch what is cached for collapsed charts. Those
                # series are forgotten instead, and fetched if they are ever shown again.
                for series in self._multiplexed.keys() - self._shown():
                    self.curves.clear(series)
                    del self._multiplexed[series]
                self._start_refreshes(s for s in self._shown() if s.tag in tags.get(s.run, ()))
                await asyncio.gather(*self._refreshes.values(), return_exceptions=True)
                self.error = None
            self.refreshing = self._refresh_wanted.is_set()
            self._announce()

    async def _list_runs(self) -> dict[str, list[str]]:
        tags = await self._boards[True].tags()
        if tags != self.tags:
            self.tags = tags
            for run in tags:
                self.colours.setdefault(run, len(self.colours))
            self._announce()
        return tags

    def _start_refreshes(self, chosen: Iterable[Series]) -> None:
        # A task each, so that hiding one can cancel it. The loader still batches them.
        for series in chosen:
            if series in self._refreshes:
                self._refreshes[series].cancel()
            self._refreshes[series] = asyncio.create_task(self._refresh(series))

    async def _refresh(self, series: Series) -> None:
        with suppress(TensorBoardError, LoaderClosed):  # The views report a failure.
            await self.curves.refresh([series])

    def _cancel_hidden_refreshes(self) -> None:
        for series in self._refreshes.keys() - self._shown():
            if self._refreshes.pop(series).cancel():
                self.curves.clear(series)

    def _shown(self) -> list[Series]:
        return list(dict.fromkeys(series for screen in self._screens for series in screen.series))

    async def _count(
        self,
        session: aiohttp.ClientSession,
        context: object,
        sent: aiohttp.TraceRequestHeadersSentParams,
    ) -> None:
        self.requests[sent.method] += 1
        self._announce()

    def _announce(self) -> None:
        for screen in self._screens:
            screen.outdated.set()
