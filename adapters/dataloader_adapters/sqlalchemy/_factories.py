"""The five kinds of loader: each says which rows an item has, and what its value is."""

import reprlib
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeAlias, TypeVar, Unpack

from sqlalchemy import ColumnElement, ColumnExpressionArgument, Over, SelectBase, TextClause
from sqlalchemy.exc import MultipleResultsFound
from sqlalchemy.orm import QueryableAttribute
from sqlalchemy.sql.base import ExecutableOption

from dataloader import DataLoader, LoaderOptions
from dataloader_adapters._paging import MAX_PAGE_SIZE, Page, Pager, Slice, page_arguments
from dataloader_adapters._refusing import with_default_name
from dataloader_adapters.sqlalchemy._items import Items
from dataloader_adapters.sqlalchemy._lookups import MISSING, KeyLookup, Lookup, PageLookup
from dataloader_adapters.sqlalchemy._origin import Origin, Related, model_origin, primary_key
from dataloader_adapters.sqlalchemy._query import Query
from dataloader_adapters.sqlalchemy._sorting import Term
from dataloader_adapters.sqlalchemy._sources import Database, Source, database

Model = TypeVar("Model")
Columns: TypeAlias = QueryableAttribute[Any] | tuple[QueryableAttribute[Any], ...]
Condition: TypeAlias = ColumnExpressionArgument[bool] | None
Ordering: TypeAlias = ColumnExpressionArgument[Any]
Order: TypeAlias = Ordering | list[Ordering] | tuple[Ordering, ...] | None


def by_key(
    source: Source,
    model: type[Model],
    column: Columns,
    *,
    where: Condition = None,
    query_options: Iterable[ExecutableOption] = (),
    **options: Unpack[LoaderOptions[Any, Model | None]],
) -> DataLoader[Any, Model]:
    """A loader of the one row whose `column` equals the item. With no such row it is missing."""
    parts = _Parts.of_model(source, model, column, dict(options))
    fetch = partial(parts.query(where, query_options).rows, ())
    return parts.by_keys(fetch, partial(_only_row, parts.items, MISSING, "use by_foreign_key"))


def by_foreign_key(
    source: Source,
    model: type[Model],
    column: Columns,
    *,
    order_by: Order = None,
    where: Condition = None,
    query_options: Iterable[ExecutableOption] = (),
    **options: Unpack[LoaderOptions[Any, list[Model]]],
) -> DataLoader[Any, list[Model]]:
    """A loader of the rows whose `column` equals the item, by `order_by` and then primary key."""
    parts = _Parts.of_model(source, model, column, dict(options))
    fetch = partial(parts.query(where, query_options).rows, _order(parts.origin, order_by))
    return parts.by_keys(fetch, _all_rows)


def by_relationship(
    source: Source,
    relationship: QueryableAttribute[Any],
    *,
    order_by: Order = None,
    where: Condition = None,
    query_options: Iterable[ExecutableOption] = (),
    **options: Unpack[LoaderOptions[Any, Any]],
) -> DataLoader[Any, Any]:
    """A loader from a parent's primary key to its related rows: a list, or one row or `None`."""
    origin = Related(relationship)
    parts = _Parts.of_relationship(source, origin, str(relationship), dict(options))
    order = _listed(origin.default_order if order_by is None else order_by)
    fetch = partial(parts.query(where, query_options).rows, _order(origin, order))
    if origin.property.uselist:
        return parts.by_keys(fetch, _all_rows)
    if order:  # as in a relationship to the latest of several rows
        return parts.by_keys(fetch, lambda item, rows: rows[0] if rows else None)
    cure = f"{relationship} is to one row, so give an order_by that puts it first"
    return parts.by_keys(fetch, partial(_only_row, parts.items, None, cure))


