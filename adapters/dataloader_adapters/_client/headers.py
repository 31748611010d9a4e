"""The headers that a user gives, checked before anything is sent."""

import re
from collections.abc import Mapping

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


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
