"""How an item becomes an identity in the cache and the parameters of a statement."""

import reprlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

from sqlalchemy import Dialect
from sqlalchemy.orm import QueryableAttribute

from dataloader_adapters._refusing import Refused
from dataloader_adapters.sqlalchemy._values import Values

# One for each column.
Parameters: TypeAlias = tuple[Any, ...]


class Items:
    """Items that are a column's value or, if `composite`, a tuple of several columns' values."""

    def __init__(
        self,
        columns: Sequence[QueryableAttribute[Any]],
        dialect: Callable[[], Dialect],
        key: Callable[[Any], Hashable] | None,
        *,
        composite: bool,
    ) -> None:
        if key is not None and not callable(key):
            raise TypeError(f"key must be callable, not {reprlib.repr(key)}")
        self._columns = columns
        self._values = [Values(column, dialect) for column in columns]
        self._key = key
        self._composite = composite

    def __str__(self) -> str:
        names = ", ".join(map(str, self._columns))
        return f"({names})" if self._composite else names

    @property
    def database_may_refuse(self) -> bool:
        return any(values.database_may_refuse for values in self._values)

    def read(self, item: Any) -> tuple[Hashable, Parameters | None]:
        """The item's identity or a `Refused`, and its parameters unless it can have no row."""
        value = item if self._key is None or item is None else self._key(item)
        try:
            if self._composite and value is not None:
                return self._read_tuple(value)
            identity, parameter = self._values[0].read(value)
        except (TypeError, ValueError) as error:
            return Refused.of(value, error), None
        return identity, None if parameter is None else (parameter,)

    def _read_tuple(self, value: object) -> tuple[Hashable, Parameters | None]:
        if not isinstance(value, tuple) or len(value) != len(self._values):
            raise TypeError(
                f"{self} takes a tuple of {len(self._values)} values, not {reprlib.repr(value)}"
            )
        identity, parameters = zip(*map(Values.read, self._values, value), strict=True)
        return identity, None if any(each is None for each in parameters) else parameters
