"""A loader's options. Each is declared here alone, with its type, its default and its check."""

from collections.abc import Awaitable, Callable, Hashable, Iterable
from contextvars import Context
from typing import TYPE_CHECKING, Annotated, Any, Generic, Literal, NamedTuple, TypedDict, TypeVar

from dataloader._base.checks import (
    check_amount,
    check_count,
    check_finite_seconds,
    check_plain_function,
    check_seconds,
    check_span,
    check_timeout,
    check_type,
)
from dataloader._base.reports import Observer
from dataloader._base.retry import ErrorFilter, Retry, checked_filter
from dataloader._core.eviction import POLICIES
from dataloader._dispatch.breaker import Breaker
from dataloader._dispatch.rate import Rate
from dataloader._dispatch.slots import Limiter
from dataloader._dispatch.threads import as_async
from dataloader.errors import show
from dataloader.stores.protocol import Store

if TYPE_CHECKING:
    from dataloader.codec import Codec

Item = TypeVar("Item")
Value = TypeVar("Value")


class Option(NamedTuple):
    default: Any
    check: Callable[[str, Any], object]
    """Raises for a bad value. What it returns, unless `None`, is the form that the engine reads.

    An option whose default is `None` takes `None` unchecked.
    """


def _a(kind: type, example: str = "") -> Callable[[str, Any], None]:
    def check(name: str, value: object) -> None:
        if not isinstance(value, kind):
            check_type(name, value, kind, example)

    return check


def _check_capacity(name: str, value: object) -> None:
    check_count(name, value, 0)


def _check_concurrency(name: str, value: object) -> None:
    if not isinstance(value, Limiter):
        check_count(name, value)


def _check_eviction(name: str, value: object) -> None:
    check_type(name, value, str)
    if value not in POLICIES:
        raise ValueError(f"{name} must be {' or '.join(map(repr, POLICIES))}, not {show(value)}")


def _checked_observers(name: str, value: object) -> tuple[Observer, ...]:
    if not isinstance(value, Iterable):
        raise TypeError(f"{name} must be a list of functions, not {show(value)}")
    observers = tuple(value)
    for observer in observers:
        check_plain_function(f"each of {name}", observer)
    return observers


def _check_store(name: str, value: object) -> None:
    if not isinstance(value, str) and (isinstance(value, type) or not isinstance(value, Store)):
        raise TypeError(f"{name} must be a URL or a Store object, not a {type(value).__name__}")


def _check_codec(name: str, value: object) -> None:
    if not all(callable(getattr(value, method, None)) for method in ("encode", "decode")):
        cure = ": see typed(T) in dataloader_adapters.codecs" if isinstance(value, type) else ""
        raise TypeError(
            f"{name} must have encode(value) and decode(data), unlike {show(value)}{cure}"
        )


def _check_version(name: str, value: object) -> None:
    if not isinstance(value, (str, int)) or isinstance(value, bool):
        raise TypeError(f"{name} must be a str or an int, not {show(value)}")


_A_FUNCTION = Option(None, check_plain_function)


class LoaderOptions(TypedDict, Generic[Item, Value], total=False):
    """The keyword options of `DataLoader`: annotate `**options: Unpack[LoaderOptions[I, V]]`."""

    name: Annotated[str | None, Option(None, _a(str))]
    key: Annotated[Callable[[Item], Hashable] | None, _A_FUNCTION]
    on_missing: Annotated[Callable[[Item], Value] | None, _A_FUNCTION]
    context: Annotated[Context | None, Option(None, _a(Context))]
    observers: Annotated[Iterable[Observer], Option((), _checked_observers)]

    # Batches
    max_batch_size: Annotated[int, Option(64, check_count)]
    weight: Annotated[Callable[[Item], float] | None, _A_FUNCTION]
    max_batch_weight: Annotated[float | None, Option(None, check_amount)]
    group_by: Annotated[Callable[[Item], Hashable] | None, _A_FUNCTION]
    batch_window: Annotated[float, Option(0, check_finite_seconds)]
    max_pending: Annotated[int, Option(1_000_000, check_count)]
    multiplex: Annotated[bool | None, Option(None, _a(bool))]
    request_one: Annotated[
        Callable[[Item], Awaitable[Value]] | Callable[[Item], Value] | None, Option(None, as_async)
    ]

    # Calls
    max_concurrency: Annotated[int | Limiter, Option(16, _check_concurrency)]
    rate: Annotated[Rate | None, Option(None, _a(Rate, "Rate(calls=10, per=1)"))]
    max_retry_after: Annotated[float, Option(60, check_seconds)]
    breaker: Annotated[Breaker | None, Option(None, _a(Breaker, "Breaker(failures=5)"))]
    cancel_abandoned: Annotated[bool, Option(False, _a(bool))]
    timeout: Annotated[float | None, Option(None, check_timeout)]
    split_on: Annotated[ErrorFilter | None, Option(None, checked_filter)]
    retry: Annotated[Retry | None, Option(None, _a(Retry, "Retry(attempts=3)"))]

    # The cache
    max_cache_size: Annotated[int, Option(100_000, _check_capacity)]
    sizeof: Annotated[Callable[[Value], int] | None, _A_FUNCTION]
    max_cache_bytes: Annotated[int | None, Option(None, _check_capacity)]
    eviction: Annotated[Literal["lru", "s3fifo"], Option("lru", _check_eviction)]
    ttl: Annotated[float | None, Option(None, check_seconds)]
    missing_ttl: Annotated[float | None, Option(None, check_seconds)]
    stale_while_revalidate: Annotated[float, Option(0, check_seconds)]
    stale_if_error: Annotated[float, Option(0, check_seconds)]

    # A store
    store: Annotated[str | Store | None, Option(None, _check_store)]
    codec: Annotated["Codec | None", Option(None, _check_codec)]
    version: Annotated[str | int | None, Option(None, _check_version)]
    store_timeout: Annotated[float, Option(0.25, check_timeout)]
    lease_timeout: Annotated[float, Option(5, check_span)]


OPTIONS: dict[str, Option] = {
    name: annotation.__metadata__[0] for name, annotation in LoaderOptions.__annotations__.items()
}
