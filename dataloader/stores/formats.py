"""The bytes of a version and of a notice. Stored data depends on every constant here."""

from collections.abc import Sequence
from typing import Final, NamedTuple

from dataloader import codec

NOTICE_FORMAT: Final = 1


def pack_version(version: str | int | None) -> bytes:
    return b"" if version is None else codec.encode_key(version)


class Notice(NamedTuple):
    """Tells other processes to forget these keys, or with `None` all, of one name."""

    sender: bytes
    name: str
    keys: Sequence[bytes] | None

    def pack(self) -> bytes:
        keys = None if self.keys is None else list(self.keys)
        return codec.encode([NOTICE_FORMAT, self.sender, self.name, keys])


def unpack_notice(data: bytes) -> Notice:
    match codec.decode(data):
        case [1, bytes(sender), str(name), list() | None as keys]:
            return Notice(sender, name, keys)
    raise ValueError("the notice is of another format")
