"""Reading a URL as it was pasted from a browser or a terminal."""

import re
from base64 import b64encode
from dataclasses import dataclass, field

from yarl import URL

_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)
_BROKEN_SCHEME = re.compile(r"https?(:(?!//|[0-9])|/)", re.IGNORECASE)
_TEXT_BEFORE_SCHEME = re.compile(r"[^/?#]*://")
_HOST = re.compile(r"[\w.:%-]+")
# Chat, mail and cmd.exe leave quotes or brackets around a URL; editors add invisible characters.
_WRAPPING = " \t\r\n\xa0\u200b\ufeff<>\"'`\u2018\u2019\u201c\u201d"
# The words on either side of the URL in the line that TensorBoard prints as it starts.
_BANNER = re.compile(r"^TensorBoard \S+ at | \(Press CTRL\+C to quit\)$")
_PAGE_OR_ROUTE = re.compile(r"(/index\.html|/data/plugin/scalars(/\w*)?)?/*$")
_EXAMPLE = "such as http://localhost:6006"


@dataclass(frozen=True)
class Address:
    root: URL
    """Where the routes start. It holds no secret, so messages may show it."""
    authorization: str | None = field(repr=False)
    get_only: bool

    def route(self, path: str, query: str = "") -> URL:
        return URL(f"{self}{path}?{query}" if query else f"{self}{path}", encoded=True)

    def __str__(self) -> str:
        return str(self.root).rstrip("/")


def parse_address(pasted: str) -> Address:
    """Raises `ValueError` without repeating the text, which may hold a token."""
    if not isinstance(pasted, str):
        raise TypeError(
            f"expected the URL of a running TensorBoard, {_EXAMPLE}, as a str,"
            f" not {type(pasted).__name__}"
        )
    url = _parse_url(_BANNER.sub("", pasted.strip().strip(_WRAPPING)))
    prefix = _PAGE_OR_ROUTE.sub("", url.raw_path, count=1)
    return Address(
        root=url.origin().with_path(prefix, encoded=True),
        authorization=_authorization(url),
        get_only=url.query.get("tensorboardColab") == "true",
    )


def _parse_url(text: str) -> URL:
    if re.fullmatch(r":?[0-9]{1,5}", text):
        raise ValueError(f"the URL is only a port: did you mean localhost:{text.lstrip(':')}?")
    if text.lower().startswith((".", "~", "/", "file:")):
        raise ValueError(f"expected the URL of a running TensorBoard, {_EXAMPLE}, not a folder")
    if _BROKEN_SCHEME.match(text) or (_TEXT_BEFORE_SCHEME.match(text) and not _SCHEME.match(text)):
        # Read as a host and a path, it would be sent astray, and its password shown in messages.
        raise ValueError("the URL's start is mistyped: expected http:// or https://")
    try:
        url = URL(text if _SCHEME.match(text) else f"http://{text}")
        host = (url.host or "").encode("idna").decode()
    except ValueError:
        raise ValueError(f"the URL's host or port is not valid: expected one {_EXAMPLE}") from None
    if url.scheme not in ("http", "https"):
        raise ValueError(f"the URL must start with http:// or https://, not {url.scheme}://")
    if not _HOST.fullmatch(host):
        raise ValueError(f"the URL names no host: expected one {_EXAMPLE}")
    return url


def _authorization(url: URL) -> str | None:
    if token := url.query.get("token"):
        return f"token {token}"
    if url.user or url.password:
        return "Basic " + b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()
    return None
