"""One HTTP exchange: sent with the credentials, its network failures put into words."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import aiohttp
from yarl import URL

from .._client.failures import WRONG_CREDENTIALS, Failures
from .._client.headers import checked_headers
from .._client.session import SessionSource
from ._address import Address
from ._errors import Busy, FormTooLarge, Silent, TensorBoardError, Unreachable
from ._proxy import proxy_for
from ._xsrf import xsrf_header

_REDIRECTS = (301, 302, 303, 307, 308)
_MAX_REDIRECTS = 5
# Jupyter's XSRF check, a TensorBoard older than 2.4, and two ways of being a GET-only proxy.
_POST_REFUSED = (403, 404, 405, 501)


@dataclass(frozen=True)
class Reply:
    response: aiohttp.ClientResponse
    body: bytes


@dataclass(frozen=True)
class Sending:
    timeout: float = 20.0
    attempts: int = 1
    """How often a request is sent to a server that stays silent."""
    direct: bool = False
    """Whether the environment's proxy is ignored."""


class Transport:
    def __init__(
        self,
        address: Address,
        headers: Mapping[str, str],
        session: aiohttp.ClientSession | None,
        sending: Sending,
    ) -> None:
        self.address = address
        self.sent: Counter[str] = Counter()
        # The caller's session has its own settings.
        self._proxy = None if session or sending.direct else proxy_for(address.root)
        through = f" through the proxy {self._proxy.origin()}" if self._proxy else ""
        self.failures = Failures(
            f"{address}{through}",
            post_refusals=_POST_REFUSED,
            failed=TensorBoardError,
            unavailable=Unreachable,
            busy=Busy,
            silent=Silent,
            insecure=TensorBoardError,
            too_large=FormTooLarge,
        )
        self._session = SessionSource(
            session,
            connect=sending.timeout,
            silence=sending.timeout,
            cookies_of_addresses=True,  # or Jupyter's XSRF cookie would be thrown away
        )
        self._attempts = sending.attempts
        self._is_open = self._is_always_open = session is not None
        self._headers = checked_headers(headers, address.authorization)

    async def __aenter__(self) -> None:
        self._is_open = True

    async def __aexit__(self, *exc_info: object) -> None:
        self._is_open = self._is_always_open
        await self._session.close()

    async def send(self, path: str, *, query: str = "", form: str | None = None) -> Reply:
        """GET the route, or POST the URL-encoded `form` to it."""
        url = self.address.route(path, query)
        # Not the loader's `Retry`: the listing needs this too, and is no call of the loader.
        for _ in range(self._attempts - 1):
            with suppress(Silent), self.failures.of_network():
                return await self._follow(path, url, form)
        with self.failures.of_network():
            return await self._follow(path, url, form)

    async def _follow(self, path: str, url: URL, form: str | None) -> Reply:
        # aiohttp's own following would turn a POST into a GET, and take custom headers anywhere.
        for _ in range(_MAX_REDIRECTS):
            async with await self._request(url, form) as response:
                if response.status not in _REDIRECTS:
                    return Reply(response, await response.read())
                url = self._redirect_target(path, url, response.headers.get("Location", ""))
        raise TensorBoardError(f"{self.address} redirects in a loop")

    async def _request(self, url: URL, form: str | None) -> aiohttp.ClientResponse:
        if not self._is_open:
            raise RuntimeError("use `async with TensorBoard(url) as board:` to open it first")
        session = self._session.get()
        headers = self._headers | xsrf_header(self._headers, session, url)
        if form is not None:
            headers["content-type"] = "application/x-www-form-urlencoded"
        method = "GET" if form is None else "POST"
        self.sent[method] += 1
        return await session.request(
            method,
            url,
            data=form,
            headers=headers,
            proxy=self._proxy,
            allow_redirects=False,
            raise_for_status=False,
        )

    def _redirect_target(self, path: str, url: URL, location: str) -> URL:
        try:
            target = url.join(URL(location, encoded=True))
            origin = target.origin()
        except ValueError:
            raise TensorBoardError(f"{self.address} redirects to an invalid URL") from None
        if not target.path.endswith(path):
            raise TensorBoardError(
                f"{self.address} redirects to what is probably a login page: {WRONG_CREDENTIALS}"
            )
        is_upgrade = (url.scheme, target.scheme, target.host) == ("http", "https", url.host)
        if origin != url.origin() and not is_upgrade:
            moved_to = f"{origin}{target.raw_path.removesuffix(path)}"
            raise TensorBoardError(
                f"{self.address} redirects to another server: if you trust it, use {moved_to}"
            )
        return target
