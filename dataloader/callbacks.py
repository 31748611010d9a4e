"""Gives every kind of callback one shape: an async function."""

import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from dataloader.checks import check_callable
from dataloader.nesting import current_call


def as_async(name: str, callback: Callable[..., Any]) -> Callable[..., Awaitable[Any]]:
    """The callback itself if it is async, else a function that runs it in a worker thread."""
    # `inspect` would take a tenth of a short-lived loader's time to say the same.
    code = getattr(callback, "__code__", None)
    if code is not None and code.co_flags & inspect.CO_COROUTINE:
        return callback
    check_callable(name, callback)
    target = callback
    while isinstance(target, partial):
        target = target.func
    for function in (target, type(target).__call__):
        if inspect.iscoroutinefunction(function):
            return callback
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{name} must not be a generator: call emit(item, value), not yield")
    return partial(_run_in_thread, callback)


async def _run_in_thread(callback: Callable[..., Any], *arguments: Any) -> Any:
    from anyio import CapacityLimiter, to_thread  # only here: most programs never need it

    call = current_call.get()
    assert call is not None
    call.in_thread = True
    try:
        # A limiter of its own: `max_concurrency` is the bound, and a callback that waits for
        # another must not keep that one from getting a thread.
        limiter = CapacityLimiter(1)
        result, error = await to_thread.run_sync(_capture, callback, arguments, limiter=limiter)
    finally:
        call.in_thread = False
    if error is not None:
        raise error
    if not inspect.isawaitable(result):
        return result
    if call.is_running:
        if call.batch.half_abandoned:  # only now can it be cancelled
            call.check_abandoned_soon()
        return await result
    if inspect.iscoroutine(result):  # it timed out, or was cancelled, while in the thread
        result.close()
    return None


def _capture(
    callback: Callable[..., Any], arguments: tuple[Any, ...]
) -> tuple[Any, Exception | None]:
    """An error crosses as a value, as a future would replace or refuse some kinds."""
    try:
        return callback(*arguments), None
    except Exception as error:
        return None, error
