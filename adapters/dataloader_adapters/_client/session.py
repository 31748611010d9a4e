"""The aiohttp session that a client sends through, and what a fork does to it."""

import asyncio
import os
import weakref
from typing import Any

import aiohttp


class _Connector(aiohttp.TCPConnector):
    def __init__(self) -> None:
        self._owner = os.getpid()
        # The loader bounds the connections; a second queue here would eat into the timeout.
        super().__init__(limit=0)

    def __del__(self, *args: Any) -> None:
        # A forked child shares its parent's poller. Closing a connection there takes it off the
        # poller, and the parent never hears of its next answer.
        if self._owner == os.getpid():
            super().__del__(*args)


class SessionSource:
    """Gives the caller's session, which stays theirs to close, or else one of its own.

    `connect` and `silence` are timeouts. `cookies_of_addresses` keeps the cookies of a server that
    is named by its IP address.
    """

    def __init__(
        self,
        given: aiohttp.ClientSession | None,
        *,
        connect: float,
        silence: float,
        cookies_of_addresses: bool = False,
    ) -> None:
        self._given = given
        # Only silence is limited, so a long answer that keeps arriving is never cut off.
        self._timeout = aiohttp.ClientTimeout(connect=connect, sock_read=silence)
        self._cookies_of_addresses = cookies_of_addresses
        self._own: aiohttp.ClientSession | None = None
        self._home: tuple[int, asyncio.AbstractEventLoop] | None = None

    def get(self) -> aiohttp.ClientSession:
        if self._given is not None:
            return self._given
        home = os.getpid(), asyncio.get_running_loop()
        if self._own is None or self._home != home:  # a loader may be forked, or outlive its loop
            self._own = aiohttp.ClientSession(
                connector=_Connector(),
                timeout=self._timeout,
                cookie_jar=aiohttp.CookieJar(unsafe=self._cookies_of_addresses),
            )
            self._home = home
            _own_sessions.add(self._own)
        return self._own

    async def close(self) -> None:
        """A later `get` opens a new one."""
        own, self._own = self._own, None
        if own is not None:
            await own.close()


_own_sessions: weakref.WeakSet[aiohttp.ClientSession] = weakref.WeakSet()


def _leave_connections_to_parent() -> None:
    for session in _own_sessions:
        session.detach()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_connections_to_parent)
