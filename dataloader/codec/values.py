"""Values as msgpack, keeping their exact types. Stored data depends on every constant here.

A tuple or a set is an array whose first element is an empty extension, not an extension that
holds msgpack of its own: unpacking those would recurse in C, as deep as the input asks.
"""

import os
import struct
import threading
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, Final, Protocol
from uuid import UUID
from zoneinfo import ZoneInfo

import msgpack

MAX_DEPTH: Final = 128

TUPLE, SET, FROZENSET, BIG_INT, DECIMAL, UUID_BYTES, DATE, DATETIME, TIME, TIMEDELTA = range(1, 11)
MARKERS: Final = {
    kind: msgpack.ExtType(code, b"")
    for kind, code in ((tuple, TUPLE), (set, SET), (frozenset, FROZENSET))
}
_NATIVE: Final = frozenset({type(None), bool, int, float, str, bytes})
_SMALL: Final = 4_096
# Looking up a zone takes memory for each part of its name. The longest real one has 38 letters.
_MAX_MOMENT_BYTES: Final = 160
_DURATION: Final = struct.Struct(">iII")
_ARRAY_HEADER: Final = struct.Struct(">BH")
_FENCE: Final = int.from_bytes(os.urandom(7))
_PACKED_FENCE: Final[bytes] = msgpack.packb(_FENCE)


class Codec(Protocol):
    """Turns a loader's values into bytes and back."""

    def encode(self, value: Any, /) -> bytes: ...

    def decode(self, data: bytes, /) -> Any: ...


def encode(value: object) -> bytes:
    """Raises `TypeError` for a type that would not come back as itself.

    That goes for subclasses too, except those of `UUID`, which database drivers return.
    """
    return pack(_packable(value, MAX_DEPTH))


def decode(data: bytes) -> Any:
    """Raises `ValueError` for bytes that it cannot read."""
    return _unpack(data, len(data))


def decode_each(payloads: Sequence[bytes]) -> list[Any]:
    """`decode` of each. Small ones are unpacked as one array, which takes a quarter less time."""
    count = len(payloads)
    if not 1 < 2 * count <= _SMALL or max(map(len, payloads)) > _SMALL:
        return list(map(decode, payloads))
    # If a payload is more or less than one value, a fence ends up out of its place.
    array = _PACKED_FENCE.join([_ARRAY_HEADER.pack(0xDC, 2 * count), *payloads])
    elements = _unpack(array, _SMALL)
    if elements[::2].count(_FENCE) != count:
        raise ValueError("not an encoded value")
    return elements[1::2]  # type: ignore[no-any-return]


def _unpack(data: bytes, longest: int) -> Any:
    try:
        if longest > _SMALL:
            check_lengths(data)
        return msgpack.unpackb(
            data,
            ext_hook=unpack_extension,
            list_hook=unpack_array,
            strict_map_key=False,
            unicode_errors="surrogatepass",
            max_array_len=longest,
        )
    except Exception as error:
        raise ValueError(f"not an encoded value ({type(error).__name__})") from error


def pack(packable: object) -> bytes:
    data: bytes = _packers.packer.pack(packable)
    if len(data) > _SMALL:
        _packers.renew()  # it would keep its grown buffer
    return data


def pack_each(packables: Sequence[object]) -> list[bytes]:
    packed: list[bytes] = list(map(_packers.packer.pack, packables))
    if max(map(len, packed), default=0) > _SMALL:
        _packers.renew()
    return packed


def check_lengths(data: bytes) -> None:
    """Walk the data without building it, as an array's claimed length is allocated at once."""
    unpacker = msgpack.Unpacker(max_buffer_size=len(data))
    unpacker.feed(data)
    unpacker.skip()


