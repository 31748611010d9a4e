"""The ways to ask for items: each looks in the cache, then hands the rest to the dispatcher."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from typing import Any

from dataloader.cache import ABSENT, NOT_FOUND
from dataloader.dispatcher import Dispatcher
from dataloader.errors import NotFound
from dataloader.keys import Key, item_of, require_hashable
from dataloader.nesting import current_call, nest
from dataloader.requests import Feed, Gather, Refresh, Request, Single


def load(dispatcher: Dispatcher, key: Key) -> asyncio.Future[Any]:
    value = dispatcher.cache.get(key)
    runtime = dispatcher.runtime
    if value is ABSENT:
        caller = current_call.get()
        if caller is None:
            promise = runtime.promise(dispatcher)
            promise.key = key
            dispatcher.fetch_one(key, promise)
            return promise
        request = Single(dispatcher, [key])
        dispatcher.fetch_one(key, request)
        nest(request, caller)
        return request.promise
    dispatcher.counters.hits += 1
    if value is NOT_FOUND:
        promise = runtime.promise(None)
        promise.reject(key, NotFound(item_of(key)))
        return promise
    future: asyncio.Future[Any] = dispatcher.cache.shared_future(key, value, runtime.finished)
    return future


def load_many(
    dispatcher: Dispatcher, keys: list[Key], return_exceptions: bool
) -> asyncio.Future[Any]:
    try:
        values = dispatcher.cache.get_all(keys)
        if values is not None:
            dispatcher.counters.hits += len(keys)
            return dispatcher.runtime.finished(values)
        found, absent = dispatcher.cache.split(keys)
        wanted = list(dict.fromkeys(absent))
    except TypeError:
        require_hashable(keys)
        raise
    request = Gather(dispatcher, wanted, keys, found, return_exceptions)
    _fetch(request, len(keys), len(absent))
    if dispatcher.cache.missing:
        for key, value in found.items():
            if value is NOT_FOUND:
                found[key] = error = NotFound(item_of(key))
                if not return_exceptions:
                    request.reject(key, error)
                    return request.promise
    if wanted:
        nest(request, current_call.get())
    else:
        request.finish()
    return request.promise


async def stream(
    bind: Callable[[], Dispatcher], keys: list[Key], return_exceptions: bool
) -> AsyncGenerator[tuple[Any, Any], None]:
    dispatcher = bind()
    # Each as it was first asked here: another caller's equal item may be the one fetched.
    own_keys = {key: key for key in reversed(keys)}
    found, absent = dispatcher.cache.split(keys)
    request = Feed(dispatcher, list(dict.fromkeys(absent)))
    _fetch(request, len(keys), len(absent))
    for key, value in found.items():
        missing = value is NOT_FOUND
        request.arrived.append((key, NotFound(item_of(key)) if missing else value, missing))
    if request.keys:
        nest(request, current_call.get())
    try:
        while request.arrived or await request.more():
            key, outcome, failed = request.arrived.popleft()
            if failed and not return_exceptions:
                raise outcome
            yield item_of(own_keys[key]), outcome
    finally:
        request.abandon(request.promise)


async def refresh(dispatcher: Dispatcher, keys: list[Key]) -> None:
    if keys:
        request = Refresh(dispatcher, list(dict.fromkeys(keys)))
        dispatcher.refresh(request)
        nest(request, current_call.get())
        await request.promise


def _fetch(request: Request, asked: int, absent: int) -> None:
    dispatcher = request.dispatcher
    new = dispatcher.fetch(request.keys, request)
    counters = dispatcher.counters
    counters.hits += asked - absent
    counters.coalesced += absent - new
    counters.misses += new
