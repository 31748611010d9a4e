"""Values of one declared type, by way of Pydantic.

The fields are kept in the built-in encoding rather than JSON, which would lose time zones, bytes
that are not text, NaN, and the types of whatever is declared as `Any`.
"""

import dataclasses
import types
import typing
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, Final
from uuid import UUID

import typing_extensions
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from dataloader import codec

_BUILT_IN: Final = frozenset(
    {type(None), bool, int, float, str, bytes, Decimal, date, datetime, time, timedelta}
)


class Typed:
    def __init__(self, kind: Any) -> None:
        self._adapter: TypeAdapter[Any] = TypeAdapter(_for_pydantic(kind, ()))
        # Pydantic gives a named tuple's fields by position, so their names are kept beside them.
        self._positions = sorted(set(_named_tuples(self._adapter.core_schema)))
        self._label = kind.__qualname__ if isinstance(kind, type) else str(kind)

    def encode(self, value: Any, /) -> bytes:
        # Pydantic's messages quote the value, and ours end up in logs.
        try:
            data = codec.encode([self._positions, _plain(self._fields(value))])
            again = self.decode(data)
        except ValueError as error:
            cure = f": declare it as {self._label} | None" if value is None else ""
            raise TypeError(f"the value is not a {self._label} that can be stored{cure}") from error
        if type(again) is not type(value) and not _same(again, value):
            raise TypeError(
                f"the value is a {type(value).__qualname__}, and typed({self._label}) would bring "
                f"it back as a {type(again).__qualname__}"
            )
        if not _same(again, value):
            raise TypeError(
                f"the value would not come back as the same {self._label}: has it a secret, a part "
                "of another type, an excluded or private field, or a validator that changes it?"
            )
        return data

    def decode(self, data: bytes, /) -> Any:
        match codec.decode(data):
            case list([self._positions, stored]):
                pass
            case _:
                raise ValueError(f"the data was not encoded as {self._label} is now")
        try:
            value = self._adapter.validate_python(
                stored, strict=False, by_alias=False, by_name=True
            )
        except ValidationError as error:
            raise ValueError(f"the data does not fit {self._label}") from error
        # A field added since would get its default, which is not what the source says.
        if _lacks_a_field(stored, self._fields(value)):
            raise ValueError(f"the data lacks a field of {self._label}")
        return value

    def _fields(self, value: Any) -> Any:
        return self._adapter.dump_python(value, by_alias=False, round_trip=True, warnings=False)


def _for_pydantic(kind: Any, within: tuple[type, ...]) -> Any:
    """With the `TypedDict` of `typing_extensions`, as on Python 3.11 Pydantic takes no other."""
    if typing.is_typeddict(kind) and kind not in within:
        hints = typing.get_type_hints(kind, include_extras=True)
        fields = {name: _for_pydantic(hint, (*within, kind)) for name, hint in hints.items()}
        for name in kind.__optional_keys__:
            if typing.get_origin(fields[name]) not in (typing.Required, typing.NotRequired):
                fields[name] = typing.NotRequired[fields[name]]
        return typing_extensions.TypedDict(kind.__name__, fields)  # type: ignore[operator]
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    changed = tuple(_for_pydantic(argument, within) for argument in arguments)
    if changed == arguments:
        return kind
    generic: Any = typing.Union if origin is types.UnionType else origin
    return generic[changed if len(changed) > 1 else changed[0]]


def _named_tuples(schema: Any) -> Iterator[tuple[str, ...]]:
    if isinstance(schema, type) and issubclass(schema, tuple):
        yield getattr(schema, "_fields", ())
    elif isinstance(schema, dict | list | tuple):
        for part in schema.values() if isinstance(schema, dict) else schema:
            yield from _named_tuples(part)


def _plain(value: Any) -> Any:
    """With only the types of the built-in codec. Validation restores the others."""
    if type(value) in _BUILT_IN or isinstance(value, UUID):
        return value
    if isinstance(value, Enum):
        return _plain(value.value)
    if isinstance(value, dict):
        return {_plain(key): _plain(each) for key, each in value.items()}
    for kind in (list, tuple, set, frozenset):
        if isinstance(value, kind):
            return kind(map(_plain, value))
    return to_jsonable_python(value, fallback=str)


def _lacks_a_field(stored: Any, fields: Any) -> bool:
    if stored == fields:
        return False
    if isinstance(stored, dict) and isinstance(fields, dict):
        fields = {_plain(name): each for name, each in fields.items()}
        return any(n not in stored or _lacks_a_field(stored[n], fields[n]) for n in fields)
    if isinstance(stored, list | tuple) and isinstance(fields, list | tuple):
        return len(stored) < len(fields) or any(map(_lacks_a_field, stored, fields))
    return False


def _same(one: Any, other: Any) -> bool:
    """Equal, allowing for NaN and for dataclasses that compare only some fields, or none."""
    if dataclasses.is_dataclass(other):
        names = [field.name for field in dataclasses.fields(other)]
        return type(one) is type(other) and all(
            _same(getattr(one, name), getattr(other, name)) for name in names
        )
    if isinstance(other, BaseModel):
        return type(one) is type(other) and _same(
            (dict(one), one.__pydantic_private__), (dict(other), other.__pydantic_private__)
        )
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple) and type(one) is type(other):
        return len(one) == len(other) and all(map(_same, one, other))
    return bool(one == other or (one != one and other != other))
