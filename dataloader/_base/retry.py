"""When a failed call is repeated, and after how long."""

import random
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Final, TypeAlias

from dataloader._base.checks import check_count, check_finite_seconds, check_plain_function
from dataloader.errors import USER_ERRORS, logger, show

ErrorFilter: TypeAlias = type[Exception] | Collection[type[Exception]] | Callable[[Exception], bool]

# Not the module's generator: forked workers would share its sequence, and so retry in step.
_jitter: Final = random.SystemRandom()


@dataclass(frozen=True, slots=True)
class Retry:
    """Send a failed call's unsettled items again. It holds no slot while it waits."""

    attempts: int = 3
    """The most calls for an item, counting the first."""
    on: ErrorFilter = (OSError,)
    """The exception types that are retried, or a predicate. A timeout is an `OSError`."""
    backoff: float = 0.05
    """The longest wait before the second call. It doubles for each later one."""
    max_backoff: float = 2
    """Where the doubling stops. Each wait is drawn between half its bound and the whole."""

    def __post_init__(self) -> None:
        check_count("Retry's attempts", self.attempts)
        check_finite_seconds("Retry's backoff", self.backoff)
        check_finite_seconds("Retry's max_backoff", self.max_backoff)
        object.__setattr__(self, "on", checked_filter("Retry's on", self.on))


def delay_after(retry: Retry, attempt: int, error: Exception) -> float | None:
    """The seconds to wait before the next attempt, or `None` if there is to be none."""
    if attempt >= retry.attempts or not matches("a Retry's predicate", retry.on, error):
        return None
    return backoff(retry, attempt)


def backoff(retry: Retry, attempt: int) -> float:
    doubled = retry.backoff * 2.0 ** min(attempt - 1, 64)
    return min(doubled, retry.max_backoff) * _jitter.uniform(0.5, 1)


def checked_filter(name: str, value: Any) -> ErrorFilter:
    """A predicate as it is, or exception types as a tuple."""
    if callable(value) and not isinstance(value, type):
        check_plain_function(name, value)
        return value  # type: ignore[no-any-return]
    kinds = tuple(value) if isinstance(value, Collection) else (value,)
    if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in kinds):
        raise TypeError(f"{name} must be exception types or a predicate, not {show(value)}")
    return kinds


def matches(name: str, checked: ErrorFilter, error: Exception) -> bool:
    if isinstance(checked, tuple):
        return isinstance(error, checked)
    assert callable(checked)
    try:
        return bool(checked(error))
    except USER_ERRORS:
        logger.exception("%s raised, so the call is not repeated", name)
        return False
