"""One HTTP exchange: sent with the credentials, its network failures put into words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import aiohttp
from yarl import URL

from .._client.failures import WRONG_CREDENTIALS, Failures
from .._client.headers import checked_headers
from .._client.session import SessionSource, open_session
from ._address import Address
from ._errors import FormTooLarge, Silent, TensorBoardError, Unreachable
from ._xsrf import xsrf_header

SILENCE_TIMEOUT = 20.0
_REDIRECTS = (301, 302, 303, 307, 308)
_MAX_REDIRECTS = 5
# Jupyter's XSRF check, a TensorBoard older than 2.4, and two ways of being a GET-only proxy.
_POST_REFUSED = (403, 404, 405, 501)


@dataclass(frozen=True)
class Reply:
    response: aiohttp.ClientResponse
    body: bytes


def open_board_session(
    timeout: float = SILENCE_TIMEOUT, traces: Sequence[aiohttp.TraceConfig] = ()
) -> aiohttp.ClientSession:
    # Jupyter's XSRF cookie must be kept even if the server has no name.
    return open_session(connect=timeout, silence=timeout, cookies_of_addresses=True, traces=traces)


class Transport:
    def __init__(
        self, address: Address, headers: Mapping[str, str], session: aiohttp.ClientSession | None
    ) -> None:
        self.address = address
        self.failures = Failures(
            str(address),
            post_refusals=_POST_REFUSED,
            failed=TensorBoardError,
            unavailable=Unreachable,
            silent=Silent,
            insecure=TensorBoardError,
            too_large=FormTooLarge,
        )
        self._session = SessionSource(session, open_board_session)
        self._is_open = session is not None
        self._headers = checked_headers(headers, address.authorization)

    async def __aenter__(self) -> None:
        self._is_open = True

    async def __aexit__(self, *exc_info: object) -> None:
        await self._session.close()

    async def send(self, path: str, *, query: str = "", form: str | None = None) -> Reply:
        """GET the route, or POST the URL-encoded `form` to it."""
        with self.failures.of_network():
            return await self._follow(path, self.address.route(path, query), form)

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
        return await session.request(
            "GET" if form is None else "POST",
            url,
            data=form,
            headers=headers,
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
