"""Keys as msgpack, in one canonical form: two keys have the same bytes exactly if they are equal.

A tuple is a plain array, since a key holds no list. The one exception to the rule is a zoned
`datetime` in an hour that daylight saving repeats or skips: see `spellings`.
"""

import dataclasses
import math
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, Final
from uuid import UUID

import msgpack

from dataloader.codec.values import (
    BIG_INT,
    DECIMAL,
    MARKERS,
    Marker,
    check_lengths,
    pack,
    pack_each,
    pack_scalar,
    unpack_extension,
)

# Keys arrive from the network, so the work that one can ask for is bounded.
MAX_DEPTH: Final = 32
MAX_SET_SIZE: Final = 256
MAX_DIGITS: Final = 1_000
MAX_AMBIGUOUS_MOMENTS: Final = 6
_MAX_NUMBER_BYTES: Final = 3 * MAX_DIGITS
_TOO_LARGE: Final = 10**MAX_DIGITS

# These name a class, and decoding never looks one up, so they only encode.
ENUM_MEMBER, DATACLASS = 11, 12

# `datetime` comes before `date`, which is its base.
_BASES: Final = (int, str, bytes, tuple, float, Decimal, datetime, date, time, timedelta, frozenset)
_SAMPLES: Final = (
    *(None, 0, 0.5, Decimal(0), "", b"", (), frozenset[int](), UUID(int=0)),
    *(datetime(2000, 1, 1), date(2000, 1, 1), time(), timedelta()),
)


def encode_key(key: object) -> bytes:
    """Raises `TypeError` for a type with no rule, and `ValueError` for NaN or past a limit."""
    return pack(key if type(key) is str else _Walk().canonical(key, MAX_DEPTH))


def encode_plain_keys(keys: Sequence[Any]) -> list[bytes] | None:
    """`encode_key` of each, with no Python call for each, if all are `str` or all small `int`."""
    kinds = set(map(type, keys))
    if kinds == {str} or (kinds == {int} and min(keys) >= -(2**63) and max(keys) < 2**64):
        return pack_each(keys)
    return None


def spellings(key: object) -> tuple[list[bytes], bool]:
    """The bytes of every key equal to this, its own first, and whether they decode to its equal.

    Python holds the two 01:30s of a night on which the clocks go back to be equal, and equal to
    no time in another zone. They are different moments, so each is encoded as its own.
    """
    walk = _Walk()
    found = [pack(walk.canonical(key, MAX_DEPTH))]
    if walk.ambiguous_moments > MAX_AMBIGUOUS_MOMENTS:
        raise ValueError(f"it has over {MAX_AMBIGUOUS_MOMENTS} times that are in a change of clock")
    for flips in range(1, 2**walk.ambiguous_moments):
        found.append(pack(_Walk(flips).canonical(key, MAX_DEPTH)))
    return found, not (walk.names_a_class or walk.ambiguous_moments)


def may_equal_a_key(item: Any, depth: int = MAX_DEPTH) -> bool:
    """Whether an item that cannot be encoded may equal one that can, as `Fraction(7)` does."""
    if depth < 0:  # whatever equals it is too deep as well
        return False
    names = _compared_fields(type(item))
    if names is not None:
        return all(may_equal_a_key(getattr(item, name), depth - 1) for name in names)
    equals: Any = type(item).__eq__
    if equals in (tuple.__eq__, frozenset.__eq__):
        return all(may_equal_a_key(member, depth - 1) for member in item)
    if isinstance(item, Enum):
        return True
    try:
        # Most classes decline to be compared with another type. NaN does not equal itself.
        return item == item and any(equals(item, each) is not NotImplemented for each in _SAMPLES)
    except Exception:
        return True


def decode_key(data: bytes) -> Any:
    """A key equal to the one encoded. Raises `ValueError` for bytes that are not a key.

    It also does for an enum member or a dataclass, as bytes never choose a class to build.
    """
    try:
        check_lengths(data)
        key = msgpack.unpackb(
            data,
            ext_hook=_unpack_extension,
            list_hook=_unpack_array,
            max_map_len=0,
            unicode_errors="surrogatepass",
        )
    except msgpack.StackError:
        raise ValueError(f"not a key: it is nested over {MAX_DEPTH} deep") from None
    except NamesAClass:
        raise
    except Exception as error:
        # Not its text, which may quote a path on this machine.
        raise ValueError(f"not a key ({type(error).__name__})") from error
    try:
        _check(key, MAX_DEPTH)
    except (TypeError, ValueError) as error:
        raise ValueError(f"not a key: {error}") from None
    return key


class NamesAClass(ValueError):
    """The bytes are a key's, but only a process that holds that key can tell which."""


def _unpack_extension(code: int, data: bytes) -> Any:
    if code in (ENUM_MEMBER, DATACLASS):
        raise NamesAClass("not a key that can be rebuilt: it has an enum member or a dataclass")
    if code in (BIG_INT, DECIMAL) and len(data) > _MAX_NUMBER_BYTES:
        raise ValueError("the number is too long")
    return unpack_extension(code, data)


