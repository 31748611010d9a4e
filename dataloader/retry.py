"""When a failed call is repeated, and after how long."""

import random
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Final

from dataloader.checks import check_count, check_finite_seconds, check_plain_function
from dataloader.errors import USER_ERRORS, logger, show

# Not the module's generator: forked workers would share its sequence, and so retry in step.
_jitter: Final = random.SystemRandom()


@dataclass(frozen=True, slots=True)
class Retry:
    """Send a failed call's unsettled items again. It holds no slot while it waits."""

    attempts: int = 3
    """The most calls for an item, counting the first."""
    on: type[Exception] | Collection[type[Exception]] | Callable[[Exception], bool] = (OSError,)
    """The exception types that are retried, or a predicate. A timeout is an `OSError`."""
    backoff: float = 0.05
    """The longest wait before the second call. It doubles for each later one."""
    max_backoff: float = 2
    """Where the doubling stops. Each wait is drawn between half its bound and the whole."""

    def __post_init__(self) -> None:
        check_count("Retry's attempts", self.attempts)
        check_finite_seconds("Retry's backoff", self.backoff)
        check_finite_seconds("Retry's max_backoff", self.max_backoff)
        if callable(self.on) and not isinstance(self.on, type):
            check_plain_function("Retry's on", self.on)
            return
        kinds = tuple(self.on) if isinstance(self.on, Collection) else (self.on,)
        if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in kinds):
            raise TypeError(
                f"Retry's on must be exception types or a predicate, not {show(self.on)}"
            )
        object.__setattr__(self, "on", kinds)


def delay_after(retry: Retry, attempt: int, error: Exception) -> float | None:
    """The seconds to wait before the next attempt, or `None` if there is to be none."""
    if attempt >= retry.attempts or not _covers(retry, error):
        return None
    doubled = retry.backoff * 2.0 ** min(attempt - 1, 64)
    return min(doubled, retry.max_backoff) * _jitter.uniform(0.5, 1)


def _covers(retry: Retry, error: Exception) -> bool:
    if isinstance(retry.on, tuple):
        return isinstance(error, retry.on)
    assert callable(retry.on)
    try:
        return bool(retry.on(error))
    except USER_ERRORS:
        logger.exception("a Retry's predicate raised, so the call is not repeated")
        return False
