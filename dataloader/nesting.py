"""Loads made from inside a callback: they borrow its slot, and must not wait for it in turn."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING, Final

from dataloader.errors import LoadCycle, show
from dataloader.keys import Key, item_of

if TYPE_CHECKING:
    from dataloader.batch import Batch
    from dataloader.call import Call
    from dataloader.requests import Request

current_call: Final[ContextVar[Call | None]] = ContextVar("dataloader_call", default=None)


def nest(request: Request, caller: Call | None) -> None:
    """Record that the caller waits for the request, and fail the items that would deadlock."""
    # A task that a callback started may outlive it, or carry its context to another loop.
    if caller is None or not caller.holds_slot or not caller.dispatcher.runtime.is_current():
        return
    blockers = request.blockers()
    batches = dict.fromkeys(batch for _, batch in blockers)
    safe: set[Batch] = set()
    cyclic = {batch for batch in batches if _waits_for(batch, caller, safe)}
    caller.start_waiting(request)
    for batch in batches:
        if batch not in cyclic:
            batch.need(request)
    if cyclic:
        keys = [key for key, batch in blockers if batch in cyclic]
        request.withdraw(keys)
        for key in keys:
            request.reject(key, _cycle_error(key))
    request.dispatcher.slots.fill()
    caller.dispatcher.slots.fill()


def _waits_for(start: Batch, caller: Call, safe: set[Batch]) -> bool:
    """Whether the batch is the caller's own, or waits for it through any chain of callbacks."""
    seen = {start}
    unvisited = [start]
    while unvisited:
        batch = unvisited.pop()
        if batch is caller.batch:
            return True
        if batch.call is None or batch in safe:
            continue
        for request in batch.call.waits or ():
            further = {blocker for _, blocker in request.blockers()} - seen
            seen |= further
            unvisited += further
    safe |= seen
    return False


def _cycle_error(key: Key) -> LoadCycle:
    return LoadCycle(
        f"a callback waits for {show(item_of(key))}, which cannot arrive until that callback goes "
        "on: the item is in its own batch, or in one that waits for it. A parent and its child "
        "can share a batch, so use one loader for the rows and a second for what is derived "
        "from them"
    )
