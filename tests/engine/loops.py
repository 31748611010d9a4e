"""The event loops that the suite runs on."""

import asyncio
import contextvars
import sys

import trio


def _eager_loop():
    loop = asyncio.new_event_loop()
    loop.set_task_factory(asyncio.eager_task_factory)
    return loop


ASYNCIO_LOOPS = {"asyncio": asyncio.new_event_loop}
if sys.platform != "win32":
    import uvloop

    ASYNCIO_LOOPS["uvloop"] = uvloop.new_event_loop
if sys.version_info >= (3, 12):
    ASYNCIO_LOOPS["eager"] = _eager_loop


def on_trio():
    return trio.lowlevel.in_trio_run()


def start_task(function, *arguments):
    if on_trio():
        context = contextvars.copy_context()
        return trio.lowlevel.spawn_system_task(function, *arguments, context=context)
    return asyncio.ensure_future(function(*arguments))
