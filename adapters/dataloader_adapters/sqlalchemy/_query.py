"""A batch's statement, and which item each of its rows belongs to."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import BigInteger, ColumnExpressionArgument, Integer, bindparam, inspect, select
from sqlalchemy.orm import QueryableAttribute, Session
from sqlalchemy.sql.base import ExecutableOption

from dataloader_adapters.sqlalchemy._refresh import (
    noting_new_objects,
    refresh_from_row,
    refresh_unselected,
    selected_properties,
)

_VALUES = "dataloader_values"


class Query:
    def __init__(
        self,
        model: type[Any],
        column: QueryableAttribute[Any],
        *,
        where: ColumnExpressionArgument[bool] | None,
        order_by: Sequence[Any],
        options: Sequence[ExecutableOption],
        refreshes: bool,
    ) -> None:
        self._refreshed = selected_properties(inspect(model), options) if refreshes else []
        attributes = [getattr(model, prop.key) for prop in self._refreshed]
        keys = [prop.key for prop in self._refreshed]
        # Rows are matched by what the database holds: the attribute may have an unflushed change.
        if column.key in keys:
            self._matched = keys.index(column.key)
        else:
            self._matched = len(attributes)
            attributes.append(column)
        # asyncpg refuses a parameter that is too large for the column's own integer type.
        value_type = BigInteger() if isinstance(column.type, Integer) else column.type
        values = bindparam(_VALUES, expanding=True, type_=value_type)
        # With the model last, SQLAlchemy selects each column once.
        statement = select(*attributes, model).where(column.in_(values))
        if where is not None:
            statement = statement.where(where)
        self._statement = statement.order_by(*order_by).options(*options)

    def run(self, session: Session, values: list[Any]) -> dict[Any, list[Any]]:
        """The objects for each value. Every row has been read when this returns."""
        found: dict[Any, list[Any]] = {value: [] for value in values}
        for row in self._rows(session, values):
            value = values[0] if len(values) == 1 else row[self._matched]
            if value not in found:
                # The database's equality is wider than Python's, as with a case-blind collation.
                return {value: self.run(session, [value])[value] for value in values}
            found[value].append(row[-1])
        return found

    def _rows(self, session: Session, values: list[Any]) -> Sequence[Any]:
        with noting_new_objects(session) as new:
            result = session.execute(self._statement, {_VALUES: values})
            rows = result.unique(lambda row: id(row[-1])).all()
        if self._refreshed:
            held = [row for row in rows if id(row[-1]) not in new]
            for row in held:
                refresh_from_row(row[-1], self._refreshed, row)
            refresh_unselected(session, [row[-1] for row in held], self._refreshed)
        return rows