def _packable(value: Any, depth: int) -> Any:
    kind = type(value)
    if kind in _NATIVE:
        return value
    if kind in _SCALARS:
        return pack_scalar(value)
    if not depth:
        raise ValueError(f"the value contains itself, or is nested over {MAX_DEPTH} deep")
    depth -= 1
    if kind is dict:
        # A flat row needs no call for each field.
        if _NATIVE.issuperset(map(type, value.values())) and _NATIVE.issuperset(map(type, value)):
            return value
        return {_packable(key, depth): _packable(each, depth) for key, each in value.items()}
    if kind is list:
        if _NATIVE.issuperset(map(type, value)):
            return value
        return [_packable(each, depth) for each in value]
    if kind in MARKERS:  # a tuple, so that it can be a dict's key; it is packed as an array
        return (MARKERS[kind], *[_packable(each, depth) for each in value])
    if isinstance(value, UUID):
        return pack_scalar(UUID(int=value.int))
    raise TypeError(f"{kind.__qualname__} is not a type that the built-in codec encodes")


def _moment_text(moment: datetime | time) -> bytes:
    zone = moment.tzinfo.key if isinstance(moment.tzinfo, ZoneInfo) else None
    return _bounded(f"{moment.isoformat()} {moment.fold} {zone or ''}".encode())


def _parse_moment(kind: type[datetime | time], data: bytes) -> datetime | time:
    text, fold, zone = _bounded(data).decode().split(" ", 2)
    moment = kind.fromisoformat(text)
    return moment.replace(fold=int(fold), tzinfo=ZoneInfo(zone) if zone else moment.tzinfo)


def _bounded(moment: bytes) -> bytes:
    if len(moment) > _MAX_MOMENT_BYTES:
        raise ValueError("the time zone's name is too long")
    return moment


_SCALARS: Final[dict[type, tuple[int, Callable[[Any], bytes]]]] = {
    int: (BIG_INT, lambda number: number.to_bytes(number.bit_length() // 8 + 1, signed=True)),
    Decimal: (DECIMAL, lambda number: str(number).encode()),
    UUID: (UUID_BYTES, lambda uuid: uuid.bytes),
    date: (DATE, lambda day: day.isoformat().encode()),
    datetime: (DATETIME, _moment_text),
    time: (TIME, _moment_text),
    timedelta: (TIMEDELTA, lambda span: _DURATION.pack(span.days, span.seconds, span.microseconds)),
}


class Marker:
    def __init__(self, build: Callable[[list[Any]], Any]) -> None:
        self.build = build


_TUPLE, _SET, _FROZENSET = Marker(tuple), Marker(set), Marker(frozenset)
_PARSERS: Final[dict[int, Callable[[bytes], Any]]] = {
    TUPLE: lambda data: _TUPLE,
    SET: lambda data: _SET,
    FROZENSET: lambda data: _FROZENSET,
    BIG_INT: lambda data: int.from_bytes(data, signed=True),
    DECIMAL: lambda data: Decimal(data.decode()),
    UUID_BYTES: lambda data: UUID(bytes=data),
    DATE: lambda data: date.fromisoformat(data.decode()),
    DATETIME: lambda data: _parse_moment(datetime, data),
    TIME: lambda data: _parse_moment(time, data),
    TIMEDELTA: lambda data: timedelta(*_DURATION.unpack(data)),
}


def pack_scalar(value: Any) -> msgpack.ExtType:
    code, to_bytes = _SCALARS[type(value)]
    return msgpack.ExtType(code, to_bytes(value))


class _Packers(threading.local):
    """Building a packer takes longer than packing a row."""

    def __init__(self) -> None:
        self.renew()

    def renew(self) -> None:
        # `default` gets the integers that are too large for msgpack.
        self.packer = msgpack.Packer(default=pack_scalar, unicode_errors="surrogatepass")


_packers: Final = _Packers()


def unpack_extension(code: int, data: bytes) -> Any:
    return _PARSERS[code](data)


def unpack_array(elements: list[Any]) -> Any:
    if elements and type(elements[0]) is Marker:
        return elements[0].build(elements[1:])
    return elements
