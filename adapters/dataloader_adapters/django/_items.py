"""Which items a field can be compared with: one bad parameter would fail its whole batch."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Callable, Hashable, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import models

from dataloader_adapters._refusing import UNSENDABLE_TEXT, Refused

_MAX_DECIMAL_DIGITS = 1000  # on each side of the point: PostgreSQL's largest precision

# The first that a field is an instance of, what it takes, and what Python counts as that too.
_TYPES: list[tuple[type, tuple[type, ...], tuple[type, ...]]] = [
    (models.IntegerField, (int,), (bool,)),
    (models.CharField, (str,), ()),
    (models.TextField, (str,), ()),
    (models.GenericIPAddressField, (str,), ()),
    (models.UUIDField, (UUID, str), ()),
    (models.BooleanField, (bool,), ()),
    (models.FloatField, (float, int), (bool,)),
    (models.DecimalField, (Decimal, int), (bool,)),
    (models.DateTimeField, (datetime,), ()),
    (models.DateField, (date,), (datetime,)),
    (models.TimeField, (time,), ()),
    (models.DurationField, (timedelta,), ()),
    (models.BinaryField, (bytes,), ()),
]


def is_built_in(column: models.Field[Any, Any]) -> bool:
    """A field of the application's own may take any type, and compare in any way."""
    return type(column).__module__.startswith("django.")


def is_integer(column: models.Field[Any, Any]) -> bool:
    return isinstance(column, models.IntegerField) and is_built_in(column)


def identifier(
    columns: Sequence[models.Field[Any, Any]], label: str, key: Callable[[Any], Any] | None
) -> Callable[[Any], Hashable]:
    """A function from an item to the value to look for: `None` for no rows, or a `Refused`.

    With several columns the value is a tuple.
    """
    checks = [_check_of(column, label) for column in columns]
    check = checks[0] if len(checks) == 1 else _check_of_tuples(checks, label)
    if key is None:
        return check
    return lambda item: None if item is None else check(key(item))


def _check_of_tuples(
    checks: list[Callable[[Any], Hashable]], label: str
) -> Callable[[Any], Hashable]:
    def check(item: Any) -> Hashable:
        if item is None:
            return None
        if not isinstance(item, tuple) or len(item) != len(checks):
            return _refuse(TypeError, f"{label} takes a tuple of {len(checks)} values", item)
        values = tuple(check(part) for check, part in zip(checks, item, strict=True))
        for value in values:
            if isinstance(value, Refused):
                return value
        return None if any(value is None for value in values) else values

    return check


def _check_of(column: models.Field[Any, Any], label: str) -> Callable[[Any], Hashable]:
    accepted: tuple[type, ...] = (object,)
    excluded: tuple[type, ...] = ()
    if is_built_in(column):
        kinds = (types for kind, *types in _TYPES if isinstance(column, kind))
        accepted, excluded = next(kinds, [accepted, excluded])
    usual = int if is_integer(column) else None

    def check(item: Any) -> Hashable:
        if type(item) is usual or item is None:
            return item
        if not isinstance(item, accepted) or isinstance(item, excluded):
            cure = " (key=int converts)" if usual is int and isinstance(item, str) else ""
            problem = f"{label} takes {accepted[0].__name__}, not {type(item).__name__}{cure}"
            return _refuse(TypeError, problem, item)
        try:
            return _sendable(column, item)
        except Exception as error:  # a field's own code may raise anything
            kind = TypeError if isinstance(error, TypeError) else ValueError
            return _refuse(kind, f"{label} cannot be compared with this ({error})", item)

    return check


def _sendable(column: models.Field[Any, Any], item: Any) -> Hashable:
    if isinstance(column, models.UUIDField) and is_built_in(column):
        return column.to_python(item)  # type: ignore[no-any-return]
    if isinstance(item, (datetime, time)) and item.utcoffset() is not None:
        if isinstance(item, time) or not settings.USE_TZ:
            raise ValueError("the column has no time zone")
        item = item.astimezone(UTC)  # PostgreSQL refuses an offset of 16 hours or more
    prepared = column.get_prep_value(item)
    if isinstance(prepared, str) and UNSENDABLE_TEXT.search(prepared):
        raise ValueError("it has a NUL or a surrogate")
    if isinstance(prepared, float) and math.isnan(prepared):
        raise ValueError("it is not a number")
    if isinstance(prepared, Decimal) and not fits_a_numeric(prepared):
        raise ValueError("no column has so many digits")
    hash(item)
    return item  # type: ignore[no-any-return]


def fits_a_numeric(value: Decimal) -> bool:
    exponent = value.as_tuple().exponent
    return isinstance(exponent, int) and max(-exponent, value.adjusted()) <= _MAX_DECIMAL_DIGITS


def _refuse(error_type: type[Exception], problem: str, item: object) -> Refused:
    return Refused.of(item, error_type(f"{problem}: {reprlib.repr(item)}"))
