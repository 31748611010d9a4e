"""Finds the runtime of the running event loop, and ends those that a fork leaves behind."""

import contextlib
import os
import sys
import threading
import weakref
from typing import Final

from dataloader._runtime.asyncio import AsyncioRuntime, running_loop
from dataloader._runtime.runtime import Runtime

binding_lock: Final = threading.Lock()
_latest = threading.local()
_all: weakref.WeakSet[Runtime] = weakref.WeakSet()
# Kept in a forked child: freeing its parent's loop and tasks would run their clean-up there, on
# connections that the parent still uses.
_inherited: list[object] = []


def thread_hint() -> str:
    """The likeliest reason that a load came from an unexpected thread, to end a message with."""
    if "strawberry_django" not in sys.modules:
        return ""
    return (
        ". strawberry_django.field runs a plain resolver in another thread: there, use "
        "strawberry.field or `async def`"
    )


def current_runtime() -> Runtime:
    runtime = find_runtime()
    if runtime is None:
        raise RuntimeError(
            "no loop is running, so the loader cannot load: call it inside `async def`. In "
            "synchronous code, enter it with `with loader:`, or share it among threads as "
            f"BlockingLoader(loader){thread_hint()}"
        )
    return runtime


def find_runtime() -> Runtime | None:
    runtime: Runtime | None = getattr(_latest, "runtime", None)
    if runtime is None or not runtime.is_current():
        runtime = _latest.runtime = _new_runtime()
        if runtime is not None:
            _all.add(runtime)
    return runtime


def _new_runtime() -> Runtime | None:
    loop = running_loop()
    if loop is not None:
        return AsyncioRuntime(loop)
    if "trio" in sys.modules:
        from dataloader._runtime.trio import TrioRuntime

        with contextlib.suppress(RuntimeError):
            return TrioRuntime()
    return None


def _after_fork() -> None:
    """The parent's loops still look open in a child, but will never run there."""
    for runtime in _all:
        _inherited.append((runtime, runtime.tasks()))
        runtime.end()
    binding_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=binding_lock.acquire,
        after_in_parent=binding_lock.release,
        after_in_child=_after_fork,
    )
