"""One HTTP exchange: sent with the credentials, its network failures put into words."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import aiohttp
from yarl import URL

from ._address import Address
from ._errors import Silent, TensorBoardError, Unreachable
from ._headers import checked_headers, xsrf_header

SILENCE_TIMEOUT = 20.0
_REDIRECTS = (301, 302, 303, 307, 308)
_MAX_REDIRECTS = 5


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes


def open_session(
    timeout: float = SILENCE_TIMEOUT, traces: Sequence[aiohttp.TraceConfig] = ()
) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # The loader bounds the connections; a second queue here would eat into the timeout.
        connector=aiohttp.TCPConnector(limit=0),
        # Only silence is limited, so a long answer that keeps arriving is never cut off.
        timeout=aiohttp.ClientTimeout(connect=timeout, sock_read=timeout),
        # Without `unsafe`, the XSRF cookie of a server at an IP address is thrown away.
        cookie_jar=aiohttp.CookieJar(unsafe=True),
        trace_configs=list(traces),
    )


class Transport:
    def __init__(
        self, address: Address, headers: Mapping[str, str], session: aiohttp.ClientSession | None
    ) -> None:
        self.address = address
        self.session = session
        self._headers = checked_headers(headers, address.authorization)

    async def send(self, path: str, *, query: str = "", form: str | None = None) -> Reply:
        """GET the route, or POST the URL-encoded `form` to it."""
        try:
            return await self._follow(path, self.address.route(path, query), form)
        except TimeoutError as error:
            raise Silent(f"{self.address} did not answer in time") from error
        except aiohttp.ClientSSLError as error:
            raise TensorBoardError(_describe_tls_failure(self.address, error)) from error
        except aiohttp.ClientConnectorError as error:
            reason = _describe_os_error(error.os_error)
            raise Unreachable(f"cannot connect to {self.address}: {reason}") from error
        except aiohttp.ClientResponseError:
            # Not chained: aiohttp's error carries the request's headers.
            raise TensorBoardError(f"{self.address} did not answer in HTTP") from None
        except aiohttp.ClientError as error:
            raise Unreachable(f"{self.address} broke off before its answer was whole") from error

    async def _follow(self, path: str, url: URL, form: str | None) -> Reply:
        # aiohttp's own following would turn a POST into a GET, and take custom headers anywhere.
        for _ in range(_MAX_REDIRECTS):
            async with await self._request(url, form) as response:
                if response.status not in _REDIRECTS:
                    return Reply(response.status, await response.read())
                url = self._redirect_target(path, url, response.headers.get("Location", ""))
        raise TensorBoardError(f"{self.address} redirects in a loop")

    async def _request(self, url: URL, form: str | None) -> aiohttp.ClientResponse:
        if self.session is None:
            raise RuntimeError("use `async with TensorBoard(url) as board:` to open it first")
        headers = self._headers | xsrf_header(self._headers, self.session, url)
        if form is not None:
            headers["content-type"] = "application/x-www-form-urlencoded"
        return await self.session.request(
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
                f"{self.address} redirects to what is probably a login page:"
                " the token or cookie is missing or wrong"
            )
        is_upgrade = (url.scheme, target.scheme, target.host) == ("http", "https", url.host)
        if origin != url.origin() and not is_upgrade:
            moved_to = f"{origin}{target.raw_path.removesuffix(path)}"
            raise TensorBoardError(
                f"{self.address} redirects to another server: if you trust it, use {moved_to}"
            )
        return target


def _describe_os_error(error: OSError) -> str:
    # asyncio words every failure as "Connect call failed"; the number says which it was.
    if error.errno and error.errno > 0:
        return os.strerror(error.errno)
    return error.strerror or str(error)


def _describe_tls_failure(address: Address, error: aiohttp.ClientSSLError) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return f"the certificate of {address} is not trusted: {error.certificate_error}"
    return f"the TLS handshake with {address} failed: if it serves plain HTTP, use http://"
