"""Helpers for tests: see what loaders send, find an N+1, and empty every cache."""

import gc
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Final, overload

from dataloader._api.loader import DataLoader
from dataloader._base.settings import Settings
from dataloader._dispatch import tracing
from dataloader._dispatch.n_plus_one import Detector, RecordedCall
from dataloader.errors import show

__all__ = ["Calls", "RecordedCall", "clear_all", "record"]

# How often a wait for another thread's loop checks that the loop is still running.
_POLL_SECONDS: Final = 0.05
_MOST_ROWS: Final = 20


class Calls(Sequence[RecordedCall]):
    """The calls that loaders have made, in the order that they started. It prints as a table."""

    def __init__(self) -> None:
        self._calls: list[RecordedCall] = []
        self._detector = Detector()
        self._findings: list[str] = []

    def _add(self, settings: Settings, items: list[Any], job: tracing.Traced) -> None:
        call = RecordedCall.of(settings, items, job)
        self._calls.append(call)
        if finding := self._detector.finding(call, job):
            self._findings.append(finding)

    @overload
    def __getitem__(self, index: int) -> RecordedCall: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[RecordedCall]: ...
    def __getitem__(self, index: int | slice) -> RecordedCall | Sequence[RecordedCall]:
        return self._calls[index]

    def __len__(self) -> int:
        return len(self._calls)

    def assert_no_n_plus_one(self) -> None:
        """Fail if one line of code caused five or more one-item calls of a loader, in turn."""
        __tracebackhide__ = True
        if self._findings:
            raise AssertionError("\n".join([*self._findings, "", repr(self)]))

    def __repr__(self) -> str:
        # A row for each loader, line and reason, so that a long run is still a short table.
        alike: dict[tuple[str, str, str], list[RecordedCall]] = {}
        for call in self._calls:
            place = f"{tracing.short_path(call.filename)}:{call.lineno}"
            alike.setdefault((call.name or "(unnamed)", call.reason, place), []).append(call)
        rows = [("loader", "calls", "items", "reason", "asked at", "first call")]
        for (name, reason, place), calls in list(alike.items())[:_MOST_ROWS]:
            items = sum(len(call.items) for call in calls)
            rows.append((name, str(len(calls)), str(items), reason, place, show(calls[0].items)))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        if len(alike) > _MOST_ROWS:
            lines.append(f"and {len(alike) - _MOST_ROWS} more rows")
        return "\n".join(lines) if alike else "no calls"


@contextmanager
def record() -> Iterator[Calls]:
    """Record the calls of every loader in the process, on any thread, until the block ends."""
    calls = Calls()
    tracing.recorders.append(calls._add)
    try:
        yield calls
    finally:
        tracing.recorders.remove(calls._add)


_lock: Final = threading.RLock()
# By id, as a subclass may define equality.
_loaders: Final[weakref.WeakValueDictionary[int, DataLoader[Any, Any]]] = (
    weakref.WeakValueDictionary()
)


def clear_all() -> None:
    """Empty the memory of every live loader, on any thread. Stores keep their entries."""
    with _lock:
        # Loaders are listed only from now on, so that no other program pays for the list.
        if _remember not in tracing.on_build:
            tracing.on_build.append(_remember)
            for thing in gc.get_objects():
                if issubclass(type(thing), DataLoader) and getattr(thing, "_counters", None):
                    _remember(thing)
        loaders = list(_loaders.values())
    for loader in loaders:
        _clear_on_its_thread(loader)


def _remember(loader: DataLoader[Any, Any]) -> None:
    with _lock:
        _loaders[id(loader)] = loader


def _clear_on_its_thread(loader: DataLoader[Any, Any]) -> None:
    dispatcher = loader._live_dispatcher()
    if dispatcher is not None and dispatcher.runtime.has_loop:
        runtime, cleared = dispatcher.runtime, threading.Event()

        def clear() -> None:
            if not cleared.is_set():
                loader.clear_all()
                cleared.set()

        if not runtime.is_current() and runtime.is_running():
            with suppress(RuntimeError):  # the loop has closed this instant
                runtime.call_from_thread(clear)
            while runtime.is_running() and not cleared.wait(_POLL_SECONDS):
                pass
        clear()
    else:  # a thread that has entered it with plain `with` is never asked to stop for this
        loader._engine_table().forget(None)
