"""Keys as msgpack, in one canonical form: two keys have the same bytes exactly if they are equal.

A tuple is a plain array, since a key holds no list.
"""

import math
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, Final
from uuid import UUID

import msgpack

from dataloader.codec.values import (
    MARKERS,
    Marker,
    check_lengths,
    pack,
    pack_scalar,
    unpack_extension,
)

# Keys arrive from the network, so the work that one can ask for is bounded.
MAX_DEPTH: Final = 32
MAX_SET_SIZE: Final = 256
MAX_DIGITS: Final = 1_000
_TOO_LARGE: Final = 10**MAX_DIGITS

# `datetime` comes before `date`, which is its base.
_BASES: Final = (int, str, bytes, tuple, float, Decimal, UUID, datetime, date, frozenset)


def encode_key(key: object) -> bytes:
    """Raises `TypeError` for a type with no rule, and `ValueError` for NaN or past a limit."""
    return pack(key if type(key) is str else _canonical(key, MAX_DEPTH))


def decode_key(data: bytes) -> Any:
    """A key equal to the one encoded. Raises `ValueError` for bytes that are not a key."""
    try:
        check_lengths(data)
        key = msgpack.unpackb(
            data,
            ext_hook=unpack_extension,
            list_hook=_unpack_array,
            max_map_len=0,
            unicode_errors="surrogatepass",
        )
    except msgpack.StackError:
        raise ValueError(f"not a key: it is nested over {MAX_DEPTH} deep") from None
    except Exception as error:
        # Not its text, which may quote a path on this machine.
        raise ValueError(f"not a key ({type(error).__name__})") from error
    try:
        _canonical(key, MAX_DEPTH)
    except (TypeError, ValueError) as error:
        raise ValueError(f"not a key: {error}") from None
    return key


def _unpack_array(elements: list[Any]) -> Any:
    if not elements or type(elements[0]) is not Marker:
        return tuple(elements)
    _check_set_size(len(elements) - 1)
    return elements[0].build(elements[1:])


def _check_set_size(size: int) -> None:
    if size > MAX_SET_SIZE:
        raise ValueError(f"a set in a key may have at most {MAX_SET_SIZE} members")


def _canonical(key: Any, depth: int) -> Any:
    kind: Any = type(key)
    if kind is str or key is None or (kind is int and -(2**63) <= key < 2**64):
        return key
    # A subclass that compares as its base does (a named tuple, an IntEnum) is the same key.
    base = next((base for base in _BASES if isinstance(key, base)), None)
    if base is None or kind.__eq__ is not base.__eq__:
        raise TypeError(f"{kind.__qualname__} is not a type that a key can be encoded from")
    if base is int or base is float or base is Decimal:
        return _canonical_number(key)
    if base is str or base is bytes:
        return key
    if base is UUID:
        return pack_scalar(UUID(int=key.int))
    if base is date:
        return pack_scalar(date.fromordinal(key.toordinal()))
    if base is datetime:
        return pack_scalar(_canonical_moment(key))
    if not depth:
        raise ValueError(f"it is nested over {MAX_DEPTH} deep")
    members = [_canonical(member, depth - 1) for member in key]
    if base is tuple:
        return members
    _check_set_size(len(members))
    return [MARKERS[frozenset], *sorted(members, key=pack)]


def _canonical_number(number: int | float | Decimal) -> Any:
    """An int if it is whole, else a float if one equals it, else a Decimal with no end zeros."""
    if isinstance(number, Decimal):
        if number.is_nan():
            raise ValueError("NaN equals nothing, so it cannot be a key")
        sign, digits, exponent = number.as_tuple()
        if isinstance(exponent, int) and number:
            if len(digits) + abs(exponent) > 2 * MAX_DIGITS:
                raise ValueError(f"a number in a key may have at most {MAX_DIGITS} digits")
            kept = len(bytes(digits).rstrip(b"\0"))
            exponent += len(digits) - kept
            if exponent >= 0:
                return _canonical_number(int(Decimal((sign, digits[:kept], 0))) * 10**exponent)
            if number != Decimal.from_float(float(number)):
                return pack_scalar(Decimal((sign, digits[:kept], exponent)))
        number = float(number)
    if isinstance(number, float):
        if math.isnan(number):
            raise ValueError("NaN equals nothing, so it cannot be a key")
        if not number.is_integer():
            return float(number)
    whole = int(number)
    if abs(whole) >= _TOO_LARGE:
        raise ValueError(f"a number in a key may have at most {MAX_DIGITS} digits")
    return whole if -(2**63) <= whole < 2**64 else pack_scalar(whole)


def _canonical_moment(moment: datetime) -> datetime:
    aware = moment.utcoffset() is not None
    if aware:
        try:
            moment = moment.astimezone(UTC)
        except OverflowError:
            raise ValueError("the moment is outside the years 1 to 9999 in UTC") from None
    return datetime.combine(moment.date(), moment.time().replace(fold=0), UTC if aware else None)
