"""The cases that every ORM runs, on Django."""

import pytest
from django.core.exceptions import ObjectDoesNotExist
from django.db.models import Count, Manager, Max, Sum
from django.test.utils import CaptureQueriesContext

import dataloader_adapters.django as adapter
from tests.adapters.django import kit, models
from tests.adapters.sql.cases import Cases


class Django:
    insert = staticmethod(kit.insert)

    def __init__(self, connection):
        self.connection = connection

    def load(self, ask, items):
        with CaptureQueriesContext(self.connection) as sent:
            found = kit.load(loader_of(ask), items)
        self.statements = len(sent)
        return found

    def plain(self, ask, key):
        model = getattr(models, ask.model)
        if isinstance(ask.attribute, tuple):
            rows = model.objects.filter(**dict(zip(ask.attribute, key, strict=True)))
        elif ask.function.endswith("key"):
            rows = model.objects.filter(**{ask.attribute: key})
        else:
            try:
                rows = getattr(model.objects.get(pk=key), ask.attribute)
            except ObjectDoesNotExist:
                rows = None
            if rows is None:
                return []
            if not isinstance(rows, Manager):
                rows = type(rows).objects.filter(pk=rows.pk)
        rows = narrowed(rows, ask)
        if ask.total:
            return rows.aggregate(total=total(*ask.total))["total"]
        return list(rows.order_by(*ask.order or rows.model._meta.ordering, "pk"))

    def key(self, row):
        return row.pk


def loader_of(ask):
    model, build = getattr(models, ask.model), getattr(adapter, ask.function)
    if ask.function.endswith("key"):
        return build(narrowed(model.objects, ask), ask.attribute, **ask.options)
    child = model._meta.get_field(ask.attribute).related_model
    queryset = narrowed(child.objects, ask) if ask.where or ask.order else None
    totals = [total(*ask.total)] if ask.total else []
    return build(model, ask.attribute, *totals, queryset=queryset, **ask.options)


def narrowed(manager, ask):
    rows = manager.order_by(*ask.order) if ask.order else manager.all()
    if ask.where:
        column, comparison, value = ask.where
        rows = rows.filter(**{f"{column}__{comparison}": value})
    return rows


def total(function, column):
    return {"count": Count, "max": Max, "sum": Sum}[function](column or "pk")


@pytest.fixture
def orm(rolled_back):
    return Django(rolled_back)


class TestDjango(Cases):
    pass
