"""Where a loader's rows come from: one model, or the far side of a relationship."""

import reprlib
from collections.abc import Iterable, Iterator, Sequence
from inspect import isfunction
from typing import Any

from sqlalchemy import (
    ClauseElement,
    ColumnClause,
    ColumnElement,
    FromClause,
    Join,
    Select,
    SelectBase,
    inspect,
    orm,
    select,
    tuple_,
)
from sqlalchemy.orm import Mapper, QueryableAttribute, RelationshipProperty
from sqlalchemy.sql import operators
from sqlalchemy.sql.expression import Grouping
from sqlalchemy.sql.selectable import FromGrouping
from sqlalchemy.sql.visitors import replacement_traverse


class Origin:
    """The `child` entity whose rows are loaded, and the `keys` that items are compared with."""

    def __init__(self, child: Any, keys: Sequence[QueryableAttribute[Any]]) -> None:
        self.child = child
        self.mapper: Mapper[Any] = inspect(child).mapper
        self.keys = keys

    def select(self, *columns: Any) -> Select[Any]:
        return select(*columns).select_from(self.child)

    def condition(self, where: Any) -> Any:
        """`where`, in a form that can only take rows away."""
        clause: Any = select().where(where() if isfunction(where) else where).whereclause
        ours, used = _tables_in(self.child), _tables_in(clause)
        all_joined = used <= _joined_to(ours, clause) - set(self._further_tables())
        if all_joined and not used <= ours:
            # It has joins of its own, as `contains()` does. Ours would repeat rows with them.
            key = primary_key(self.child)
            passing = select(*key).where(clause).correlate(None)
            clause = (key[0] if len(key) == 1 else tuple_(*key)).in_(passing)
        # In parentheses, as SQLAlchemy puts none around an OR in `text()`.
        return Grouping(self.own("where", clause))

    def own(self, argument: str, expression: Any) -> Any:
        """The expression, if all its tables are in the statement. Another would be cross joined."""
        if isinstance(expression, str):  # the name of a column
            return expression
        ours = _tables_in(self.child)
        strangers = _tables_in(expression) - ours - set(self._further_tables())
        for table in (*strangers, *_uncorrelated(select(expression).selected_columns, ours)):
            name = self.mapper.class_.__name__
            cure = (
                f"go through a relationship of {name}, with has() for one row or any() for a list"
                if argument == "where"
                else "use a correlated subquery"
            )
            raise ValueError(
                f"{argument} refers to {table.description!r}, which is not a table of {name}, "
                f"so each of its rows would be paired with every {name}: {cure}"
            )
        return expression

    def _further_tables(self) -> Iterator[FromClause]:
        return iter(())


class Related(Origin):
    """The parent is aliased, so that the model's own name means the child even if they are one."""

    def __init__(self, relationship: object) -> None:
        attribute = _checked_relationship(relationship)
        self.property: RelationshipProperty[Any] = attribute.property  # type: ignore[assignment]
        self.property.parent.registry.configure(cascade=True)
        self.default_order = tuple(self.property.order_by or ())
        self.parent_keys = primary_key(attribute.class_)
        self._parent: Any = orm.aliased(attribute.class_, flat=True)
        super().__init__(self.property.entity.entity, primary_key(self._parent))
        self._path = getattr(self._parent, attribute.key)
        # `Select.join` would hide the association table behind an alias that nothing can name.
        self._through: Any = None
        if self.property.secondary is not None:
            self._through = orm.join(self._parent, self.child, self._path)

    def select(self, *columns: Any) -> Select[Any]:
        statement = select(*columns).select_from(self._parent)
        if self._through is None:
            return statement.join(self._path)
        first, second = self._through.left, self._through
        return statement.join(first.right, first.onclause).join(self.child, second.onclause)

    def own(self, argument: str, expression: Any) -> Any:
        super().own(argument, expression)
        if isinstance(expression, QueryableAttribute):
            expression = expression.expression
        if self._through is None or not isinstance(expression, ColumnElement):
            return expression
        tables = set(self._further_tables()) - set(self.mapper.tables)

        def in_alias(element: Any, **options: Any) -> Any:
            if isinstance(element, SelectBase):  # a subquery has tables of its own
                return element
            if getattr(element, "table", None) in tables:
                return self._through.left.right.corresponding_column(element)
            return None

        return replacement_traverse(expression, {}, in_alias)

    def _further_tables(self) -> Iterator[FromClause]:
        return _tables([] if self.property.secondary is None else [self.property.secondary])


