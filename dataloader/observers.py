"""What observers are told as each call starts and ends."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from dataloader.errors import USER_ERRORS, logger

Outcome: TypeAlias = Literal["ok", "error", "timeout", "cancelled"]


@dataclass(frozen=True, slots=True, kw_only=True)
class BatchEvent:
    """The start or the end of one call. It holds no item, value or message."""

    name: str | None
    """The loader's name."""
    size: int
    """The items sent."""
    attempt: int
    """1, or more for a retry."""
    duration: float | None = None
    """Seconds. `None` at the start."""
    outcome: Outcome | None = None
    """`None` at the start. A callback that returns is "ok", whatever it emitted."""
    error_type: type[BaseException] | None = None
    """What ended the call, unless it returned."""


Observer: TypeAlias = Callable[[BatchEvent], object]


class Observation:
    """One call's pair of events. An observer that gets the first gets the second."""

    __slots__ = ("_now", "_observers", "_start", "_started_at")

    def __init__(
        self, observers: tuple[Observer, ...], start: BatchEvent, now: Callable[[], float]
    ) -> None:
        self._observers, self._start, self._now = observers, start, now
        self._tell(start)
        self._started_at = now()

    def end(self, outcome: Outcome, error: BaseException | None) -> None:
        duration = self._now() - self._started_at
        error_type = None if error is None else type(error)
        self._tell(replace(self._start, duration=duration, outcome=outcome, error_type=error_type))

    def _tell(self, event: BatchEvent) -> None:
        for observer in self._observers:
            try:
                observer(event)
            except USER_ERRORS:
                logger.exception("the observer %r raised", observer)
