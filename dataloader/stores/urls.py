"""Store URLs, which may hold a password."""

import re
from typing import Final
from urllib.parse import unquote

# By pattern, as `urlsplit` refuses or miscuts a password that has not been percent-encoded.
_PASSWORDS: Final = (
    re.compile(r"^(?:[^:/]*://)?(?!/)(?:[^:/@]*:)?(.+)@", re.DOTALL),
    re.compile(r"(?i)[?&][^=&]*password=([^&#]+)"),
)


def redact(url: str) -> str:
    for pattern in _PASSWORDS:
        url = pattern.sub(_mask, url)
    return url


def scrub(text: str, url: str) -> str:
    """The text, such as a driver's message, without the URL's password."""
    for pattern in _PASSWORDS:
        for secret in pattern.findall(url):
            text = text.replace(secret, "***").replace(unquote(secret), "***")
    return text


def split_name(url: str) -> tuple[str, str | None]:
    """`URL#users` as the store's URL and the name."""
    base, mark, name = url.strip().partition("#")
    if "@" in name and "@" not in base and re.search(r"://[^/]*:[^/]*[^/0-9][^/]*$|://:", base):
        raise ValueError(f"write a # in a password as %23: {redact(url)}")
    return base, unquote(name) if mark else None


def _mask(match: re.Match[str]) -> str:
    start, end = (offset - match.start() for offset in match.span(1))
    return f"{match[0][:start]}***{match[0][end:]}"
