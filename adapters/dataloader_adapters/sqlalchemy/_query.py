"""A batch's statement, and how its rows reach the objects that a session already holds."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import BigInteger, ColumnExpressionArgument, Integer, bindparam, inspect, select
from sqlalchemy.orm import ColumnProperty, Mapper, QueryableAttribute, Session
from sqlalchemy.orm.attributes import set_committed_value
from sqlalchemy.sql.base import ExecutableOption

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
        self._mapper: Mapper[Any] = inspect(model)
        self._refreshed = _selected_properties(self._mapper, options) if refreshes else []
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
        result = session.execute(self._statement, {_VALUES: values})
        for row in result.unique(lambda row: id(row[-1])).all():
            if self._refreshed:
                self._refresh(row[-1], row)
            value = values[0] if len(values) == 1 else row[self._matched]
            if value not in found:
                # The database's equality is wider than Python's, as with a case-blind collation.
                return {value: self.run(session, [value])[value] for value in values}
            found[value].append(row[-1])
        return found

    def _refresh(self, instance: object, row: Sequence[Any]) -> None:
        """Bring the columns that have no unflushed change up to date.

        `populate_existing` would drop such changes, even one made while the statement ran, and
        unload the relationships that other code has loaded.
        """
        state: Any = inspect(instance)
        held = state.dict
        changed = []
        for prop, value in zip(self._refreshed, row, strict=False):
            old = held.get(prop.key, value)
            column = prop.columns[0]
            if old is value or column.type.compare_values(old, value):
                continue
            # An edit must be flushed against the version that it was made on.
            guards_an_edit = state.modified and column is self._mapper.version_id_col
            if prop.key in state.unmodified and not guards_an_edit:
                set_committed_value(instance, prop.key, value)
                changed.append(prop.key)
        if changed:  # composites and mutable types rebuild themselves on this event
            state.manager.dispatch.refresh(state, None, changed)


def _selected_properties(
    mapper: Mapper[Any], options: Sequence[ExecutableOption]
) -> list[ColumnProperty[Any]]:
    """The model's columns, less those that the mapping or an option defers."""
    if not options:
        return [prop for prop in mapper.column_attrs if not prop.deferred]
    compiled: Any = select(mapper).options(*options).compile()
    selected = set(compiled.compile_state.statement.selected_columns)
    return [prop for prop in mapper.column_attrs if not selected.isdisjoint(prop.columns)]
