"""Store URLs, which may hold a password."""

import re
from typing import Final
from urllib.parse import quote, unquote, unquote_plus

# By pattern, as `urlsplit` refuses or miscuts a password that has not been percent-encoded.
_PASSWORDS: Final = (
    # Up to the last @, but not in a file's path, which starts with a slash and has no colon.
    re.compile(r"^(?:[^:/]*://)?+(?!/(?![^:]*+:.*@))(?:[^:/@]*:)?+(.+)@", re.DOTALL),
    # Up to the next option, as a bare & may be part of the password.
    re.compile(r"(?i)[?&][^=&?]*password=((?:[^&#]|&(?!\w+=))+)"),
)
_DELIMITERS: Final = re.compile(r"[/?#@:&=\[\]]")


def redact(url: str) -> str:
    pieces, shown_from = [], 0
    # The two kinds overlap where a password in the query holds an @.
    for start, end in _password_spans(url):
        if start >= shown_from:
            pieces += [url[shown_from:start], "***"]
        shown_from = max(shown_from, end)
    return "".join(pieces) + url[shown_from:]


def scrub(text: str, url: str) -> str:
    """The text, such as a driver's message, without the URL's password."""
    patterns: dict[str, str] = {}
    for start, end in _password_spans(url):
        secret = url[start:end]
        # A parser that miscuts the password quotes a part of it, as a host or a port.
        for part in filter(None, _DELIMITERS.split(secret)):
            patterns |= {form: rf"(?<!\w){re.escape(form)}(?!\w)" for form in _spellings(part)}
        patterns |= {form: re.escape(form) for form in _spellings(secret)}
    longest_first = "|".join(patterns[form] for form in sorted(patterns, key=len, reverse=True))
    return re.sub(longest_first, "***", text, flags=re.IGNORECASE) if patterns else text


def split_name(url: str) -> tuple[str, str | None]:
    """`URL#users` as the store's URL and the name."""
    base, mark, name = url.strip().partition("#")
    # Nothing tells `//user:12#34@host` from a port and a name, so neither is guessed.
    if "@" in name and not base.lower().startswith("memory://") and ":///" not in base:
        raise ValueError(f"write a # in a password as %23, an @ in a name as %40: {redact(url)}")
    return base, unquote(name) if mark else None


def _password_spans(url: str) -> list[tuple[int, int]]:
    return sorted(match.span(1) for pattern in _PASSWORDS for match in pattern.finditer(url))


def _spellings(secret: str) -> set[str]:
    plain = {secret, unquote(secret), unquote_plus(secret)}
    in_bytes = (text.encode(errors="replace") for text in plain)
    escaped = {form for data in in_bytes for form in (repr(data)[2:-1], quote(data, safe=""))}
    return plain | escaped | {repr(text)[1:-1] for text in plain}
