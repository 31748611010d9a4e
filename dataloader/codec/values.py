"""Values as msgpack, keeping their exact types. Stored data depends on every constant here.

A tuple or a set is an array whose first element is an empty extension, not an extension that
holds msgpack of its own: unpacking those would recurse in C, as deep as the input asks.
"""

from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Final, Protocol
from uuid import UUID
from zoneinfo import ZoneInfo

import msgpack

MAX_DEPTH: Final = 128

TUPLE, SET, FROZENSET, BIG_INT, DECIMAL, UUID_BYTES, DATE, DATETIME = range(1, 9)
MARKERS: Final = {
    kind: msgpack.ExtType(code, b"")
    for kind, code in ((tuple, TUPLE), (set, SET), (frozenset, FROZENSET))
}
_NATIVE: Final = frozenset({type(None), bool, float, str, bytes})


class Codec(Protocol):
    """Turns a loader's values into bytes and back."""

    def encode(self, value: Any, /) -> bytes: ...

    def decode(self, data: bytes, /) -> Any: ...


def encode(value: object) -> bytes:
    """Raises `TypeError` for a type that would not come back as itself, subclasses included."""
    return pack(_packable(value, MAX_DEPTH))


def decode(data: bytes) -> Any:
    """Raises `ValueError` for bytes that it cannot read."""
    try:
        return msgpack.unpackb(
            data,
            ext_hook=unpack_extension,
            list_hook=unpack_array,
            strict_map_key=False,
            unicode_errors="surrogatepass",
        )
    except Exception as error:
        raise ValueError(f"not an encoded value ({type(error).__name__})") from error


def pack(packable: object) -> bytes:
    data: bytes = msgpack.packb(packable, unicode_errors="surrogatepass")
    return data


def _packable(value: Any, depth: int) -> Any:
    kind = type(value)
    if kind in _NATIVE or (kind is int and -(2**63) <= value < 2**64):
        return value
    if kind in _SCALARS:
        return pack_scalar(value)
    if not depth:
        raise ValueError(f"the value contains itself, or is nested over {MAX_DEPTH} deep")
    depth -= 1
    if kind is dict:
        return {_packable(key, depth): _packable(each, depth) for key, each in value.items()}
    if kind is list:
        return [_packable(each, depth) for each in value]
    if kind in MARKERS:  # a tuple, so that it can be a dict's key; it is packed as an array
        return (MARKERS[kind], *[_packable(each, depth) for each in value])
    raise TypeError(f"{kind.__qualname__} is not a type that the built-in codec encodes")


def _datetime_text(moment: datetime) -> bytes:
    zone = moment.tzinfo.key if isinstance(moment.tzinfo, ZoneInfo) else None
    return f"{moment.isoformat()} {moment.fold} {zone or ''}".encode()


def _parse_datetime(data: bytes) -> datetime:
    text, fold, zone = data.decode().split(" ", 2)
    moment = datetime.fromisoformat(text)
    return moment.replace(fold=int(fold), tzinfo=ZoneInfo(zone) if zone else moment.tzinfo)


_SCALARS: Final[dict[type, tuple[int, Callable[[Any], bytes]]]] = {
    int: (BIG_INT, lambda number: number.to_bytes(number.bit_length() // 8 + 1, signed=True)),
    Decimal: (DECIMAL, lambda number: str(number).encode()),
    UUID: (UUID_BYTES, lambda uuid: uuid.bytes),
    date: (DATE, lambda day: day.isoformat().encode()),
    datetime: (DATETIME, _datetime_text),
}


class Marker:
    def __init__(self, build: Callable[[list[Any]], Any]) -> None:
        self.build = build


_PARSERS: Final[dict[int, Callable[[bytes], Any]]] = {
    TUPLE: lambda data: Marker(tuple),
    SET: lambda data: Marker(set),
    FROZENSET: lambda data: Marker(frozenset),
    BIG_INT: lambda data: int.from_bytes(data, signed=True),
    DECIMAL: lambda data: Decimal(data.decode()),
    UUID_BYTES: lambda data: UUID(bytes=data),
    DATE: lambda data: date.fromisoformat(data.decode()),
    DATETIME: _parse_datetime,
}


def pack_scalar(value: Any) -> msgpack.ExtType:
    code, to_bytes = _SCALARS[type(value)]
    return msgpack.ExtType(code, to_bytes(value))


def unpack_extension(code: int, data: bytes) -> Any:
    return _PARSERS[code](data)


def unpack_array(elements: list[Any]) -> Any:
    if elements and type(elements[0]) is Marker:
        return elements[0].build(elements[1:])
    return elements
