"""The five loaders of querysets. Each sends one statement a batch."""

from __future__ import annotations

import reprlib
from collections.abc import Hashable
from typing import Any, TypeAlias, TypeVar, Unpack

from django.db.models import Expression, F, Manager, Model, OuterRef, QuerySet, Subquery

from dataloader import DataLoader, LoaderOptions
from dataloader_adapters._paging import MAX_PAGE_SIZE, Page, Slice, page_arguments
from dataloader_adapters._refusing import Refused
from dataloader_adapters.django._items import identifier
from dataloader_adapters.django._loader import MISSING, own_option, queryset_loader
from dataloader_adapters.django._ordering import total_order
from dataloader_adapters.django._pages import Pages
from dataloader_adapters.django._relationships import Relationship
from dataloader_adapters.django._rows import Fail, Rows, checked_queryset

Row = TypeVar("Row")
Source: TypeAlias = "QuerySet[Any, Row] | Manager[Any] | type[Row]"
_TOTAL = "dataloader_total"


def by_key(
    queryset: Source[Row],
    field: str | tuple[str, ...] = "pk",
    **options: Unpack[LoaderOptions[Any, Row | None]],
) -> DataLoader[Any, Row]:
    """A loader of the one row whose `field` equals the item. With no such row it is missing."""
    rows, label = _rows_by(checked_queryset(queryset).order_by(), field)
    return _one_each(rows, label, MISSING, dict(options))


def by_foreign_key(
    queryset: Source[Row],
    field: str | tuple[str, ...],
    **options: Unpack[LoaderOptions[Any, list[Row]]],
) -> DataLoader[Any, list[Row]]:
    """A loader of the rows whose `field` equals the item, in the queryset's order."""
    checked = checked_queryset(queryset)
    return _list_each(*_rows_by(checked.order_by(*total_order(checked)), field), dict(options))


def by_relationship(
    model: type[Model],
    relationship: str,
    queryset: Source[Any] | None = None,
    **options: Unpack[LoaderOptions[Any, Any]],
) -> DataLoader[Any, Any]:
    """A loader from a primary key of `model` to its related rows, or its one row or `None`."""
    related = Relationship(model, relationship, queryset)
    children, label = related.queryset, related.label
    if related.to_one:
        return _one_each(related.rows(children.order_by()), label, None, dict(options))
    rows = related.rows(children.order_by(*total_order(children)))
    return _list_each(rows, label, dict(options))


def paged(
    model: type[Model],
    relationship: str,
    queryset: Source[Any] | None = None,
    *,
    max_page_size: int = MAX_PAGE_SIZE,
    **options: Unpack[LoaderOptions[Any, Slice[Any]]],
) -> DataLoader[Page, Slice[Any]]:
    """A loader from a `Page` of a parent's related rows to its `Slice`, cut in the database."""
    related = Relationship(model, relationship, queryset)
    pages, settings = Pages(related, max_page_size), dict(options)
    parent_of = identifier(pages.rows.item_fields, related.label, own_option(settings, "key"))
    group_of = own_option(settings, "group_by") or (lambda page: None)

    def identify(page: Any) -> Hashable:
        try:
            pages.pager.window(page, pages.fits)
        except (TypeError, ValueError) as error:
            return Refused.of(page, error)
        parent = parent_of(page.parent_key)
        return parent if isinstance(parent, Refused) else (parent, page_arguments(page))

    def fetch(asked: dict[Any, Any], fail: Fail) -> dict[Any, Any]:
        (_, arguments), page = next(iter(asked.items()))
        window = pages.pager.window(page, pages.fits)
        parents = [parent for parent, _ in asked if parent is not None]
        selection = pages.rows.select(parents, lambda each, error: fail((each, arguments), error))
        found = pages.cut(selection, window)
        return {each: found.get(each[0]) or pages.pager.slice(window, []) for each in asked}

    settings["group_by"] = lambda page: (page_arguments(page), group_of(page))
    return queryset_loader(identify, fetch, lambda: MISSING, related.label, settings)


def aggregate(
    model: type[Model],
    relationship: str,
    expression: Expression,
    queryset: Source[Any] | None = None,
    default: Any = None,
    **options: Unpack[LoaderOptions[Any, Any]],
) -> DataLoader[Any, Any]:
    """A loader from a primary key of `model` to an aggregate of its related rows, or `default`."""
    related = Relationship(model, relationship, queryset)
    rows = related.rows(_ungrouped(related.queryset.order_by().prefetch_related(None)))
    if not (
        hasattr(expression, "resolve_expression")
        and rows.queryset.alias(**{_TOTAL: expression}).query.annotations[_TOTAL].contains_aggregate
    ):
        raise TypeError(f"expected an aggregate such as Count('pk'), not {expression!r}")

    def fetch(asked: dict[Any, Any], fail: Fail) -> dict[Any, Any]:
        selection = rows.select(asked, fail)
        if selection.queryset is None:
            return {}
        totals = selection.queryset.values(*selection.labels).annotate(**{_TOTAL: expression})
        return {parent: row[_TOTAL] for parent, row in selection.owned(totals)}

    settings = dict(options)
    identify = identifier(rows.item_fields, related.label, own_option(settings, "key"))
    return queryset_loader(identify, fetch, lambda: default, related.label, settings)


def _ungrouped(queryset: QuerySet[Any, Any]) -> QuerySet[Any, Any]:
    """The same rows with no DISTINCT or GROUP BY, either of which would apply after ours."""
    if not (queryset.query.distinct or queryset.query.group_by):
        return queryset
    same_row = queryset.filter(pk=OuterRef("pk"))
    annotations = {
        name: Subquery(same_row.values(dataloader_value=F(name))[:1])
        for name in queryset.query.annotations
    }
    database = queryset._db  # type: ignore[attr-defined]
    everything: QuerySet[Any, Any] = QuerySet(queryset.model, using=database)
    return everything.filter(pk__in=queryset.values("pk")).alias(**annotations)


def _rows_by(queryset: QuerySet[Any, Any], field: str | tuple[str, ...]) -> tuple[Rows, str]:
    paths = [field] if isinstance(field, str) else field
    if not (isinstance(paths, (list, tuple)) and paths and all(isinstance(p, str) for p in paths)):
        raise TypeError(f"field must be a name or a tuple of names, not {reprlib.repr(field)}")
    label = f"{queryset.model.__name__}.{'+'.join(paths)}"
    if field == "pk":
        paths = [key.attname for key in queryset.model._meta.pk_fields]
    return Rows(queryset, paths), label


def _list_each(rows: Rows, label: str, options: dict[str, Any]) -> DataLoader[Any, Any]:
    identify = identifier(rows.item_fields, label, own_option(options, "key"))
    return queryset_loader(identify, rows.grouped, list, label, options)


def _one_each(
    rows: Rows, label: str, absent: object, options: dict[str, Any]
) -> DataLoader[Any, Any]:
    def fetch(asked: dict[Any, Any], fail: Fail) -> dict[Any, Any]:
        found = {}
        for value, copies in rows.grouped(asked, fail).items():
            row = found[value] = copies[0]
            if len(copies) > 1 and any(each != row for each in copies):  # a join may repeat a row
                problem = f"several rows have {label} = {reprlib.repr(value)}: use by_foreign_key"
                fail(value, rows.queryset.model.MultipleObjectsReturned(problem))
        return found

    identify = identifier(rows.item_fields, label, own_option(options, "key"))
    return queryset_loader(identify, fetch, lambda: absent, label, options)