def _unpack_array(elements: list[Any]) -> Any:
    if not elements or type(elements[0]) is not Marker:
        return tuple(elements)
    _check_set_size(len(elements) - 1)
    return elements[0].build(elements[1:])


def _check(key: Any, depth: int) -> None:
    """Raise as encoding would, without building a second copy of the key."""
    if depth and type(key) in (tuple, frozenset):
        for member in key:
            _check(member, depth - 1)
    else:
        _Walk().canonical(key, depth)


def _check_set_size(size: int) -> None:
    if size > MAX_SET_SIZE:
        raise ValueError(f"a set in a key may have at most {MAX_SET_SIZE} members")


class _Walk:
    """One pass over a key. Bit n of `flips` takes the other fold of its nth ambiguous moment."""

    __slots__ = ("_flips", "ambiguous_moments", "names_a_class")

    def __init__(self, flips: int = 0) -> None:
        self._flips = flips
        self.ambiguous_moments = 0
        self.names_a_class = False

    def canonical(self, key: Any, depth: int) -> Any:
        kind: Any = type(key)
        if kind is str or key is None or (kind is int and -(2**63) <= key < 2**64):
            return key
        if isinstance(key, UUID):
            return pack_scalar(key if kind is UUID else _stand_in(key, UUID(int=key.int)))
        # A subclass that compares as its base does (a named tuple, an IntEnum) is the same key.
        base = next((base for base in _BASES if isinstance(key, base)), None)
        if base is None or kind.__eq__ is not base.__eq__:
            return self._other(key, depth)
        if base is int or base is float or base is Decimal:
            return _canonical_number(key)
        if base is str or base is bytes:
            return key
        if base is date:
            return pack_scalar(date.fromordinal(key.toordinal()))
        if base is datetime:
            return pack_scalar(self._moment(key))
        if base is timedelta:
            return pack_scalar(timedelta(key.days, key.seconds, key.microseconds))
        if base is time:
            if key.utcoffset() is not None:
                raise ValueError("a time in a key may have no offset from UTC")
            return pack_scalar(time(key.hour, key.minute, key.second, key.microsecond))
        members = self._members(key, depth)
        if base is tuple:
            return members
        _check_set_size(len(members))
        return [MARKERS[frozenset], *sorted(members, key=pack)]

    def _members(self, members: Any, depth: int) -> list[Any]:
        if not depth:
            raise ValueError(f"it is nested over {MAX_DEPTH} deep")
        return [self.canonical(member, depth - 1) for member in members]

    def _other(self, key: Any, depth: int) -> Any:
        kind: Any = type(key)
        if kind.__module__ == "numpy" and getattr(key, "shape", None) == ():
            plain = key.item()
            if type(plain) is not kind:
                return self.canonical(_stand_in(key, plain), depth)
        # With no module, which differs between a script and those who import it.
        label = kind.__qualname__.encode()
        if isinstance(key, Enum) and kind.__eq__ is object.__eq__:
            self.names_a_class = True
            # A combination of flags may have no name.
            return [msgpack.ExtType(ENUM_MEMBER, label), key.name or int(key.value)]
        names = _compared_fields(kind)
        if names is None:
            raise _no_rule(key)
        self.names_a_class = True
        values = self._members([getattr(key, name) for name in names], depth)
        return [msgpack.ExtType(DATACLASS, label), *zip(names, values, strict=True)]

    def _moment(self, moment: datetime) -> datetime:
        aware = moment.utcoffset() is not None
        if aware:
            other = moment.replace(fold=1 - moment.fold)
            if other.utcoffset() != moment.utcoffset():
                moment = other if self._flips >> self.ambiguous_moments & 1 else moment
                self.ambiguous_moments += 1
            try:
                moment = moment.astimezone(UTC)
            except OverflowError:
                raise ValueError("the moment is outside the years 1 to 9999 in UTC") from None
        zone = UTC if aware else None
        return datetime.combine(moment.date(), moment.time().replace(fold=0), zone)


def _no_rule(key: object) -> TypeError:
    return TypeError(f"{type(key).__qualname__} is not a type that a key can be encoded from")


def _stand_in(key: object, plain: Any) -> Any:
    """The plain value of a driver's or numpy's, provided that a dict takes the two for one key."""
    if plain not in {key}:
        raise _no_rule(key)
    return plain


def _compared_fields(kind: type) -> list[str] | None:
    """The fields, sorted, if `==` is the one that `dataclass` wrote for a frozen class."""
    owner: Any = next(each for each in kind.__mro__ if "__eq__" in vars(each))
    options = vars(owner).get("__dataclass_params__")
    code = getattr(owner.__eq__, "__code__", None)
    # `dataclass` leaves a method that the class's body has, and compiles its own from a string.
    written_for_it = code is not None and code.co_qualname.startswith("__create_fn__.")
    if options is None or not options.frozen or not written_for_it:
        return None
    return sorted(field.name for field in dataclasses.fields(owner) if field.compare)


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
