"""Tells observers as a call starts and ends."""

from collections.abc import Callable
from dataclasses import replace

from dataloader._base.reports import BatchEvent, Observer, Outcome
from dataloader.errors import USER_ERRORS, logger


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
