"""Gives every kind of callback one shape, an async function, by running a plain one in a thread."""

import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from dataloader._base.checks import check_callable, is_async
from dataloader._dispatch.nesting import current_call


def as_async(name: str, callback: Callable[..., Any]) -> Callable[..., Awaitable[Any]]:
    """The callback if it is async, else one that runs it: in a thread, under an event loop."""
    if is_async(callback):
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
    return partial(_run_plain, callback)


def note_wrong_signature(request_data: Callable[..., Any], error: TypeError) -> None:
    """Other loaders' callbacks take the keys alone, and Python's message does not name `emit`."""
    if isinstance(request_data, partial) and request_data.func is _run_plain:
        [request_data] = request_data.args
    try:
        inspect.signature(request_data, follow_wrapped=False).bind("items", "emit")
    except ValueError:  # it has no signature
        pass
    except TypeError:
        error.add_note(
            "A loader's callback takes (items, emit), and calls emit(item, value) for each item "
            "that it finds."
        )


async def _run_plain(callback: Callable[..., Any], *arguments: Any) -> Any:
    call: Any = current_call.get()
    if call.has_threads():
        from anyio import CapacityLimiter, to_thread  # only here: most programs never need it

        call.note_in_thread(True)
        try:
            # A limiter of its own: `max_concurrency` is the bound, and a callback that waits for
            # another must not keep that one from getting a thread.
            limiter = CapacityLimiter(1)
            result, error = await to_thread.run_sync(_capture, callback, arguments, limiter=limiter)
        finally:
            call.note_in_thread(False)
    else:
        result, error = _capture(callback, arguments)
    if error is not None:
        raise error
    if not inspect.isawaitable(result):
        return result
    if call.is_running():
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
