"""What all tabs share: the loaders, the list of runs, and the count of requests."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field

import aiohttp

from dataloader_adapters.tensorboard import Series, TensorBoard, TensorBoardError


@dataclass(eq=False)
class Screen:
    """What one tab shows, and the signal that its status line is out of date."""

    multiplex: bool = True
    series: list[Series] = field(default_factory=list)
    outdated: asyncio.Event = field(default_factory=asyncio.Event)


class Upstream:
    def __init__(self) -> None:
        self.boards: dict[bool, TensorBoard] = {}
        """By position of the switch: a loader's `multiplex` is set when it is built."""
        self.tags: dict[str, list[str]] | None = None
        self.colours: dict[str, int] = {}
        """Numbered as first seen, so a new run changes no other's colour, in any tab."""
        self.requests: Counter[str] = Counter()
        self.error: str | None = None
        self.refreshing = False
        self._refresh_wanted = asyncio.Event()
        self._screens: set[Screen] = set()
        self._asked: dict[bool, set[Series]] = {True: set(), False: set()}
        self._refreshes: dict[bool, dict[Series, asyncio.Task[None]]] = {True: {}, False: {}}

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
            TensorBoard(url, session=session) as batching,
            TensorBoard(url, session=session, multiplex=False) as single,
        ):
            self.boards = {True: batching, False: single}
            refresher = asyncio.create_task(self._refresh_on_demand())
            self.request_refresh()
            try:
                yield
            finally:
                refresher.cancel()
                with suppress(asyncio.CancelledError):
                    await refresher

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
        if multiplex != screen.multiplex:
            self._forget_hidden(multiplex)  # start cold, so the count shows what the switch costs
        screen.series, screen.multiplex = series, multiplex
        self._asked[multiplex].update(series)
        self._cancel_hidden_refreshes()
        screen.outdated.set()

    def request_refresh(self) -> None:
        self.refreshing = True
        self._refresh_wanted.set()
        self._announce()

    async def _refresh_on_demand(self) -> None:
        while True:
            await self._refresh_wanted.wait()
            self._refresh_wanted.clear()
            try:
                await self._refresh()
                self.error = None
            except TensorBoardError as error:
                self.error = str(error)
            self.refreshing = self._refresh_wanted.is_set()
            self._announce()

    async def _refresh(self) -> None:
        tags = await self.boards[True].tags()
        if tags != self.tags:
            self.tags = tags
            for run in tags:
                self.colours.setdefault(run, len(self.colours))
            self._announce()
        # A bare `refresh()` would also fetch what is cached for collapsed charts. Those series are
        # forgotten instead, and fetched if they are ever shown again.
        for multiplex, board in self.boards.items():
            self._forget_hidden(multiplex)
            # A task each, so that hiding one can cancel it. The loader still batches them.
            for series in self._shown(multiplex):
                refresh = asyncio.create_task(board.scalars.refresh([series]))
                self._refreshes[multiplex][series] = refresh
        tasks = [task for by_series in self._refreshes.values() for task in by_series.values()]
        outcomes = await asyncio.gather(*tasks, return_exceptions=True)
        self._refreshes = {True: {}, False: {}}
        for outcome in outcomes:
            if isinstance(outcome, Exception):
                raise outcome

    def _cancel_hidden_refreshes(self) -> None:
        for multiplex, refreshes in self._refreshes.items():
            for series in refreshes.keys() - set(self._shown(multiplex)):
                if refreshes.pop(series).cancel():
                    self.boards[multiplex].scalars.clear(series)

    def _shown(self, multiplex: bool) -> list[Series]:
        screens = [screen for screen in self._screens if screen.multiplex == multiplex]
        return list(dict.fromkeys(series for screen in screens for series in screen.series))

    def _forget_hidden(self, multiplex: bool) -> None:
        shown = set(self._shown(multiplex))
        for series in self._asked[multiplex] - shown:
            self.boards[multiplex].scalars.clear(series)
        self._asked[multiplex] = shown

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
