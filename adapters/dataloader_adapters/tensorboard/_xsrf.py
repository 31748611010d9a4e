"""The header that gets a POST past Jupyter's XSRF check."""

import re
from collections.abc import Mapping

from aiohttp import ClientSession
from yarl import URL

_XSRF_COOKIE = re.compile(r'(?:^|;)\s*_xsrf="?([^";\s]+)')


def xsrf_header(headers: Mapping[str, str], session: ClientSession, url: URL) -> dict[str, str]:
    """Jupyter takes a POST without a token only if a header repeats its `_xsrf` cookie."""
    if "x-xsrftoken" in headers or "x-xsrftoken" in session.headers:
        return {}
    # The jar comes first because aiohttp lets it override a Cookie header.
    if cookie := session.cookie_jar.filter_cookies(url).get("_xsrf"):
        return {"x-xsrftoken": cookie.value}
    found = _XSRF_COOKIE.search(headers.get("cookie") or session.headers.get("cookie", ""))
    return {"x-xsrftoken": found[1]} if found else {}
