"""The statement that cuts a page for each parent of a batch, between two sort keys."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.db import connections, models
from django.db.models import F, Func, OrderBy, Q, Value
from django.db.models.functions import Cast, DenseRank
from django.db.models.lookups import Exact, GreaterThan, IsNull, LessThan

from dataloader_adapters._paging import Pager, Slice, SortKey, Window
from dataloader_adapters._refusing import UNSENDABLE_TEXT
from dataloader_adapters.django._items import fits_a_numeric
from dataloader_adapters.django._ordering import reverse, sort_terms
from dataloader_adapters.django._relationships import Relationship
from dataloader_adapters.django._rows import Selection, take

_RANK = "dataloader_rank"
_PARSERS: dict[str, Callable[[str], object]] = {
    "BooleanField": ["true", "false"].index,
    "DateField": date.fromisoformat,
    "DateTimeField": datetime.fromisoformat,
    "DecimalField": Decimal,
    "FloatField": float,
    "TimeField": time.fromisoformat,
    "UUIDField": UUID,
}


class _Stored(Func):
    """A value in a form that the database reads back exactly.

    Django's would not do: it rounds a decimal, and respells a date that SQLite compares as text.
    """

    output_field: Any = models.Field()

    def as_sql(self, compiler: Any, *args: Any, **kwargs: Any) -> Any:
        [value] = self.get_source_expressions()
        exact = isinstance(value.output_field, models.IntegerField)
        return compiler.compile(value if exact else Cast(value, models.TextField()))

    def as_sqlite(self, compiler: Any, *args: Any, **kwargs: Any) -> Any:
        sql, parameters = compiler.compile(self.get_source_expressions()[0])
        return f"+({sql})", parameters  # no longer a column, which the driver would convert


class Pages:
    def __init__(self, relationship: Relationship, max_page_size: int) -> None:
        terms = sort_terms(relationship.queryset)
        names = [f"dataloader_sort_{n}" for n in range(len(terms))]
        queryset = relationship.queryset.order_by()
        self.rows = relationship.rows(
            queryset if queryset.query.standard_ordering else queryset.reverse()
        )
        # After the join to the parents, so that an order by the table between them can use it.
        self._sorted_by = {name: term.expression for name, term in zip(names, terms, strict=True)}
        self._terms = [
            OrderBy(F(name), term.descending, term.nulls_first, term.nulls_last)
            for name, term in zip(names, terms, strict=True)
        ]
        resolved = self.rows.queryset.alias(**self._sorted_by).query.annotations
        self._fields = [resolved[name].output_field for name in names]
        kinds = [field.get_internal_type() for field in self._fields]
        order = re.sub(r" at 0x\w+", "", repr(terms))  # the same in every process
        self.pager = Pager(f"{relationship.identity} {order} {kinds}", max_page_size)

    def fits(self, sort_key: SortKey) -> bool:
        """Whether a cursor's values, which a client may have made up, can be sent."""
        typeless = connections[self.rows.queryset.db].vendor == "sqlite"
        return len(sort_key) == len(self._fields) and all(
            _fits(field, value, typeless=typeless)
            for field, value in zip(self._fields, sort_key, strict=True)
        )

    def cut(self, selection: Selection, window: Window) -> dict[Any, Slice[Any]]:
        """The slice of each parent that has rows in the window."""
        if selection.queryset is None:
            return {}
        stored = {f"{name}_stored": _Stored(name) for name in self._sorted_by}
        queryset = selection.queryset.alias(**self._sorted_by).annotate(**stored)
        nulls_are_largest = connections[queryset.db].features.nulls_order_largest
        backward = [*map(reverse, self._terms)]
        for terms, sort_key in (self._terms, window.after), (backward, window.before):
            if sort_key is not None:
                queryset = queryset.filter(_beyond(terms, sort_key, nulls_are_largest))
        # Not a row number: a filter's join may repeat a row, and the copies must share a place.
        rank = models.Window(
            DenseRank(),
            partition_by=[F(label) for label in selection.labels],
            order_by=backward if window.from_end else self._terms,
        )
        queryset = queryset.annotate(**{_RANK: rank}).filter(**{f"{_RANK}__lte": window.limit})
        found: dict[Any, dict[int, tuple[Any, SortKey]]] = defaultdict(dict)
        previous, place, entry = None, 0, (None, tuple[Any, ...]())
        for parent, row in selection.owned(queryset.order_by(_RANK)):
            if row is not previous:
                previous, place = row, take(row, _RANK)
                entry = row, tuple(take(row, name) for name in stored)
            found[parent][place] = entry
        return {
            parent: self.pager.slice(window, [*ranked.values()]) for parent, ranked in found.items()
        }


def _beyond(terms: list[OrderBy], sort_key: SortKey, nulls_are_largest: bool) -> Q:
    """The rows that come after the sort key in this order."""
    condition = Q(pk__in=[])
    for term, value in reversed([*zip(terms, sort_key, strict=True)]):
        column, bound = term.expression, Value(value, models.Field())
        nulls_last = term.nulls_last or (
            not term.nulls_first and nulls_are_largest != term.descending
        )
        if value is None:
            condition &= Q(IsNull(column, True))
            if not nulls_last:
                condition |= Q(IsNull(column, False))
        else:
            condition &= Q(Exact(column, bound))
            condition |= Q((LessThan if term.descending else GreaterThan)(column, bound))
            if nulls_last:
                condition |= Q(IsNull(column, True))
    return condition


def _fits(field: models.Field[Any, Any], value: object, *, typeless: bool) -> bool:
    if value is None:
        return True
    is_integer = isinstance(field, models.IntegerField)
    if type(value) is int:
        return (typeless or is_integer) and -(2**63) <= value < 2**63
    if typeless:
        return type(value) in (str, float, bytes)
    if is_integer:  # an expression that Django calls an integer may be any number to the database
        return type(value) is float or (type(value) is Decimal and fits_a_numeric(value))
    if type(value) is not str or UNSENDABLE_TEXT.search(value):
        return False
    try:
        parsed = _PARSERS.get(field.get_internal_type(), str)(value)
    except (ValueError, ArithmeticError):
        return False
    return not isinstance(parsed, Decimal) or value == "NaN" or fits_a_numeric(parsed)
