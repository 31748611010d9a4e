"""The engine's callback: it calls `batch_load_fn`, and hands out the list that comes back."""

from __future__ import annotations

import asyncio
import reprlib
import sys
from collections.abc import Coroutine, Iterable
from contextvars import Context
from typing import Any, TypeAlias

import dataloader
from dataloader_adapters.aiodataloader._entries import Engine, Entry, Origin, raisable

_Emit: TypeAlias = dataloader.Emit[Entry, Any]
_NO_CONTEXT = Context()


def new_engine() -> Engine:
    """An engine with none of its bounds, and no cache: the entries are the cache."""
    return dataloader.DataLoader(
        _request_data,
        max_batch_size=sys.maxsize,
        max_concurrency=sys.maxsize,
        max_pending=sys.maxsize,
        max_cache_size=0,
        multiplex=True,
        context=_NO_CONTEXT,
    )


async def _request_data(entries: list[Entry], emit: _Emit) -> None:
    origins = [entry.origin for entry in entries if entry.origin is not None]
    if len(origins) < len(entries):
        entries = _repeat_settled(entries, emit)
        if not entries:
            return
    loader = origins[0].loader
    loader._queue.close()
    # Cut here, not in the engine, as subclasses change `batch` and its bound at any time.
    size = max(loader.max_batch_size or len(entries), 1) if loader.batch else 1
    tasks = []
    for start in range(size, len(entries), size):
        call = _call(entries[start : start + size], origins[start : start + size], emit)
        context = origins[0 if loader.batch else start].context
        tasks.append(asyncio.Task(call, context=context.copy()))
    await _InContext(origins[0].context.copy(), _call(entries[:size], origins[:size], emit))
    for task in tasks:
        await task


class _InContext:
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


def _repeat_settled(entries: list[Entry], emit: _Emit) -> list[Entry]:
    """Answer those that a call settled after the engine had given up on it; return the rest."""
    for entry in entries:
        if entry.origin is None:
            if (error := entry.exception()) is None:
                emit(entry, entry.result())
            else:
                emit.error(entry, error)
    return [entry for entry in entries if entry.origin is not None]


async def _call(entries: list[Entry], origins: list[Origin], emit: _Emit) -> None:
    try:
        returned = await origins[0].loader.batch_load_fn(_keys_of(entries, origins))
        values = _one_for_each(returned, len(entries))
    except (GeneratorExit, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        _fail(entries, origins, emit, raisable(error))
    else:
        _hand_out(origins[0].engine, entries, values, emit)


def _keys_of(entries: list[Entry], origins: list[Origin]) -> list[Any]:
    keys = []
    for index, origin in enumerate(origins):
        keys.append(origin.keys[entries[index]])
    return keys


def _fail(entries: list[Entry], origins: list[Origin], emit: _Emit, failure: Exception) -> None:
    for entry, origin in zip(entries, origins, strict=True):
        _reject(origin.engine, entry, emit, failure)
        origin.evict(entry)


def _hand_out(engine: Engine, entries: list[Entry], values: list[Any], emit: _Emit) -> None:
    for index, entry in enumerate(entries):
        value = values[index]
        if isinstance(value, Exception):
            _reject(engine, entry, emit, raisable(value))
        else:
            if not entry.done():  # `settle`, written out: this runs for every key
                entry.origin = None
                entry.set_result(value)
            emit(entry, value)


def _one_for_each(returned: object, count: int) -> list[Any]:
    if type(returned) is not list and not isinstance(returned, Iterable):
        raise TypeError(
            f"batch_load_fn must return a list with a value for each key, "
            f"not {reprlib.repr(returned)}"
        )
    values = list(returned)
    if len(values) != count:
        raise TypeError(
            f"batch_load_fn must return a list of the same length as its keys: "
            f"it got {count} and returned {len(values)}"
        )
    return values


def _reject(engine: Engine, entry: Entry, emit: _Emit, error: Exception) -> None:
    entry.settle(error)
    emit.error(entry, error)
    engine.clear(entry)  # its list of failed items would keep the traceback alive
