"""The engine's callback, which calls `batch_load_fn` for each batch.

It is never compiled, as debuggers and `Task.get_stack` look into a task's frames.
"""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Callable
from contextvars import Context
from functools import partial
from typing import Any

import dataloader
from dataloader_adapters.aiodataloader._batches import Batch, InContext, split
from dataloader_adapters.aiodataloader._entries import Engine, Entry


async def _request_data(entries: list[Entry], emit: dataloader.Emit[Entry, Any]) -> None:
    batches = split(entries, emit)
    if not batches:
        return
    if len(batches) == 1:  # the usual case, spared the lists below
        await InContext(batches[0].context, _call(batches[0]))
        return
    tasks = [asyncio.Task(_call(batch), context=batch.context) for batch in batches[1:]]
    await InContext(batches[0].context, _call(batches[0]))
    for task in tasks:
        await task


async def _call(batch: Batch) -> None:
    try:
        values = batch.checked(await batch.loader.batch_load_fn(batch.keys()))
    except (GeneratorExit, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        batch.fail(error)
    else:
        batch.hand_out(values)


new_engine: Callable[[], Engine] = partial(
    dataloader.DataLoader,
    _request_data,
    max_batch_size=sys.maxsize,
    max_concurrency=sys.maxsize,
    max_pending=sys.maxsize,
    max_cache_size=0,
    multiplex=True,
    context=Context(),
)
"""An engine with none of its bounds, and no cache: the entries are the cache."""
