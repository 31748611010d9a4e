"""Finds a line of code that loads items one after another, so that each is a call of its own."""

import threading
from dataclasses import dataclass
from typing import Any, Final, Literal, Self, cast

from cachetools import LRUCache

from dataloader._base.settings import Settings
from dataloader._dispatch.tracing import Traced, short_path
from dataloader.errors import logger

Reason = Literal["full", "idle", "window", "split", "retry", "pause", "again", "fallback"]

THRESHOLD: Final = 5
MAX_LINES: Final = 10_000
_FIRST_SENDINGS: Final = ("full", "idle", "window", "fallback")


@dataclass(frozen=True, slots=True)
class RecordedCall:
    """One call of a loader's callback."""

    name: str | None
    items: list[Any]
    reason: Reason
    """Why the batch left when it did."""
    filename: str
    lineno: int
    """The user's line that asked for the batch's first item."""

    @classmethod
    def of(cls, settings: Settings, items: list[Any], job: Traced) -> Self:
        filename, lineno = ("<unknown>", 0) if job.origin is None else job.origin[:2]
        return cls(settings.shown_name, items, cast(Reason, job.reason), filename, lineno)


class Detector:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        # For a loader and a line: its one-item calls in turn so far, and the number of the last.
        self._runs: LRUCache[tuple[object, ...], tuple[int, int]] = LRUCache(MAX_LINES)
        self._reported: set[tuple[str, int]] = set()

    def finding(self, call: RecordedCall, job: Traced) -> str | None:
        """What to tell the user, once for each line."""
        origin, line = job.origin, (call.filename, call.lineno)
        if origin is None or origin.counters is None or call.reason not in _FIRST_SENDINGS:
            return None
        with self._lock:
            key = (origin.counters, *line)
            count, last_call = self._runs.get(key, (0, 0))
            if len(call.items) > 1:
                count = 0
            elif origin.calls_before >= last_call:  # else it was asked together with that one
                count += 1
            self._runs[key] = count, origin.counters.batches
            if count < THRESHOLD or line in self._reported:
                return None
            self._reported.add(line)
        loader = "a loader" if call.name is None else f"loader {call.name!r}"
        return (
            f"N+1: {short_path(call.filename)}:{call.lineno} made {THRESHOLD} or more one-item "
            f"calls of {loader}, one after another. Ask for all the items before waiting for any, "
            "with load_many(items)"
        )

    def warn(self, settings: Settings, items: list[Any], job: Traced) -> None:
        if finding := self.finding(RecordedCall.of(settings, items, job), job):
            logger.warning("%s", finding)
