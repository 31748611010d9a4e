"""Serializing a whole column at once, where its scalar is built in and its values are plain."""

from collections.abc import Callable
from contextlib import suppress
from math import isfinite
from typing import Any

from graphql import GRAPHQL_MAX_INT, GRAPHQL_MIN_INT
from graphql.type import scalars


def serialize_column(
    serialize: Callable[[Any], Any], kinds: set[type], values: list[Any]
) -> list[Any] | None:
    """None if each value must be serialized by itself. `kinds` holds the type of each."""
    if serialize is scalars.serialize_id and kinds == {int}:
        with suppress(ValueError):  # too many digits
            return list(map(str, values))
    return values if _are_serialized(serialize, kinds, values) else None


def _are_serialized(serialize: Callable[[Any], Any], kinds: set[type], values: list[Any]) -> bool:
    if len(kinds) != 1:
        return False
    if str in kinds:
        return serialize is scalars.serialize_string or serialize is scalars.serialize_id
    if int in kinds and serialize is scalars.serialize_int:
        return bool(min(values) >= GRAPHQL_MIN_INT and max(values) <= GRAPHQL_MAX_INT)
    if float in kinds and serialize is scalars.serialize_float:
        return all(map(isfinite, values))
    return bool in kinds and serialize is scalars.serialize_boolean
