"""A queryset's order, made total by its primary key."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from django.core.exceptions import FieldDoesNotExist
from django.db.models import CompositePrimaryKey, F, Model, OrderBy, QuerySet


def total_order(queryset: QuerySet[Any, Any]) -> list[Any]:
    """Arguments for `order_by`. Left to the database, ties would vary with the batch."""
    query, meta = queryset.query, queryset.model._meta
    default = meta.ordering if query.default_ordering else ()
    chosen = query.extra_order_by or query.order_by or default or ()
    return [*chosen, *(key.attname for key in map(_root, meta.pk_fields))]


def _root(key: Any) -> Any:
    """An inherited primary key sorts as its ancestor's, and not by that model's `Meta.ordering`."""
    while key.remote_field and key.remote_field.parent_link:
        key = key.target_field
    return key


def sort_terms(queryset: QuerySet[Any, Any]) -> list[OrderBy]:
    """The total order as expressions, each with the direction that the database is given."""
    query, order = queryset.query, total_order(queryset)
    if query.extra_order_by or any(str(term).lstrip("-") in query.extra for term in order):
        raise ValueError("pages cannot be cut in an order from extra(): use annotate and order_by")
    terms = list(_expanded(queryset.model, order, "", False, ()))
    return terms if query.standard_ordering else [*map(reverse, terms)]


def reverse(term: OrderBy) -> OrderBy:
    term = term.copy()
    term.reverse_ordering()
    return term


def _expanded(
    model: type[Model], terms: Iterable[Any], prefix: str, negated: bool, passed: tuple[Any, ...]
) -> Iterator[OrderBy]:
    """As Django reads an order, where a relationship stands for its model's `Meta.ordering`."""
    for term in terms:
        if term == "?":
            raise ValueError("pages cannot be cut in a random order")
        if not isinstance(term, str):
            term = term if isinstance(term, OrderBy) else OrderBy(term, descending=negated)
            yield term.prefix_references(prefix) if prefix else term
            continue
        path, descending = term.lstrip("-"), term.startswith("-") != negated
        field = _field_at(model, path)
        named = field and field.related_model and path.rpartition("__")[2] == field.name
        if named and (theirs := field.related_model._meta.ordering):
            if field in passed:
                raise ValueError(f"the order of {model.__name__} leads back to itself")
            deeper = f"{prefix}{path}__"
            yield from _expanded(field.related_model, theirs, deeper, descending, (*passed, field))
        elif isinstance(field, CompositePrimaryKey):
            for part in field.field_names:
                yield OrderBy(F(prefix + path.removesuffix("pk") + part), descending)
        else:
            yield OrderBy(F(prefix + path), descending)


def _field_at(model: Any, path: str) -> Any:
    """`None` for an annotation or a transform."""
    field = None
    for name in path.split("__"):
        if model is None:
            return None
        try:
            field = model._meta.pk if name == "pk" else model._meta.get_field(name)
        except FieldDoesNotExist:
            return None
        model = field.related_model
    return field
