"""From a parent model and a relationship's name to the way back from its children."""

from __future__ import annotations

import reprlib
from typing import Any

from django.db.models import ForeignObjectRel, Model, QuerySet

from dataloader_adapters.django._rows import Rows, checked_queryset


class Relationship:
    def __init__(self, model: type[Model], name: str, queryset: object) -> None:
        if not (isinstance(model, type) and issubclass(model, Model)):
            raise TypeError(f"model must be a model class, not {reprlib.repr(model)}")
        self._parent: Any = model._meta
        self._field = _find(model, name)
        self.label = f"{model.__name__}.{name}"
        self.identity = f"{self._parent.label}.{self._field.name}"
        self.to_one = bool(self._field.many_to_one or self._field.one_to_one)
        child = self._field.related_model
        if queryset is None:  # the managers that Django's own attributes use
            queryset = child._base_manager if self.to_one else child._default_manager
        self.queryset = checked_queryset(queryset)
        if not issubclass(self.queryset.model, child._meta.concrete_model):
            raise TypeError(
                f"{self.label} leads to {child.__name__}, but the queryset is of "
                f"{self.queryset.model.__name__}"
            )

    def rows(self, queryset: QuerySet[Any, Any]) -> Rows:
        """The queryset's rows by their parent's primary key."""
        field, keys = self._field, self._parent.pk_fields
        if hasattr(field, "object_id_field_name"):  # a GenericRelation
            meta = self._parent.concrete_model._meta if field.for_concrete_model else self._parent
            content_type = {  # by name, as its id would take a statement
                f"{field.content_type_field_name}__app_label": meta.app_label,
                f"{field.content_type_field_name}__model": meta.model_name,
            }
            return Rows(queryset.filter(**content_type), [field.object_id_field_name], keys)
        back = field.remote_field
        if queryset.model._meta.get_field(back.name) is not back:
            raise ValueError(
                f"{self.label} shares its hidden related_name with another relationship, so no "
                "query can name it: give the field a related_query_name, or use by_key"
            )
        # A relationship that is inherited leads back to the table of an ancestor.
        down = self._parent.get_path_from_parent(field.model._meta.concrete_model)
        path = "__".join([back.name, *(step.join_field.name for step in down)])
        return Rows(queryset, [f"{path}__{key.name}" for key in keys], keys)


def _find(model: type[Model], name: str) -> Any:
    """By the attribute's name, as in `album_set`, or by the name that filters use."""
    fields: list[Any] = [each for each in model._meta.get_fields() if each.related_model]
    attributes = {
        each.get_accessor_name() if isinstance(each, ForeignObjectRel) else each.name: each
        for each in fields
    }
    found = ({each.name: each for each in fields} | attributes).get(name)
    if found is None:
        raise ValueError(
            f"{model.__name__} has no relationship {reprlib.repr(name)} to one model: "
            f"it has {', '.join(sorted(map(str, attributes))) or 'none'}"
        )
    return found
