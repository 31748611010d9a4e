"""How a statement is limited to a batch's items, and says which item each row belongs to.

Only the database knows whether `kim` equals `Kim`. So the items are sent as a numbered table, which
the statement joins, and each row comes back with its item's number. For one column of integers or
UUIDs, where Python's equality is the database's, a plain `IN` does the same more cheaply.
"""

from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Dialect,
    Integer,
    Select,
    and_,
    bindparam,
    column,
    false,
    literal_column,
    null,
    select,
    union_all,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.orm import QueryableAttribute
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from dataloader_adapters.sqlalchemy._column_types import Layers, compares_as_python_does, unbounded
from dataloader_adapters.sqlalchemy._items import Parameters

_NAME = "dataloader_item"
_MAX_PADDED = 1024


def matching(
    columns: Sequence[QueryableAttribute[Any]],
    batch: Sequence[Parameters],
    dialect: Callable[[], Dialect],
) -> "InList | Numbered":
    if len(columns) == 1 and compares_as_python_does(columns[0].type):
        return InList(columns[0], batch)
    return Numbered(columns, batch, dialect())


class InList:
    def __init__(self, key: QueryableAttribute[Any], batch: Sequence[Parameters]) -> None:
        self._positions = {value: position for position, (value,) in enumerate(batch)}
        self.owner: ColumnElement[Any] = key.expression
        self.parameters: dict[str, Any] = {_NAME: list(self._positions)}

    def limit(self, statement: Select[Any]) -> Select[Any]:
        values = bindparam(_NAME, expanding=True, type_=unbounded(self.owner.type))
        return statement.where(self.owner.in_(values))

    def position(self, owner: Any) -> int:
        # SQLite returns text from a column that its table declares so, whatever the model says.
        return self._positions[owner if owner in self._positions else int(owner)]


class Numbered:
    def __init__(
        self,
        columns: Sequence[QueryableAttribute[Any]],
        batch: Sequence[Parameters],
        dialect: Dialect,
    ) -> None:
        # Padded with NULLs, which match nothing, so that few statements are compiled and prepared.
        size = len(batch) if len(batch) > _MAX_PADDED else 1 << (len(batch) - 1).bit_length()
        padded = [*batch, *[(None,) * len(columns)] * (size - len(batch))]
        self.parameters: dict[str, Any] = {
            f"{_NAME}_{row}_{index}": value
            for row, values in enumerate(padded)
            for index, value in enumerate(values)
        }
        samples = [
            select(each.property.columns[0]).where(false()).correlate(None).scalar_subquery()
            for each in columns
        ]
        self._table = _ItemTable(literal_column(str(size)), *samples).table_valued(
            column("column1", Integer), *(f"column{n + 2}" for n in range(len(columns)))
        )
        self.owner, *values = self._table.c
        # `op`, as a custom type's own `==` may expect a Python value.
        self._condition = and_(
            *(key.bool_op("=")(value) for key, value in zip(columns, values, strict=True))
        )
        # Rows are then found by `IN`, and an outer join, which cannot be reordered, numbers them.
        self._filter: ColumnElement[bool] | None = None
        if dialect.name == "sqlite" and len(columns) == 1 and _joins_badly(columns[0], size):
            self._filter = columns[0].in_(select(self._table.alias().c.column2))

    def limit(self, statement: Select[Any]) -> Select[Any]:
        if self._filter is None:
            return statement.join(self._table, self._condition)
        return statement.outerjoin(self._table, self._condition).where(self._filter)

    def position(self, owner: Any) -> int:
        return int(owner)


def _joins_badly(key: QueryableAttribute[Any], size: int) -> bool:
    """Whether SQLite, if the column has no index, would be slow or wrong at an inner join.

    For a few items it scans the table once for each. For more it builds an index, whose filter in
    some versions, such as 3.40, drops text that differs only in trailing spaces.
    """
    return size <= 64 or str(getattr(key.type, "collation", "")).upper() == "RTRIM"


class _ItemTable(FunctionElement[Any]):
    """Rows of a number and parameters. Unlike `values()`, it is compiled once for each size.

    Its arguments are the size, and for each column an empty subquery of that column. These make a
    first row, from which the database takes the parameters' types and collations.
    """

    inherit_cache = True
    name = "items"

    def rows(self, compiler: SQLCompiler) -> list[list[ColumnElement[Any]]]:
        size, *samples = self.clauses
        types = [Layers(sample.type, compiler.dialect) for sample in samples]
        numbered = [
            [
                literal_column(str(row)),
                *(each.parameter(f"{_NAME}_{row}_{index}") for index, each in enumerate(types)),
            ]
            for row in range(int(size.name))
        ]
        return numbered if compiler.dialect.name == "sqlite" else [[null(), *samples], *numbered]


@compiles(_ItemTable, "postgresql", "sqlite")
def _as_values(table: _ItemTable, compiler: SQLCompiler, **options: Any) -> str:
    rows = (", ".join(map(compiler.process, row)) for row in table.rows(compiler))
    return f"(VALUES ({'), ('.join(rows)}))"


@compiles(_ItemTable)
def _as_union(table: _ItemTable, compiler: SQLCompiler, **options: Any) -> str:
    selects = [
        select(*(value.label(f"column{n}") for n, value in enumerate(row, 1)))
        for row in table.rows(compiler)
    ]
    return f"({compiler.process(union_all(*selects), asfrom=True)})"
