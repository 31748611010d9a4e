"""The ways to ask for items: each looks in the cache, then hands the rest to the dispatcher."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable
from typing import Any

from dataloader.cache import ABSENT, NOT_FOUND
from dataloader.dispatcher import Dispatcher
from dataloader.errors import NotFound, Overloaded
from dataloader.keys import Key, item_of, require_hashable
from dataloader.nesting import current_call, nest
from dataloader.requests import Feed, Gather, Refresh, Request, Single
from dataloader.waiter import BACKGROUND


def load(dispatcher: Dispatcher, key: Key) -> asyncio.Future[Any]:
    runtime = dispatcher.runtime
    if key in dispatcher.cache.values:
        future: asyncio.Future[Any] = dispatcher.cache.shared_future(key, runtime.finished)
        if future is not None:
            dispatcher.counters.hits += 1
            return future
        entry = _held_entry(dispatcher, key)
        if entry is NOT_FOUND:
            promise = runtime.promise(None)
            promise.reject(key, NotFound(item_of(key)))
            return promise
        if entry is not ABSENT:
            return runtime.finished(entry)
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


def _held_entry(dispatcher: Dispatcher, key: Key) -> Any:
    """A hit that is not a fresh value: a missing marker, or a stale value. Else `ABSENT`."""
    found, _, stale = dispatcher.cache.split([key], dispatcher.options.stale_while_revalidate)
    if not found:
        return ABSENT
    dispatcher.counters.hits += 1
    if stale:
        _revalidate(dispatcher, stale)
    return found[key]


def load_or_value(dispatcher: Dispatcher, key: Key) -> Any:
    cache = dispatcher.cache
    value = cache.get(key)
    if value is not ABSENT and value is not NOT_FOUND:
        dispatcher.counters.hits += 1
        return value
    if cache.deadlines and key in cache.values and key not in cache.missing:
        value = _held_entry(dispatcher, key)
        if value is not ABSENT:
            return value
    return load(dispatcher, key)


def load_many(
    dispatcher: Dispatcher, keys: list[Key], return_exceptions: bool
) -> asyncio.Future[Any]:
    try:
        values = dispatcher.cache.get_all(keys)
        if values is not None:
            dispatcher.counters.hits += len(keys)
            return dispatcher.runtime.finished(values)
        grace = dispatcher.options.stale_while_revalidate
        found, absent, stale = dispatcher.cache.split(keys, grace)
        wanted = list(dict.fromkeys(absent))
    except TypeError:
        require_hashable(keys)
        raise
    request = Gather(dispatcher, wanted, keys, found, return_exceptions)
    _fetch(request, len(keys), len(absent), stale)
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
    found, absent, stale = dispatcher.cache.split(keys, dispatcher.options.stale_while_revalidate)
    request = Feed(dispatcher, list(dict.fromkeys(absent)))
    _fetch(request, len(keys), len(absent), stale)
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


async def refresh(dispatcher: Dispatcher, keys: list[Key] | None) -> None:
    flights = dispatcher.flights
    watchers = flights.watchers
    if keys is None:
        watched = [] if watchers is None else watchers.wanted(flights.current)
        fetched = [*dispatcher.cache.values, *watched]
    else:
        fetched = keys
    request = Refresh(dispatcher, list(dict.fromkeys(fetched)))
    request.start()
    if watchers is not None:
        watchers.refreshing(watchers.by_key if keys is None else keys)
        watchers.followed(request.followed_keys())
    if fetched:
        nest(request, current_call.get())
        try:
            await request.promise
        except Exception:
            await _wait_for_store(dispatcher)
            raise
        await _wait_for_store(dispatcher)


async def _wait_for_store(dispatcher: Dispatcher) -> None:
    if dispatcher.tier is not None:
        await dispatcher.tier.flush()


def _fetch(request: Request, asked: int, absent: int, stale: list[Key]) -> None:
    dispatcher = request.dispatcher
    new = dispatcher.fetch(request.keys, request)
    counters = dispatcher.counters
    counters.hits += asked - absent
    counters.coalesced += absent - new
    counters.misses += new
    if stale:
        _revalidate(dispatcher, stale)


def _revalidate(dispatcher: Dispatcher, keys: list[Key]) -> None:
    """Refetch values that were just served stale. An overloaded loader leaves it for later."""
    current = dispatcher.flights.current
    with contextlib.suppress(Overloaded):
        dispatcher.fetch([key for key in keys if key not in current], BACKGROUND)
