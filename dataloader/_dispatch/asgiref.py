"""Keeps a call off the thread of a Django request that cannot serve it.

asgiref's `sync_to_async`, and so Django's async ORM, finds its thread in context variables, which
a loader copies from the request that builds it. A call must not go to that thread once the request
is over, nor while the thread may be blocked in a `BlockingLoader`.
"""

from typing import Any


def leave_unusable_thread(bridge: Any, callers_block: bool) -> None:
    """Run it in the call's own context. `bridge` is the module `asgiref.sync`."""
    executors = bridge.AsyncToSync.executors
    executor = inherited = getattr(executors, "current", None)
    while executor is not None and (callers_block or getattr(executor, "_broken", False)):
        executor = getattr(executor, "_old_executor", None)
    if executor is not inherited:
        executors.current = executor
    variable = bridge.SyncToAsync.thread_sensitive_context
    request = variable.get(None)
    if request is not None and (callers_block or request.token is None):
        variable.set(None)
    if callers_block or executor is not inherited:
        bridge.SyncToAsync.deadlock_context.set(False)
