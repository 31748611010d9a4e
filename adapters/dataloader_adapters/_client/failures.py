"""How a failed exchange becomes an error. No message quotes a secret, a header or a body."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import responses as status_phrases

import aiohttp

from dataloader import DataLoaderError, MultiplexUnsupported

from .retry_after import AskedToWait, seconds_asked

WRONG_CREDENTIALS = "the token or cookie is missing or wrong"

_BUSY_OR_DOWN = (429, 502, 503, 504)


@dataclass(frozen=True)
class Failures:
    """Words the failures of the server at `label`, in one client's error types."""

    label: str
    post_refusals: Collection[int]
    """The statuses by which this kind of server says that it takes no POST."""
    failed: type[DataLoaderError]
    unavailable: type[DataLoaderError]
    busy: type[AskedToWait]
    silent: type[DataLoaderError]
    insecure: type[DataLoaderError]
    too_large: type[DataLoaderError]

    def of_status(self, response: aiohttp.ClientResponse, cause: str = "") -> DataLoaderError:
        """The one place where a status becomes an error. `cause` is what the client can add."""
        status, method = response.status, response.method
        message = f"{self.label} answered a {method} with status {status}"
        message = f"{message} {status_phrases.get(status, '')}".rstrip()
        if not cause and status in (401, 403):
            cause = WRONG_CREDENTIALS
        if cause:
            message += f": {cause}"
        if method == "POST" and status in self.post_refusals:
            return MultiplexUnsupported(message)
        if status == 413:
            return self.too_large(message)
        if status in (429, 503) and (seconds := seconds_asked(response.headers)) is not None:
            return self.busy(seconds, message)
        return (self.unavailable if status in _BUSY_OR_DOWN else self.failed)(message)

    def broke_off(self) -> DataLoaderError:
        return self.unavailable(f"{self.label} broke off before its answer was whole")

    @contextmanager
    def of_network(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise self.silent(f"{self.label} did not answer in time") from None
        except aiohttp.ClientConnectorCertificateError as error:
            raise self.insecure(
                f"the certificate of {self.label} is not trusted: {error.certificate_error}"
            ) from error
        except aiohttp.ClientSSLError as error:
            raise self.insecure(
                f"the TLS handshake with {self.label} failed: if it serves plain HTTP, use http://"
            ) from error
        except aiohttp.ClientConnectorError as error:
            raise self.unavailable(f"cannot connect to {self.label}: {_reason(error)}") from error
        except aiohttp.ClientHttpProxyError as error:
            kind = self.unavailable if error.status in _BUSY_OR_DOWN else self.failed
            raise kind(f"no tunnel to {self.label}: the proxy answered {error.status}") from None
        except aiohttp.ClientResponseError:
            # Not chained: aiohttp's error carries the request's headers.
            raise self.failed(f"{self.label} did not answer in HTTP") from None
        except aiohttp.ClientError as error:
            raise self.broke_off() from error


def _reason(failure: aiohttp.ClientConnectorError) -> str:
    error = failure.os_error
    # asyncio words every failure as "Connect call failed"; the number says which it was.
    if error.errno and error.errno > 0:
        return os.strerror(error.errno)
    return error.strerror or str(error)
