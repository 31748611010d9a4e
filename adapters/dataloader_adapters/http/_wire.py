"""What the two ends agree on. Other people's clients depend on every constant here."""

import re
from enum import StrEnum
from typing import Final

VERSION: Final = "1"

MSGPACK: Final = "application/vnd.msgpack"
NDJSON: Final = "application/x-ndjson"
JSON: Final = "application/json"

JSON_ITEM: Final = "item"
PACKED_ITEM: Final = "packed_item"

_VERSION_PARAMETER: Final = re.compile(r';\s*version="?([^";,\s]*)', re.IGNORECASE)


class Failure(StrEnum):
    """All that a client is told about why an item failed."""

    INVALID = "invalid"
    OVERLOADED = "overloaded"
    UNENCODABLE = "unencodable"
    FAILED = "failed"


def versioned(media_type: str) -> str:
    return f"{media_type}; version={VERSION}"


def versions_in(header: str) -> list[str]:
    return _VERSION_PARAMETER.findall(header)


def names_msgpack(header: str) -> bool:
    """Whether it has the registered type, or `application/msgpack` or `application/x-msgpack`."""
    return "msgpack" in header.lower()


def check_codec(codec: object) -> None:
    methods = (getattr(codec, name, None) for name in ("encode", "decode"))
    if codec is not None and not all(map(callable, methods)):
        raise TypeError("codec must have the methods encode(value) and decode(bytes)")
