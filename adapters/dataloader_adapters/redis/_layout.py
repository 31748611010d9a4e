"""The names of keys and channels. Stored data depends on every constant here."""

import functools
from collections.abc import Sequence
from typing import Final
from urllib.parse import quote, unquote, unquote_to_bytes

PREFIX: Final = b"dataloader:1:"
"""Its number is the version of this layout."""

NOTICE_KEY: Final = PREFIX + b"notices"
"""Never stored. In a cluster, notices are sent and heard on the node that has its slot."""


@functools.lru_cache(maxsize=1_024)
def key_prefix(name: str) -> bytes:
    return PREFIX + _escape(name) + b":"


def redis_keys(name: str, keys: Sequence[bytes]) -> list[bytes]:
    prefix = key_prefix(name)
    # With no brace there is no hash tag, so a cluster spreads the keys whatever they hold.
    return [prefix + key.replace(b"%", b"%25").replace(b"{", b"%7B") for key in keys]


def name_of(redis_key: bytes) -> str:
    return unquote(redis_key.split(b":", 3)[2], errors="surrogatepass")


def key_of(redis_key: bytes) -> bytes:
    return unquote_to_bytes(redis_key.split(b":", 3)[3])


def channel(db: int, name: str) -> bytes:
    return b"%b%d:%b" % (PREFIX, db, _escape(name))


def channel_pattern(db: int) -> bytes:
    return channel(db, "") + b"*"


def _escape(name: str) -> bytes:
    """With no colon, and nothing that a pattern or a hash tag would give a meaning."""
    return quote(name, safe="", errors="surrogatepass").encode()
