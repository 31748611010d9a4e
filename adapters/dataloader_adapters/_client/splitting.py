"""A client's own reason to halve a batch, added to its user's."""

from collections.abc import Collection
from inspect import iscoroutinefunction
from typing import Any


def also_splitting_on(own: type[Exception], given: Any) -> Any:
    """The `split_on` option that covers both. The loader refuses a bad `given` by name."""
    if given is None:
        return own
    if isinstance(given, type):
        return given, own
    if isinstance(given, Collection) and not isinstance(given, str):
        return *given, own
    if callable(given) and not any(map(iscoroutinefunction, (given, type(given).__call__))):
        return lambda error: isinstance(error, own) or given(error)
    return given
