"""The aiohttp session that a client sends through."""

import asyncio
from collections.abc import Callable, Sequence

import aiohttp


def open_session(
    *,
    connect: float,
    silence: float,
    cookies_of_addresses: bool = False,
    traces: Sequence[aiohttp.TraceConfig] = (),
) -> aiohttp.ClientSession:
    """`cookies_of_addresses` keeps the cookies of a server that is named by its IP address."""
    return aiohttp.ClientSession(
        # The loader bounds the connections; a second queue here would eat into the timeout.
        connector=aiohttp.TCPConnector(limit=0),
        # Only silence is limited, so a long answer that keeps arriving is never cut off.
        timeout=aiohttp.ClientTimeout(connect=connect, sock_read=silence),
        cookie_jar=aiohttp.CookieJar(unsafe=cookies_of_addresses),
        trace_configs=list(traces),
    )


class SessionSource:
    """Gives the caller's session, which stays theirs to close, or else one of its own."""

    def __init__(
        self, given: aiohttp.ClientSession | None, open_own: Callable[[], aiohttp.ClientSession]
    ) -> None:
        self._given = given
        self._open_own = open_own
        self._own: aiohttp.ClientSession | None = None
        self._loop: asyncio.AbstractEventLoop | None = None

    def get(self) -> aiohttp.ClientSession:
        if self._given is not None:
            return self._given
        loop = asyncio.get_running_loop()
        if self._own is None or self._loop is not loop:  # a loader may outlive its loop
            self._own, self._loop = self._open_own(), loop
        return self._own

    async def close(self) -> None:
        if self._own is not None:
            await self._own.close()