def model_origin(model: Any, columns: Sequence[Any]) -> Origin:
    mapper = inspect(model, raiseerr=False)
    if not isinstance(mapper, Mapper):
        raise TypeError(f"model must be a mapped class, not {reprlib.repr(model)}")
    for column in columns or [()]:
        if not (
            isinstance(column, QueryableAttribute)
            and column.key in mapper.column_attrs
            and isinstance(column.parent, Mapper)
            and mapper.isa(column.parent)
        ):
            raise TypeError(
                f"column must be a column attribute of {mapper.class_.__name__} or a tuple of "
                f"them, not {_shown(column)}"
            )
    return Origin(mapper.class_, columns)


def primary_key(entity: Any) -> list[QueryableAttribute[Any]]:
    mapper = inspect(entity).mapper
    return [getattr(entity, mapper.get_property_by_column(c).key) for c in mapper.primary_key]


def _checked_relationship(attribute: object) -> QueryableAttribute[Any]:
    if not (
        isinstance(attribute, QueryableAttribute)
        and isinstance(attribute.parent, Mapper)
        and attribute.key in attribute.parent.relationships
    ):
        raise TypeError(f"expected a relationship, such as Artist.albums, not {_shown(attribute)}")
    plain: QueryableAttribute[Any] = getattr(attribute.class_, attribute.key)
    if attribute is not plain:
        raise TypeError(f"give {plain} without and_() or of_type(), and filter with where=")
    return plain


def _tables(sources: Sequence[FromClause]) -> Iterator[FromClause]:
    for source in sources:
        if isinstance(source, Join):
            yield from _tables([source.left, source.right])
        elif isinstance(source, FromGrouping):
            yield from _tables([source.element])
        else:
            yield source


def _tables_in(expression: Any) -> set[FromClause]:
    return set(_tables(select(expression).columns_clause_froms))


def _joined_to(tables: set[FromClause], condition: Any) -> set[FromClause]:
    """These tables, and those that the condition ties to them by equalities that must all hold."""
    links = [*_equalities(condition)]
    joined = set(tables)
    for _ in links:  # each round reaches one table further
        joined.update(*(link for link in links if link & joined))
    return joined


def _equalities(condition: Any) -> Iterator[set[FromClause]]:
    operator = getattr(condition, "operator", None)
    if operator is operators.and_:
        for part in condition.clauses:
            yield from _equalities(part)
    elif operator is operators.eq:
        sides = _tables_in(condition.left), _tables_in(condition.right)
        if all(len(side) == 1 for side in sides):
            yield sides[0] | sides[1]


def _uncorrelated(elements: Iterable[Any], outer: set[FromClause]) -> Iterator[FromClause]:
    """The tables that a `has()` or `any()` expects around it, and which are not there.

    SQLAlchemy would add them to the subquery, which is then true for every row or for none.
    """
    for element in elements:
        if isinstance(element, Select):
            inner = set(_tables(element.get_final_froms()))
            if (own := element._correlate_except) is not None:  # it has no public name
                yield from inner - set(_tables(own)) - outer
            yield from _uncorrelated([element.whereclause], inner | outer)
        elif isinstance(element, ClauseElement) and not isinstance(element, ColumnClause):
            yield from _uncorrelated(element.get_children(), outer)


def _shown(value: object) -> str:
    return str(value) if isinstance(value, QueryableAttribute) else reprlib.repr(value)
