"""Which items can be sent to the database: one bad parameter would fail its whole batch."""

import re
import reprlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from sqlalchemy import Enum, Integer, Uuid
from sqlalchemy.orm import QueryableAttribute

_UNSENDABLE = re.compile("[\0\ud800-\udfff]")
# To Python, `True` is an int and a datetime is a date.
_FALSE_FRIENDS: dict[type, type] = {int: bool, float: bool, Decimal: bool, date: datetime}


@dataclass(frozen=True)
class Refused:
    """The identity of an item that fails. It keeps `7.0` from sharing the fate of `7`."""

    error_type: type[Exception]
    message: str
    text: str = field(repr=False)  # in full, as the message abbreviates it


class Items:
    def __init__(
        self, column: QueryableAttribute[Any], key: Callable[[Any], Hashable] | None
    ) -> None:
        self._column = column
        self._key = key
        self._sql_type = column.type
        try:
            self._type: type = column.type.python_type
        except NotImplementedError:
            self._type = object
        self._accepted = (self._type, int) if self._type in (float, Decimal) else self._type
        self._excluded = _FALSE_FRIENDS.get(self._type, ())

    def value_of(self, item: Any) -> Hashable:
        """What the column is compared with, or a `Refused`. It is the loader's `key` too."""
        if item is None:
            return None
        value = item if self._key is None else self._key(item)
        if value is None:
            return None
        if not isinstance(value, self._accepted) or isinstance(value, self._excluded):
            problem = f"holds {self._type.__name__}, not {type(value).__name__}"
            return self._refuse(TypeError, problem, value)
        if isinstance(value, str):
            if _UNSENDABLE.search(value):
                return self._refuse(ValueError, "cannot be searched for NUL or a surrogate", value)
            if isinstance(self._sql_type, Uuid):
                try:
                    return str(UUID(value))
                except ValueError:
                    return self._refuse(ValueError, "holds UUIDs, and this is none", value)
        return value

    def could_match(self, value: Any) -> bool:
        """False where no row can hold the value, and a driver may raise rather than say so."""
        if value is None or isinstance(value, Refused):
            return False
        if isinstance(self._sql_type, Integer):
            bits = 64 if getattr(self._sql_type, "unsigned", False) else 63
            return bool(-(2**63) <= value < 2**bits)
        if isinstance(self._sql_type, Enum) and self._type is str:
            return value in self._sql_type.enums
        return True

    def _refuse(self, error_type: type[Exception], problem: str, value: object) -> Refused:
        return Refused(error_type, f"{self._column} {problem}: {reprlib.repr(value)}", repr(value))
