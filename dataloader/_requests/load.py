"""`load` and its kin: each looks in the cache, then queues the rest."""

import contextlib
from typing import Any

from dataloader._base.keys import Key, item_of, require_hashable
from dataloader._core.markers import ABSENT, NOT_FOUND
from dataloader._core.waiters import REVALIDATION
from dataloader._dispatch import queueing
from dataloader._dispatch.dispatcher import Dispatcher
from dataloader._dispatch.job import Running
from dataloader._dispatch.nesting import current_call
from dataloader._requests.request import Gather, Request, Single
from dataloader.errors import NotFound, Overloaded


def load(dispatcher: Dispatcher, key: Key, bare: bool) -> Any:
    """A future, or with `bare`, the value itself if it is at hand."""
    table, runtime = dispatcher.table, dispatcher.runtime
    try:
        value = table.hit(key)
    except TypeError:
        require_hashable([key])
        raise
    if value is ABSENT and (table.cache.deadlines or table.cache.missing):
        value = _stale_or_missing(dispatcher, key)
    if value is ABSENT:
        caller = current_call.get()
        if caller is not None:
            return _load_in_callback(dispatcher, key, caller)
        promise = runtime.promise(dispatcher, key)
        queueing.fetch_one(dispatcher, key, promise)
        return promise
    dispatcher.counters.hits += 1
    if value is NOT_FOUND:
        promise = runtime.promise(None, None)
        promise.reject(key, NotFound(item_of(key)))
        return promise
    return value if bare else runtime.finished(value)


def _stale_or_missing(dispatcher: Dispatcher, key: Key) -> Any:
    if key not in dispatcher.table.cache.values:
        return ABSENT
    found, _, stale = dispatcher.table.split([key], dispatcher.grace)
    _revalidate(dispatcher, stale)
    return found.get(key, ABSENT)


def _load_in_callback(dispatcher: Dispatcher, key: Key, caller: Running) -> Any:
    request = Single(dispatcher, key, caller)
    queueing.fetch_one(dispatcher, key, request)
    return request.promise


def load_many(
    dispatcher: Dispatcher, keys: list[Key], return_exceptions: bool, background: bool
) -> Any:
    table = dispatcher.table
    try:
        values = table.hit_all(keys)
        if values is not None:
            dispatcher.counters.hits += len(keys)
            return dispatcher.runtime.finished(values)
        found, absent, stale = table.split(keys, dispatcher.grace)
        # Its keys are the distinct misses, and it has room for their values already.
        outcomes = dict.fromkeys(absent)
    except TypeError:
        require_hashable(keys)
        raise
    wanted = list(outcomes)
    outcomes.update(found)
    request = Gather(dispatcher, wanted, current_call.get(), keys, outcomes, return_exceptions)
    fetch_counted(request, len(keys) - len(absent), len(absent), stale, background)
    if table.cache.missing:
        for key, value in found.items():
            if value is NOT_FOUND:
                outcomes[key] = error = NotFound(item_of(key))
                if not return_exceptions:
                    request.reject(key, error)
                    return request.promise
    if not wanted:
        request.finish()
    return request.promise


def fetch_counted(
    request: Request, hits: int, absent: int, stale: list[Key], background: bool
) -> None:
    """`hits` and `absent` count the items that were asked for, repeats included."""
    dispatcher = request.dispatcher
    new = queueing.fetch(dispatcher, request.keys, request, True, background)
    counters = dispatcher.counters
    counters.hits += hits
    counters.coalesced += absent - new
    counters.misses += new
    _revalidate(dispatcher, stale, background)


def _revalidate(dispatcher: Dispatcher, keys: list[Key], background: bool = False) -> None:
    """Refetch values that were just served stale. An overloaded loader leaves it for later."""
    if keys:
        unfetched = [key for key in keys if dispatcher.table.batch_of(key) is None]
        with contextlib.suppress(Overloaded):
            queueing.fetch(dispatcher, unfetched, REVALIDATION, True, background)
