"""Cuts what the engine sends into batches, and hands out the list that comes back for each."""

from __future__ import annotations

import reprlib
from collections.abc import Coroutine, Iterable
from contextvars import Context
from typing import Any, TypeAlias

import dataloader
from dataloader_adapters.aiodataloader._entries import Entry, Origin, raisable

_Emit: TypeAlias = dataloader.Emit[Entry, Any]


def split(entries: list[Entry], emit: _Emit) -> list[Batch]:
    """Cut here, not in the engine, as subclasses change `batch` and its bound at any time."""
    unsettled, origins = [], []
    for entry in entries:
        if (origin := entry.origin) is not None:
            unsettled.append(entry)
            origins.append(origin)
        # A call settled it after the engine had given up on that call.
        elif (error := entry.exception()) is None:
            emit(entry, entry.result())
        else:
            emit.error(entry, error)
    if not origins:
        return []
    first = origins[0]
    first.queue.close()
    together = first.loader.batch
    size = max(first.loader.max_batch_size or len(origins), 1) if together else 1
    if size >= len(origins):
        return [Batch(first, unsettled, origins, emit)]
    batches = []
    for start in range(0, len(origins), size):
        end, caller = start + size, first if together else origins[start]
        batches.append(Batch(caller, unsettled[start:end], origins[start:end], emit))
    return batches


class Batch:
    """The entries of one call of `batch_load_fn`."""

    __slots__ = ("_emit", "_engine", "_entries", "_origins", "context", "loader")

    def __init__(
        self, caller: Origin, entries: list[Entry], origins: list[Origin], emit: _Emit
    ) -> None:
        self.loader, self._engine = caller.loader, caller.engine
        self.context = caller.context.copy()
        self._entries, self._origins, self._emit = entries, origins, emit

    def keys(self) -> list[Any]:
        keys = []
        for index, origin in enumerate(self._origins):
            keys.append(origin.keys[self._entries[index]])
        return keys

    def checked(self, returned: Any) -> list[Any]:
        if type(returned) is not list and not isinstance(returned, Iterable):
            raise TypeError(
                f"batch_load_fn must return a list with a value for each key, "
                f"not {reprlib.repr(returned)}"
            )
        values = list(returned)
        if len(values) != len(self._entries):
            raise TypeError(
                f"batch_load_fn must return a list of the same length as its keys: "
                f"it got {len(self._entries)} and returned {len(values)}"
            )
        return values

    def hand_out(self, values: list[Any]) -> None:
        emit, is_done, set_result = self._emit, Entry.done, Entry.set_result
        for index, entry in enumerate(self._entries):
            value = values[index]
            if isinstance(value, Exception):
                self._reject(entry, raisable(value))
            else:
                if not is_done(entry):  # `settle`, written out: this runs for every key
                    entry.origin = None
                    set_result(entry, value)
                emit(entry, value)

    def fail(self, error: BaseException) -> None:
        failure = raisable(error)
        for entry in self._entries:
            self._reject(entry, failure)
        for index, origin in enumerate(self._origins):
            origin.evict(self._entries[index])

    def _reject(self, entry: Entry, error: Exception) -> None:
        entry.settle(error)
        self._emit.error(entry, error)
        self._engine.clear(entry)  # its list of failed items would keep the traceback alive


class InContext:
    """Awaits a call in another context. A task would too, at the cost of two turns of the loop."""

    __slots__ = ("_call", "_context")

    def __init__(self, context: Context, call: Coroutine[Any, Any, None]) -> None:
        self._context, self._call = context, call

    def __await__(self) -> Any:
        return self

    def __next__(self) -> Any:
        return self._context.run(self._call.send, None)

    def throw(self, error: Any, value: Any = None, traceback: Any = None) -> Any:
        return self._context.run(self._call.throw, error if value is None else value)

    def close(self) -> None:
        self._context.run(self._call.close)
