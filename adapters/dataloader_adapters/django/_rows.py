"""A queryset narrowed to a batch, and which of the batch's values each of its rows belongs to."""

from __future__ import annotations

import reprlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from django.core.exceptions import EmptyResultSet
from django.db import connections
from django.db.models import F, Field, Manager, Model, Q, QuerySet, UUIDField
from django.db.models.expressions import Col
from django.db.models.query import ModelIterable, ValuesIterable
from django.db.models.sql.compiler import SQLCompiler

from dataloader_adapters.django._items import is_built_in, is_integer
from dataloader_adapters.django._matching import (
    AmongIntegers,
    EqualsAny,
    PositionsMatched,
    positions,
)

Fail: TypeAlias = Callable[[Any, Exception], object]
_MATCHED = "dataloader_matched"


def checked_queryset(source: object) -> QuerySet[Any, Any]:
    """A copy of the queryset, unless one item's rows would depend on the rest of its batch."""
    if isinstance(source, type) and issubclass(source, Model):
        source = source._default_manager
    if not isinstance(source, (QuerySet, Manager)):
        raise TypeError(f"expected a queryset, a manager or a model, not {reprlib.repr(source)}")
    queryset: QuerySet[Any, Any] = source.all()
    query = queryset.query
    if query.is_sliced:
        raise ValueError("a slice would be shared by the whole batch: use paged for each item's")
    if query.distinct_fields or query.combinator:
        raise ValueError(
            "a queryset with distinct(*fields), union(), intersection() or difference() cannot be "
            "narrowed to a batch: use Model.objects.filter(pk__in=queryset.values('pk'))"
        )
    if any(each.contains_over_clause for each in query.annotations.values()):
        raise ValueError("a Window would range over the whole batch: put it in a Subquery")
    if not issubclass(queryset._iterable_class, ModelIterable) and (
        queryset._iterable_class is not ValuesIterable or query.distinct or query.group_by
    ):
        raise ValueError(
            "a loader needs rows that it can tell apart: use models, or values() with no "
            "distinct() or aggregate, and not values_list()"
        )
    return queryset


def take(row: Any, name: str) -> Any:
    """Remove one of our annotations from a model or from a row of `values()`."""
    return (row if type(row) is dict else row.__dict__).pop(name)


class Rows:
    """The rows of a queryset whose `paths` equal a value, which is a tuple if they are several."""

    def __init__(
        self,
        queryset: QuerySet[Any, Any],
        paths: Sequence[str],
        item_fields: Sequence[Field[Any, Any]] | None = None,
    ) -> None:
        self._names = [f"dataloader_key_{n}" for n in range(len(paths))]
        # Only `filter` makes a join of its own, which F then reuses. With F alone, the keys would
        # come from the join of any permission filter on the same relationship.
        own = {name for f in queryset.model._meta.concrete_fields for name in (f.name, f.attname)}
        joined = {f"{path}__isnull": False for path in paths if path not in own}
        self.queryset = (queryset.filter(**joined) if joined else queryset).alias(
            **{name: F(path) for name, path in zip(self._names, paths, strict=True)}
        )
        self._columns: list[Any] = [self.queryset.query.annotations[name] for name in self._names]
        self._fields: list[Field[Any, Any]] = [_stored(each.output_field) for each in self._columns]
        self.item_fields = self._fields if item_fields is None else [*map(_stored, item_fields)]
        self._matched_here = all(map(_compares_as_in_python, self._fields, self.item_fields))
        # Most often the value is in the row already, which saves a label's column.
        self._attribute: str | None = None
        whole = queryset._iterable_class is ModelIterable and not queryset.query.deferred_loading[0]
        if whole and self._matched_here and len(paths) == 1:
            column, query = self._columns[0], self.queryset.query
            if isinstance(column, Col) and column.alias == query.base_table:
                self._attribute = column.target.attname

    def select(self, values: Iterable[Any], fail: Fail) -> Selection:
        queryset, sendable = self._narrowed(values, fail)
        if queryset is None:
            return Selection(None, [], None)
        if self._matched_here:
            labels = {f"{name}_found": F(name) for name in self._names}
            return Selection(queryset.annotate(**labels), list(labels), None)
        # Collations, padding and rounding make the database's equality unlike Python's.
        matched = PositionsMatched(self._names, tuple(map(self._parts, sendable)))
        return Selection(queryset.annotate(**{_MATCHED: matched}), [_MATCHED], sendable)

    def grouped(self, values: Iterable[Any], fail: Fail) -> dict[Any, list[Any]]:
        """The rows of each value that has any."""
        found = defaultdict(list)
        if self._attribute is not None:
            queryset, _ = self._narrowed(values, fail)
            for row in () if queryset is None else queryset:
                found[getattr(row, self._attribute)].append(row)
        elif (selection := self.select(values, fail)).queryset is not None:
            for value, row in selection.owned(selection.queryset):
                found[value].append(row)
        return found

    def _narrowed(
        self, values: Iterable[Any], fail: Fail
    ) -> tuple[QuerySet[Any, Any] | None, list[Any]]:
        """Leaves out the values that no row can have, and those that the database cannot take."""
        connection = connections[self.queryset.db]
        name, field, alone = self._names[0], self._fields[0], len(self._fields) == 1
        condition: Any
        if alone and self._matched_here and is_integer(field):
            low, high = connection.ops.integer_field_range(field.get_internal_type())
            sendable = [int(value) for value in values if low <= value <= high]
            condition = AmongIntegers(name, sendable)
        else:
            compiler = self.queryset.query.chain().get_compiler(connection=connection)
            sendable = [value for value in values if self._can_send(value, compiler, fail)]
            if alone and is_built_in(field):
                condition = Q(**{f"{name}__in": sendable})
            else:
                condition = EqualsAny(self._names, tuple(map(self._parts, sendable)))
        return self.queryset.filter(condition) if sendable else None, sendable

    def _can_send(self, value: Any, compiler: SQLCompiler, fail: Fail) -> bool:
        try:
            for column, part in zip(self._columns, self._parts(value), strict=True):
                _, parameters = compiler.compile(column.get_lookup("exact")(column, part))
                if any(type(each) is int and not -(2**63) <= each < 2**63 for each in parameters):
                    return False  # SQLite's driver would raise rather than find nothing
        except EmptyResultSet:
            return False
        except Exception as error:
            fail(value, error)
            return False
        return True

    def _parts(self, value: Any) -> tuple[Any, ...]:
        return value if len(self._names) > 1 else (value,)


class Selection:
    """One batch's queryset, if it needs one. Rows with the same `labels` have the same owners."""

    def __init__(
        self, queryset: QuerySet[Any, Any] | None, labels: list[str], by_position: list[Any] | None
    ) -> None:
        self.queryset = queryset
        self.labels = labels
        self._by_position = by_position

    def owned(self, rows: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
        """Each row, without its labels, after each value that it belongs to."""
        first = self.labels[0]
        for row in rows:
            if self._by_position is not None:
                for position in positions(take(row, first)):
                    yield self._by_position[position], row
            elif len(self.labels) == 1:
                yield take(row, first), row
            else:
                yield tuple(take(row, label) for label in self.labels), row


def _stored(field: Any) -> Field[Any, Any]:
    while field.is_relation or field.generated:
        field = field.target_field if field.is_relation else field.output_field
    return field  # type: ignore[no-any-return]


def _compares_as_in_python(column: Field[Any, Any], item_field: Field[Any, Any]) -> bool:
    both_uuids = type(column) is type(item_field) is UUIDField
    return both_uuids or (is_integer(column) and is_integer(item_field))
