"""The bytes of a record and of a notice. Stored data depends on every constant here."""

import struct
from collections.abc import Sequence
from typing import Final, NamedTuple
from zlib import crc32

from dataloader import codec

RECORD_FORMAT: Final = 1
NOTICE_FORMAT: Final = 1
VALUE, MISSING = 0, 1

_HEADER: Final = struct.Struct(">BBd")
_unpack_header: Final = _HEADER.unpack_from
_CHECKSUM_SIZE: Final = 4
# The CRC-32 of any bytes that end in their own little-endian CRC-32.
_INTACT: Final = 0x2144DF1C


def pack_record(payload: bytes | None, expires_at: float) -> bytes:
    """A value's record, or with no payload a missing item's."""
    kind = MISSING if payload is None else VALUE
    body = _HEADER.pack(RECORD_FORMAT, kind, expires_at) + (payload or b"")
    return body + crc32(body).to_bytes(_CHECKSUM_SIZE, "little")


def unpack_record(record: bytes) -> tuple[bytes | None, float]:
    """The payload and the expiry. Raises `ValueError` if it is damaged or of another format."""
    if len(record) < _HEADER.size + _CHECKSUM_SIZE or crc32(record) != _INTACT:
        raise ValueError("the record is damaged")
    record_format, kind, expires_at = _unpack_header(record)
    if record_format != RECORD_FORMAT or kind > MISSING:
        raise ValueError(f"the record is of format {record_format}, kind {kind}")
    return record[_HEADER.size : -_CHECKSUM_SIZE] if kind == VALUE else None, expires_at


def unpack_values(records: list[bytes], now: float) -> tuple[list[bytes], list[float]]:
    """The payloads and expiries of the records, up to the first that has no live value."""
    payloads, expiries, start, end = [], [], _HEADER.size, _CHECKSUM_SIZE
    for record in records:
        if len(record) < start + end or crc32(record) != _INTACT:
            break
        record_format, kind, expires_at = _unpack_header(record)
        if record_format != RECORD_FORMAT or kind != VALUE or not expires_at > now:
            break
        payloads.append(record[start:-end])
        expiries.append(expires_at)
    return payloads, expiries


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
