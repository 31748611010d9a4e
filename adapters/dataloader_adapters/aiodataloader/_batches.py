"""The engine's callback: it calls `batch_load_fn`, and hands out the list that comes back."""

from __future__ import annotations

import asyncio
import reprlib
import sys
from collections.abc import Iterable, MutableMapping
from contextvars import Context
from typing import TYPE_CHECKING, Any, TypeAlias

import dataloader
from dataloader_adapters.aiodataloader._entries import UNCACHED, Engine, Entry, Origin, raisable

if TYPE_CHECKING:
    from dataloader_adapters.aiodataloader._loader import DataLoader

_Emit: TypeAlias = dataloader.Emit[Entry, Any]


def new_engine() -> Engine:
    """An engine with none of its bounds, and no cache: the entries are the cache."""
    return dataloader.DataLoader(
        _request_data,
        max_batch_size=sys.maxsize,
        max_concurrency=sys.maxsize,
        max_pending=sys.maxsize,
        max_cache_size=0,
        multiplex=True,
        context=Context(),
    )


async def _request_data(entries: list[Entry], emit: _Emit) -> None:
    unsettled = [entry for entry in entries if entry.origin is not None]
    if len(unsettled) < len(entries):
        _repeat_settled(entries, emit)
    calls = [
        # A task of its own gives the call the caller's context, where the engine's has none.
        asyncio.Task(_call(loader, engine, batch, emit), context=context.copy())
        for (loader, engine, context), batch in _split(unsettled)
    ]
    for call in calls:
        await call


def _repeat_settled(entries: list[Entry], emit: _Emit) -> None:
    """Answer those that a call settled after the engine had given up on it."""
    for entry in entries:
        if entry.origin is None:
            if (error := entry.exception()) is None:
                emit(entry, entry.result())
            else:
                emit.error(entry, error)


def _split(entries: list[Entry]) -> list[tuple[Origin, list[Entry]]]:
    """Cut here, not in the engine, as subclasses change `batch` and its bound at any time."""
    origin = entries[0].origin if entries else None
    if origin is None:
        return []
    loader = origin[0]
    if not loader.batch:
        return [(entry.origin or origin, [entry]) for entry in entries]
    size = max(loader.max_batch_size or len(entries), 1)
    return [(origin, entries[start : start + size]) for start in range(0, len(entries), size)]


async def _call(
    loader: DataLoader[Any, Any], engine: Engine, batch: list[Entry], emit: _Emit
) -> None:
    try:
        keys = [entry.key for entry in batch]
        values = _one_for_each(await loader.batch_load_fn(keys), len(batch))
    except (GeneratorExit, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        failure = raisable(error)
        for entry in batch:
            _reject(engine, entry, emit, failure)
        _evict(loader._cache, batch)
        return
    for entry, value in zip(batch, values, strict=True):
        if isinstance(value, Exception):
            _reject(engine, entry, emit, raisable(value))
        else:
            if not entry.done():  # `settle`, written out: this runs for every key
                entry.origin = None
                entry.set_result(value)
            emit(entry, value)


def _one_for_each(returned: object, count: int) -> list[Any]:
    if not isinstance(returned, Iterable):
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


def _evict(cache: MutableMapping[Any, Any], batch: list[Entry]) -> None:
    for entry in batch:
        # The key may have been cleared since, and primed or loaded afresh.
        if entry.cache_key is not UNCACHED and cache.get(entry.cache_key) is entry:
            cache.pop(entry.cache_key, None)
