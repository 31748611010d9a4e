"""The engine's callback: it calls `batch_load_fn`, and hands out the list that comes back."""

from __future__ import annotations

import asyncio
import reprlib
import sys
from collections.abc import Iterable
from contextvars import Context
from typing import TYPE_CHECKING, Any

import dataloader
from dataloader_adapters.aiodataloader._entries import UNCACHED, Engine, Entry, raisable

if TYPE_CHECKING:
    from dataloader_adapters.aiodataloader._loader import DataLoader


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


async def _request_data(entries: list[Entry], emit: dataloader.Emit[Entry, Any]) -> None:
    calls = [
        # A task of its own gives the call the caller's context, where the engine's has none.
        asyncio.Task(_call(loader, batch, emit), context=context.copy())
        for loader, batch, context in _split(entries, emit)
    ]
    for call in calls:
        await call


def _split(
    entries: list[Entry], emit: dataloader.Emit[Entry, Any]
) -> Iterable[tuple[DataLoader[Any, Any], list[Entry], Context]]:
    """Cut here, not in the engine, as subclasses change `batch` and its bound at any time."""
    unsettled = []
    for entry in entries:
        if entry.origin is not None:
            unsettled.append((entry.origin, entry))
        elif (error := entry.exception()) is None:  # by an earlier call, which was cut off
            emit(entry, entry.result())
        else:
            emit.error(entry, error)
    if not unsettled:
        return []
    loader, _, context = unsettled[0][0]
    if not loader.batch:
        return [(loader, [entry], origin[2]) for origin, entry in unsettled]
    entries = [entry for _, entry in unsettled]
    size = max(loader.max_batch_size or len(entries), 1)
    if size >= len(entries):
        return [(loader, entries, context)]
    return [(loader, entries[at : at + size], context) for at in range(0, len(entries), size)]


async def _call(
    loader: DataLoader[Any, Any], batch: list[Entry], emit: dataloader.Emit[Entry, Any]
) -> None:
    try:
        keys = [entry.key for entry in batch]
        values = _one_for_each(await loader.batch_load_fn(keys), len(batch))
    except Exception as error:
        return _fail(loader, batch, emit, raisable(error))
    except (GeneratorExit, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        # Passed on as it is, a `CancelledError` would look like each caller's own.
        failure = dataloader.DataLoaderError(f"batch_load_fn ended with {type(error).__name__}")
        failure.__cause__ = error
        return _fail(loader, batch, emit, failure)
    for entry, value in zip(batch, values, strict=True):
        if isinstance(value, Exception):
            error_for_key = raisable(value)
            entry.settle(error_for_key)
            emit.error(entry, error_for_key)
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


def _fail(
    loader: DataLoader[Any, Any],
    batch: list[Entry],
    emit: dataloader.Emit[Entry, Any],
    error: Exception,
) -> None:
    for entry in batch:
        entry.settle(error)
        emit.error(entry, error)
    cache = loader._cache
    for entry in batch:
        # The key may have been cleared since, and primed or loaded afresh.
        if entry.cache_key is not UNCACHED and cache.get(entry.cache_key) is entry:
            cache.pop(entry.cache_key, None)
