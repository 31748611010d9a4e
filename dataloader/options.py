"""A loader's options: their types, their defaults and their checks."""

import difflib
import math
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping
from contextvars import Context
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypedDict, TypeVar

from dataloader.callbacks import as_async
from dataloader.checks import (
    check_callable,
    check_count,
    check_finite_seconds,
    check_plain_function,
    check_seconds,
    check_type,
)
from dataloader.errors import show
from dataloader.limiter import Limiter
from dataloader.observers import Observer
from dataloader.retry import Retry
from dataloader.stores.protocol import Store
from dataloader.stores.registry import check_url
from dataloader.stores.urls import split_name

if TYPE_CHECKING:
    from dataloader.codec import Codec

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
    request_one: Callable[[Item], Awaitable[Value]] | Callable[[Item], Value] | None
    cancel_abandoned: bool
    context: Context | None
    timeout: float | None
    retry: Retry | None
    ttl: float | None
    stale_while_revalidate: float
    stale_if_error: float
    missing_ttl: float | None
    observers: Iterable[Observer]
    store: str | Store | None
    codec: "Codec | None"
    version: str | int | None
    store_timeout: float
    lease_timeout: float


@dataclass(slots=True, kw_only=True)  # not frozen, which would triple the time to build one
class Options:
    """Checked options. Loaders that set none share one instance, so it is never changed."""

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
    timeout: float | None = None
    retry: Retry | None = None
    # `None` is for ever in both lifetimes.
    ttl: float | None = None
    missing_ttl: float | None = None
    stale_while_revalidate: float = 0
    stale_if_error: float = 0
    observers: tuple[Observer, ...] = ()
    store: str | Store | None = field(default=None, repr=False)
    codec: "Codec | None" = None
    version: str | int | None = None
    store_timeout: float = 0.25
    lease_timeout: float = 5

    @property
    def label(self) -> str:
        """The loader, as messages name it."""
        return "the loader" if self.name is None else f"loader {self.name!r}"


DEFAULTS = Options()


def _check_concurrency(name: str, value: object) -> None:
    if not isinstance(value, Limiter):
        check_count(name, value)


def _check_timeout(name: str, value: object) -> None:
    check_seconds(name, value)
    if value == 0:
        raise ValueError(f"{name} must be over 0 seconds")


def _check_observers(name: str, value: object) -> None:
    if not isinstance(value, Iterable):
        raise TypeError(f"{name} must be a list of functions, not {show(value)}")


def _check_lease_timeout(name: str, value: object) -> None:
    _check_timeout(name, value)
    check_finite_seconds(name, value)


def _check_store(name: str, value: object) -> None:
    if not isinstance(value, str) and (isinstance(value, type) or not isinstance(value, Store)):
        raise TypeError(f"{name} must be a URL or a Store object, not a {type(value).__name__}")


def _check_codec(name: str, value: object) -> None:
    if not all(callable(getattr(value, method, None)) for method in ("encode", "decode")):
        raise TypeError(f"{name} must have encode(value) and decode(data), unlike {show(value)}")


def _check_version(name: str, value: object) -> None:
    if not isinstance(value, (str, int)) or isinstance(value, bool):
        raise TypeError(f"{name} must be a str or an int, not {show(value)}")


_CHECKS: dict[str, Callable[[str, Any], None]] = {
    "name": lambda name, value: check_type(name, value, str),
    "max_batch_size": check_count,
    "group_by": check_plain_function,
    "key": check_plain_function,
    "batch_window": check_finite_seconds,
    "max_concurrency": _check_concurrency,
    "max_pending": check_count,
    "on_missing": check_plain_function,
    "max_cache_size": lambda name, value: check_count(name, value, least=0),
    "multiplex": lambda name, value: check_type(name, value, bool),
    "request_one": check_callable,
    "cancel_abandoned": lambda name, value: check_type(name, value, bool),
    "context": lambda name, value: check_type(name, value, Context),
    "timeout": _check_timeout,
    "retry": lambda name, value: check_type(name, value, Retry),
    "ttl": check_seconds,
    "stale_while_revalidate": check_seconds,
    "stale_if_error": check_seconds,
    "missing_ttl": check_seconds,
    "observers": _check_observers,
    "store": _check_store,
    "codec": _check_codec,
    "version": _check_version,
    "store_timeout": _check_timeout,
    "lease_timeout": _check_lease_timeout,
}


def checked(given: Mapping[str, Any]) -> Options:
    for name, value in given.items():
        if name not in _CHECKS:
            close = difflib.get_close_matches(name, _CHECKS, n=1)
            hint = f": did you mean {close[0]!r}?" if close else ""
            raise TypeError(f"DataLoader has no option {name!r}{hint}")
        if value is not None or getattr(DEFAULTS, name) is not None:
            _CHECKS[name](name, value)
    options = Options(**given)
    _complete(options)
    return options


def _complete(options: Options) -> None:
    """Check the options against each other, and put them in the form that the engine reads."""
    if options.ttl is None and (options.stale_while_revalidate or options.stale_if_error):
        name = "stale_while_revalidate" if options.stale_while_revalidate else "stale_if_error"
        raise ValueError(f"{name} needs a ttl: it is how long past that a value is still served")
    if options.store is not None:
        _complete_store(options)
    if options.missing_ttl is None:
        options.missing_ttl = options.ttl
    # No timer, deadline or reading of the clock for what never ends.
    if options.ttl == math.inf:
        options.ttl = None
    if options.missing_ttl == math.inf:
        options.missing_ttl = None
    if options.timeout == math.inf:
        options.timeout = None
    if options.request_one is not None:
        options.request_one = as_async("request_one", options.request_one)
    if options.observers:
        options.observers = tuple(options.observers)
        for observer in options.observers:
            check_plain_function("each of observers", observer)
    else:
        options.observers = ()


def _complete_store(options: Options) -> None:
    if not options.name:
        raise ValueError("store needs a name, which keeps this loader's entries from any other's")
    if options.ttl is None:
        raise ValueError(
            "store needs a ttl, which bounds the harm of an invalidation that never arrives: "
            "give seconds, or math.inf"
        )
    if isinstance(options.store, str):
        options.store, named = split_name(options.store)
        if named not in (None, options.name):
            raise ValueError(f"the store's URL names {named!r}, but name is {options.name!r}")
        check_url(options.store)
