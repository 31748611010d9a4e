"""Columns that a built-in scalar would serialize to themselves."""

from collections.abc import Callable
from math import isfinite
from typing import Any

from graphql import GRAPHQL_MAX_INT, GRAPHQL_MIN_INT
from graphql.type import scalars


def are_serialized(serialize: Callable[[Any], Any], kinds: set[type], values: list[Any]) -> bool:
    """`kinds` holds the type of each of `values`."""
    if len(kinds) != 1:
        return False
    if str in kinds:
        return serialize is scalars.serialize_string or serialize is scalars.serialize_id
    if int in kinds and serialize is scalars.serialize_int:
        return bool(min(values) >= GRAPHQL_MIN_INT and max(values) <= GRAPHQL_MAX_INT)
    if float in kinds and serialize is scalars.serialize_float:
        return all(map(isfinite, values))
    return bool in kinds and serialize is scalars.serialize_boolean
