"""A loader's options: their types, their defaults and their checks."""

import difflib
import math
from collections.abc import Awaitable, Callable, Hashable, Mapping
from contextvars import Context
from dataclasses import dataclass
from typing import Any, Generic, TypedDict, TypeVar

from dataloader.checks import (
    check_callable,
    check_count,
    check_plain_function,
    check_seconds,
    check_type,
)
from dataloader.limiter import Limiter

Item = TypeVar("Item")
Value = TypeVar("Value")


class LoaderOptions(TypedDict, Generic[Item, Value], total=False):
    """The keyword options of `DataLoader`: annotate `**options: Unpack[LoaderOptions[I, V]]`."""

    name: str | None
    max_batch_size: int
    group_by: Callable[[Item], Hashable] | None
    key: Callable[[Item], Hashable] | None
    batch_window: float
    max_concurrency: int | Limiter
    max_pending: int
    on_missing: Callable[[Item], Value] | None
    max_cache_size: int
    multiplex: bool | None
    request_one: Callable[[Item], Awaitable[Value]] | None
    cancel_abandoned: bool
    context: Context | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """Checked options. Loaders that set none share one instance."""

    name: str | None = None
    max_batch_size: int = 64
    group_by: Callable[[Any], Hashable] | None = None
    key: Callable[[Any], Hashable] | None = None
    batch_window: float = 0
    max_concurrency: int | Limiter = 16
    max_pending: int = 1_000_000
    on_missing: Callable[[Any], Any] | None = None
    max_cache_size: int = 100_000
    multiplex: bool | None = None
    request_one: Callable[[Any], Any] | None = None
    cancel_abandoned: bool = False
    context: Context | None = None

    @property
    def label(self) -> str:
        """The loader, as messages name it."""
        return "the loader" if self.name is None else f"loader {self.name!r}"


DEFAULTS = Options()


def _check_concurrency(name: str, value: object) -> None:
    if not isinstance(value, Limiter):
        check_count(name, value)


def _check_window(name: str, value: object) -> None:
    check_seconds(name, value)
    if value == math.inf:
        raise ValueError(f"{name} must be finite, or a partial batch would never leave")


_CHECKS: dict[str, Callable[[str, Any], None]] = {
    "name": lambda name, value: check_type(name, value, str),
    "max_batch_size": check_count,
    "group_by": check_plain_function,
    "key": check_plain_function,
    "batch_window": _check_window,
    "max_concurrency": _check_concurrency,
    "max_pending": check_count,
    "on_missing": check_plain_function,
    "max_cache_size": lambda name, value: check_count(name, value, least=0),
    "multiplex": lambda name, value: check_type(name, value, bool),
    "request_one": check_callable,
    "cancel_abandoned": lambda name, value: check_type(name, value, bool),
    "context": lambda name, value: check_type(name, value, Context),
}


def checked(given: Mapping[str, Any]) -> Options:
    for name, value in given.items():
        if name not in _CHECKS:
            close = difflib.get_close_matches(name, _CHECKS, n=1)
            hint = f": did you mean {close[0]!r}?" if close else ""
            raise TypeError(f"DataLoader has no option {name!r}{hint}")
        if value is not None or getattr(DEFAULTS, name) is not None:
            _CHECKS[name](name, value)
    return Options(**given)