def paged(
    source: Source,
    relationship: QueryableAttribute[Any],
    *,
    order_by: Order = None,
    where: Condition = None,
    max_page_size: int = MAX_PAGE_SIZE,
    query_options: Iterable[ExecutableOption] = (),
    **options: Unpack[LoaderOptions[Any, Slice[Any]]],
) -> DataLoader[Page, Slice[Any]]:
    """A loader from a `Page` of one parent's related rows to a `Slice`, cut in the database."""
    origin, group_by = Related(relationship), options.get("group_by")
    if group_by is None:
        options["group_by"] = page_arguments
    elif callable(group_by):
        options["group_by"] = lambda page: (page_arguments(page), group_by(page))
    parts = _Parts.of_relationship(source, origin, f"{relationship} pages", dict(options))
    order = _order(origin, origin.default_order if order_by is None else order_by)
    terms = [Term.of(each) for each in order]
    pager = Pager("\n".join(map(str, [relationship, *terms])), max_page_size)
    query = parts.query(where, query_options)
    return parts.loader(
        PageLookup(parts.items, origin.mapper, query, terms, pager, parts.database.dialect)
    )


def aggregate(
    source: Source,
    relationship: QueryableAttribute[Any],
    expression: ColumnExpressionArgument[Any],
    *,
    where: Condition = None,
    default: Any = None,
    **options: Unpack[LoaderOptions[Any, Any]],
) -> DataLoader[Any, Any]:
    """A loader from a parent's primary key to `expression` over its related rows, or `default`."""
    origin = Related(relationship)
    if not isinstance(expression, (ColumnElement, TextClause)) or _has_window(expression):
        raise TypeError(
            "expected an aggregate with no over(), such as func.count(), "
            f"not {reprlib.repr(expression)}"
        )
    parts = _Parts.of_relationship(source, origin, f"{relationship} aggregate", dict(options))
    fetch = partial(parts.query(where, ()).aggregate, origin.own("the aggregate", expression))
    return parts.by_keys(fetch, lambda item, values: values[0] if values else default)


class _Parts:
    """What every kind of loader is put together from."""

    def __init__(
        self,
        source: Source,
        origin: Origin,
        columns: Sequence[QueryableAttribute[Any]],
        options: dict[str, Any],
        *,
        composite: bool,
        name: str | None = None,
    ) -> None:
        self.origin = origin
        self.database: Database = database(source, origin.mapper, options)
        self.items = Items(columns, self.database.dialect, options.get("key"), composite=composite)
        self._options = with_default_name(name or str(self.items), options)

    @classmethod
    def of_model(
        cls, source: Source, model: type[Any], column: Any, options: dict[str, Any]
    ) -> "_Parts":
        composite = isinstance(column, (tuple, list))
        origin = model_origin(model, column if composite else [column])
        return cls(source, origin, origin.keys, options, composite=composite)

    @classmethod
    def of_relationship(
        cls, source: Source, origin: Related, name: str, options: dict[str, Any]
    ) -> "_Parts":
        columns = origin.parent_keys
        return cls(source, origin, columns, options, composite=len(columns) > 1, name=name)

    def query(self, where: Condition, query_options: Iterable[ExecutableOption]) -> Query:
        return Query(
            self.origin,
            self.database.dialect,
            where,
            query_options,
            refreshes=self.database.holds_objects,
        )

    def by_keys(self, fetch: Any, value: Callable[[Any, list[Any]], Any]) -> DataLoader[Any, Any]:
        return self.loader(KeyLookup(self.items, self.origin.mapper, fetch, value))

    def loader(self, lookup: Lookup) -> DataLoader[Any, Any]:
        return self.database.loader(lookup, self._options)


def _has_window(element: Any) -> bool:
    """Outside a subquery, a window would range over the whole batch."""
    if isinstance(element, SelectBase):
        return False
    return isinstance(element, Over) or any(map(_has_window, element.get_children()))


def _listed(order_by: Order) -> Sequence[Any]:
    if isinstance(order_by, (list, tuple)):
        return order_by
    return () if order_by is None else (order_by,)


def _order(origin: Origin, order_by: Any) -> list[Any]:
    chosen = [origin.own("order_by", each) for each in _listed(order_by)]
    return [*chosen, *primary_key(origin.child)]


def _all_rows(item: Any, rows: list[Any]) -> list[Any]:
    return rows


def _only_row(items: Items, absent: object, cure: str, item: Any, rows: list[Any]) -> Any:
    if len(rows) > 1:
        raise MultipleResultsFound(f"{len(rows)} rows have {items} = {reprlib.repr(item)}: {cure}")
    return rows[0] if rows else absent
