"""Recognising Graphene's stock functions, which run for every object. It need not be installed."""

from collections.abc import Callable
from typing import Any


def is_default_resolver(function: object) -> bool:
    return _is(function, "graphene.types.resolver", "dict_or_attr_resolver")


def reads_primary_key(resolve: object) -> bool:
    return _is(resolve, "graphene_django.types", "DjangoObjectType.resolve_id")


def accepts_all(is_type_of: Callable[..., Any], values: list[Any]) -> bool:
    """graphene-django's `is_type_of` looks only at a value's class, which a lazy object hides."""
    if not _is(is_type_of, "graphene_django.types", "DjangoObjectType.is_type_of"):
        return False
    first = values[0]
    try:
        alike = set(map(type, values)) == {first.__class__}
        return alike and is_type_of(first, None) is True
    except Exception:  # asking for each value will report it
        return False


def _is(function: object, module: str, name: str) -> bool:
    # The code's name, which `functools.wraps` does not copy to a wrapper.
    code_name = getattr(getattr(function, "__code__", None), "co_qualname", None)
    return code_name == name and function.__module__ == module
