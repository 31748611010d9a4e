"""The bytes of a record. Stored data depends on every constant here. It is compiled."""

import struct
from typing import Any, Final
from zlib import crc32

RECORD_FORMAT: Final = 1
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


def unpack_values(answers: list[Any], now: float) -> tuple[list[bytes], list[float]]:
    """The payloads and expiries of the answers, up to the first that is no live value."""
    payloads, expiries, start, end = [], [], _HEADER.size, _CHECKSUM_SIZE
    for record in answers:
        if type(record) is not bytes or len(record) < start + end or crc32(record) != _INTACT:
            break
        record_format, kind, expires_at = _unpack_header(record)
        if record_format != RECORD_FORMAT or kind != VALUE or not expires_at > now:
            break
        payloads.append(record[start:-end])
        expiries.append(expires_at)
    return payloads, expiries
