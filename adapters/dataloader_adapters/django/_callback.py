"""`@orm_callback`. A Django connection belongs to its thread, so the thread is what it chooses."""

import asyncio
import functools
import inspect
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, ParamSpec, TypeVar
from weakref import WeakSet

from asgiref.sync import AsyncToSync, SyncToAsync, sync_to_async
from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_BLOCKING_LOADERS_THREAD = "dataloader"
_opened_by_callbacks: WeakSet[BaseDatabaseWrapper] = WeakSet()


class _Failure(NamedTuple):
    """An error crosses threads as a value, as a future would replace or refuse some kinds."""

    error: Exception


def orm_callback(
    callback: Callable[Parameters, Result],
) -> Callable[Parameters, Coroutine[Any, Any, Result]]:
    """Mark a plain callback that uses the ORM: it runs in the request's thread and transaction.

    Behind a `BlockingLoader`, or outside a request, its connections are tidied as a request's are.
    Cancelling does not stop a callback that has started.
    """
    if not callable(callback) or inspect.iscoroutinefunction(callback):
        raise TypeError(
            f"@orm_callback marks a plain function, not {callback!r}: "
            "an async callback uses the async ORM, and needs no mark"
        )
    if inspect.isgeneratorfunction(callback) or inspect.isasyncgenfunction(callback):
        raise TypeError("a callback must not be a generator: call emit(item, value), not yield")

    @functools.wraps(callback)
    async def in_the_right_thread(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        loop = asyncio._get_running_loop()
        if loop is None:  # plain `with`, so this is the caller's thread
            return callback(*args, **kwargs)
        call = functools.partial(callback, *args, **kwargs)
        if threading.current_thread().name == _BLOCKING_LOADERS_THREAD:
            return await on_its_own_connection(call)
        run = _capture if _has_waiting_thread(loop) else _capture_and_tidy
        return _unwrap(await sync_to_async(run)(call))

    return in_the_right_thread


def _has_waiting_thread(loop: asyncio.AbstractEventLoop) -> bool:
    """Whether `sync_to_async` leads to a request's thread, or another that has an owner."""
    return bool(
        getattr(AsyncToSync.executors, "current", None)
        or SyncToAsync.thread_sensitive_context.get(None)
        or loop in AsyncToSync.loop_thread_executors
    )


async def on_its_own_connection(function: Callable[..., Result], *args: Any) -> Result:
    """Call it in a thread that no request uses, where it sees only committed rows."""
    run = sync_to_async(_capture_and_tidy, thread_sensitive=False, executor=_workers())
    work = asyncio.ensure_future(run(functools.partial(function, *args)))
    try:
        return _unwrap(await asyncio.shield(work))
    except asyncio.CancelledError:
        await asyncio.wait([work])  # so that a closed loader has given back its connections
        raise


@functools.cache
def _workers() -> ThreadPoolExecutor:
    """Lasting threads, for `CONN_MAX_AGE`. The bound that counts is `max_concurrency`."""
    return ThreadPoolExecutor(max_workers=10_000, thread_name_prefix="dataloader-orm")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.cache_clear)


def _capture(call: Callable[[], Result]) -> Result | _Failure:
    try:
        return call()
    except Exception as error:
        return _Failure(error)


def _unwrap(outcome: Result | _Failure) -> Result:
    if isinstance(outcome, _Failure):
        raise outcome.error
    return outcome


def _capture_and_tidy(call: Callable[[], Result]) -> Result | _Failure:
    # A script's async ORM calls share this thread, and may be reading from their connection.
    borrowed = [each for each in _open_connections() if each not in _opened_by_callbacks]
    _tidy(borrowed)
    try:
        return _capture(call)
    finally:
        _tidy(borrowed)


def _tidy(borrowed: list[BaseDatabaseWrapper]) -> None:
    for connection in _open_connections():
        if connection in borrowed and (
            connection.in_atomic_block or not connection.errors_occurred
        ):
            continue
        connection.close_if_unusable_or_obsolete()
        if connection.connection is None:
            _opened_by_callbacks.discard(connection)
        elif connection not in borrowed:
            _opened_by_callbacks.add(connection)


def _open_connections() -> list[BaseDatabaseWrapper]:
    return [each for each in connections.all(initialized_only=True) if each.connection is not None]
