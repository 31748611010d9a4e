"""Which values of one column can be sent: a bad parameter would fail its whole batch."""

import reprlib
import sys
from collections.abc import Callable, Hashable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any
from uuid import UUID

from sqlalchemy import Dialect, Enum, Integer, Uuid
from sqlalchemy.orm import QueryableAttribute
from sqlalchemy.types import TypeEngine

from dataloader_adapters._refusing import UNSENDABLE_TEXT
from dataloader_adapters.sqlalchemy._column_types import (
    Layers,
    compares_as_python_does,
    is_decimal,
    is_float,
    python_type,
)

# To Python, `True` is an int and a datetime is a date.
_FALSE_FRIENDS: dict[type, type] = {int: bool, float: bool, Decimal: bool, date: datetime}
_ALSO_ACCEPTED: dict[type, tuple[type, ...]] = {float: (int,), Decimal: (int,)}
# Drivers take these too, and custom types rely on it.
_ALSO_FROM_DECORATORS: dict[type, tuple[type, ...]] = {
    float: (int, Decimal),
    Decimal: (int, float),
    UUID: (str,),
    bytes: (bytearray, memoryview),
}
_FULLY_CHECKED = (bool, int, float, Decimal, str, bytes, UUID, datetime, date, time, timedelta)
# PostgreSQL's limits on the digits before and after the point, the widest of any database.
_MAX_WHOLE_DIGITS, _MAX_FRACTION_DIGITS = 131_072, 16_383


class Values:
    """`dialect` is called at the first value that needs it: a session may be bound late."""

    def __init__(self, column: QueryableAttribute[Any], dialect: Callable[[], Dialect]) -> None:
        self._column = column
        self._get_dialect = dialect
        self._declared = column.type  # once: an attribute's lookup costs more than the checks
        self._simple = compares_as_python_does(self._declared)
        self._holds_integers = self._simple and isinstance(self._declared, Integer)

    @cached_property
    def _dialect(self) -> Dialect:
        return self._get_dialect()

    @cached_property
    def _layers(self) -> Layers:
        return Layers(self._declared, self._dialect)

    @cached_property
    def _base(self) -> TypeEngine[Any]:
        return self._declared if self._simple else self._layers.base

    @cached_property
    def _type(self) -> type:
        return python_type(self._base)

    @property
    def database_may_refuse(self) -> bool:
        """True for a type whose rules only PostgreSQL knows, such as INET or an extension's."""
        if self._simple or self._dialect.name != "postgresql":
            return False
        known = self._type in _FULLY_CHECKED or isinstance(self._base, Enum)
        return not known or self._layers.converts_in_sql

    def read(self, value: Any) -> tuple[Hashable, Any]:
        """The value's identity, and its parameter, which is `None` if no row can hold it.

        Raises `TypeError` or `ValueError` for what is no value of this column.
        """
        if self._holds_integers and type(value) is int and -(2**63) <= value < 2**63:
            return value, value  # the commonest item, spared three calls
        if value is None:
            return None, None
        if self._simple or not self._layers.decorators:
            self._check_type(value, _ALSO_ACCEPTED)
            value = self._normal(value)
            return value, self._parameter(value)
        # A custom type is the judge of its own values. Its `python_type` is often its base's.
        stored = self._converted(self._layers.undecorated, value)
        if stored is None:
            return value, None
        if not isinstance(self._base, (Enum, Uuid)) or not isinstance(stored, (str, UUID)):
            self._check_type(stored, _ALSO_FROM_DECORATORS)
        return value, self._parameter(self._normal(stored))

    def _check_type(self, value: Any, also: dict[type, tuple[type, ...]]) -> None:
        expected = self._type
        if type(value) is not expected and (
            not isinstance(value, (expected, *also.get(expected, ())))
            or isinstance(value, _FALSE_FRIENDS.get(expected, ()))
        ):
            problem = f"holds {expected.__name__}, not {type(value).__name__}"
            raise TypeError(self._about(problem, value))

    def _normal(self, value: Any) -> Any:
        """One spelling for each value that the column can tell apart."""
        if isinstance(value, str):
            if UNSENDABLE_TEXT.search(value):
                problem = "cannot be searched for NUL or a surrogate"
                raise ValueError(self._about(problem, value))
            if isinstance(self._base, Uuid):
                try:
                    return UUID(value) if self._base.as_uuid else str(UUID(value))
                except ValueError:
                    raise ValueError(self._about("holds UUIDs, and this is none", value)) from None
        elif isinstance(value, (datetime, time)):
            return self._normal_time(value)
        return value

    def _normal_time(self, value: datetime | time) -> datetime | time:
        if self._dialect.name == "sqlite":  # SQLAlchemy stores the clock's reading alone
            return value.replace(tzinfo=None)
        if self._dialect.driver == "asyncpg" and self._type in (datetime, time):
            aware, has_zone = value.utcoffset() is not None, getattr(self._base, "timezone", False)
            if aware and not has_zone:
                raise ValueError(self._about("has no time zone, and this has one", value))
            if has_zone and not aware and isinstance(value, time):
                raise ValueError(self._about("has a time zone, and this has none", value))
            if has_zone and isinstance(value, datetime):
                self._converted(lambda moment: moment.astimezone(UTC), value)
        return value

    def _parameter(self, value: Any) -> Any:
        base = self._base
        if isinstance(base, Integer) and isinstance(value, int):
            bits = 64 if getattr(self._declared, "unsigned", False) else 63
            if not -(2**63) <= value < 2**bits:
                return None
        elif is_float(base):
            if isinstance(value, int) and abs(value) > sys.float_info.max:
                return None
        elif is_decimal(base):
            # A float's shortest digits, as 1.23 is not exactly what a NUMERIC holds.
            value = Decimal(repr(float(value)) if isinstance(value, float) else value)
            exponent = value.as_tuple().exponent
            if isinstance(exponent, int) and (
                value.adjusted() >= _MAX_WHOLE_DIGITS or -exponent > _MAX_FRACTION_DIGITS
            ):
                return None
        elif isinstance(base, Enum) and not _is_member(value, base):
            return None
        if not self._simple:
            self._converted(self._layers.for_driver, value)
        return value

    def _converted(self, convert: Callable[[Any], Any], value: Any) -> Any:
        try:
            return convert(value)
        except Exception as error:
            kind = TypeError if isinstance(error, (TypeError, AttributeError)) else ValueError
            problem = f"cannot hold this value ({type(error).__name__}: {error})"
            raise kind(self._about(problem, value)) from error

    def _about(self, problem: str, value: object) -> str:
        return f"{self._column} {problem}: {reprlib.repr(value)}"


def _is_member(value: object, enum: Enum) -> bool:
    return isinstance(value, enum.enum_class or ()) or value in enum.enums
