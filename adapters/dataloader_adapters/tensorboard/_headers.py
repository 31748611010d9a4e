"""The headers that get a request past a login: the user's own, the URL's token, and XSRF."""

import re
from collections.abc import Mapping

from aiohttp import ClientSession
from yarl import URL

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_XSRF_COOKIE = re.compile(r'(?:^|;)\s*_xsrf="?([^";\s]+)')


def checked_headers(given: Mapping[str, str], authorization: str | None) -> dict[str, str]:
    """Names come back in lower case. Errors show no value, as it may be a secret."""
    headers = {"authorization": authorization} if authorization else {}
    headers.update((name.lower(), value) for name, value in given.items())
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ValueError("a header's name is empty or holds a space or other separator")
        if _CONTROL_CHARACTER.search(value):
            raise ValueError(f"the {name} header holds a line break or other control character")
    return headers


def xsrf_header(headers: Mapping[str, str], session: ClientSession, url: URL) -> dict[str, str]:
    """Jupyter takes a POST without a token only if a header repeats its `_xsrf` cookie."""
    if "x-xsrftoken" in headers or "x-xsrftoken" in session.headers:
        return {}
    # The jar comes first because aiohttp lets it override a Cookie header.
    if cookie := session.cookie_jar.filter_cookies(url).get("_xsrf"):
        return {"x-xsrftoken": cookie.value}
    found = _XSRF_COOKIE.search(headers.get("cookie") or session.headers.get("cookie", ""))
    return {"x-xsrftoken": found[1]} if found else {}
