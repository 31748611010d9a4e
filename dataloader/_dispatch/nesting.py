"""Which jobs wait for which, through the loads that their callbacks await.

A link is made when a callback first awaits a load. Nothing is done as its items settle: a link
lists the (request, key) pairs behind it, and those that are over are dropped when it is looked at.
"""

from collections.abc import Iterator
from contextvars import ContextVar
from typing import Final, Protocol

from dataloader._base.keys import Key, item_of
from dataloader._dispatch.job import Job, Running
from dataloader.errors import LoadCycle, show

current_call: Final[ContextVar[Running | None]] = ContextVar("dataloader_call", default=None)


class Nested(Protocol):
    def waits_in(self, job: Job, key: Key) -> bool:
        """Whether its callback still needs this job to go on, for this key."""


def link(waiting: Job, awaited: Job, request: Nested, keys: list[Key]) -> bool:
    """Note that a callback waits for another job. False, with nothing noted, if that is a cycle."""
    is_linked = _is_live(waiting.link().awaits.get(awaited, []), awaited)
    if not is_linked and _leads_to(awaited, waiting):
        return False
    _pairs_between(waiting, awaited).extend((request, key) for key in keys)
    return True


def is_needed(job: Job) -> bool:
    """Whether a running callback waits for it."""
    awaited_by = {} if job.links is None else job.links.awaited_by
    while awaited_by:
        waiting, pairs = awaited_by.popitem()
        if _is_live(pairs, job):
            awaited_by[waiting] = pairs
            return True
        del waiting.links.awaits[job]
    return False


def hand_over(job: Job, heirs: dict[Key, Job]) -> None:
    """Those who waited for these items of the job now wait for the jobs that they were moved to."""
    for waiting, pairs in list(job.links.awaited_by.items()):
        for request, key in pairs:
            if key in heirs:
                _pairs_between(waiting, heirs[key]).append((request, key))


def stop_awaiting(job: Job) -> None:
    """Its call is over."""
    while job.links.awaits:
        del job.links.awaits.popitem()[0].links.awaited_by[job]


def stop_being_awaited(job: Job) -> None:
    while job.links.awaited_by:
        del job.links.awaited_by.popitem()[0].links.awaits[job]


def reached_from(start: Job, *, forward: bool = True) -> Iterator[Job]:
    """The job, and then the far end of each link on the way: what it waits for, or the reverse."""
    yield start
    seen, unvisited = {start}, [start]
    while unvisited:
        job = unvisited.pop()
        if job.links is None:
            continue
        for other, pairs in (job.links.awaits if forward else job.links.awaited_by).items():
            is_live = _is_live(pairs, other if forward else job)
            if is_live and other not in seen:
                seen.add(other)
                unvisited.append(other)
            yield other if is_live else start  # a step for each link, so that two walks keep pace


def cycle_error(key: Key) -> LoadCycle:
    return LoadCycle(
        f"a callback waits for {show(item_of(key))}, which cannot arrive until that callback goes "
        "on: the item is in its own batch, or in one that waits for it. A parent and its child "
        "can share a batch, so use one loader for the rows and a second for what is derived "
        "from them"
    )


def _leads_to(start: Job, goal: Job) -> bool:
    # From both ends in step: either walk alone would settle it, so the shorter one sets the cost.
    walks = zip(reached_from(start), reached_from(goal, forward=False), strict=False)
    return any(ahead is goal or behind is start for ahead, behind in walks)


def _pairs_between(waiting: Job, awaited: Job) -> list[tuple[Nested, Key]]:
    pairs = awaited.link().awaited_by[waiting] = waiting.link().awaits.setdefault(awaited, [])
    return pairs


def _is_live(pairs: list[tuple[Nested, Key]], awaited: Job) -> bool:
    while pairs and not pairs[-1][0].waits_in(awaited, pairs[-1][1]):
        pairs.pop()
    return bool(pairs)
