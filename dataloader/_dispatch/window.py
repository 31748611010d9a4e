"""Which job an item goes into, and when a partial one has waited enough. No event loop.

A job is *open* to the items of its lane until it is full or its fetch begins. A lane is a group,
and background items have lanes of their own. A job is *held* while turns of the loop add to it.
"""

from collections.abc import Hashable
from operator import attrgetter
from sys import maxsize
from typing import Any, Final

from dataloader._dispatch.job import Job

MAX_TURNS: Final = 40
# How often jobs are checked against that cap.
SWEEP_TURNS: Final = 8

_BACKGROUND: Final = object()


def lane_of(group: Hashable, background: bool) -> Hashable:
    return (_BACKGROUND, group) if background else group


class Window:
    def __init__(self, max_size: int, max_weight: float | None) -> None:
        self._max_size = max_size if max_size < maxsize // 2 else maxsize // 2
        self._max_weight = max_weight
        self._open: dict[Hashable, Job] = {}
        # Each with the turn at which it was opened.
        self._held: dict[Job, int] = {}
        self._quiet_turns = self._turns = 0

    def room(self, job: Job) -> int:
        """How many more items it takes: 0 if it is full, by number or by weight."""
        if self._max_weight is not None and job.weight() >= self._max_weight:
            return 0
        return self._max_size - len(job.waiters)

    def fits(self, job: Job | None, weight: float) -> bool:
        """Whether an item of this weight can join the job, or any job at all."""
        if self._max_weight is None:
            return True
        return weight + (0 if job is None else job.weight()) <= self._max_weight

    def open_job(self, group: Hashable, background: bool) -> Any:
        """Where an item that arrives now goes, or `None` if that takes a new job."""
        self._quiet_turns = 0
        return self._open.get(lane_of(group, True) if background else group)

    def open(self, job: Job) -> None:
        self._open[lane_of(job.group, job.is_background)] = job

    def hold(self, job: Job) -> None:
        self._held[job] = self._turns

    def held_foreground(self) -> list[Job]:
        return [job for job in self._held if not job.is_background]

    def seal(self, job: Job) -> None:
        if self._open:
            lane = lane_of(job.group, job.is_background)
            if self._open.get(lane) is job:
                del self._open[lane]
                if not self._open:
                    self._open.clear()  # frees the table that a burst of groups has grown

    def let_go(self, job: Job) -> None:
        self._held.pop(job, None)

    def holds_any(self) -> bool:
        return bool(self._held)

    def turn(self, patience: int) -> list[Job]:
        """Count one turn of the loop, and let go of the jobs that are ready."""
        self._quiet_turns += 1
        self._turns += 1
        if self._quiet_turns >= patience:
            ready = list(self._held)
            if len(ready) > 1:
                ready.sort(key=attrgetter("is_background"))
            self._held.clear()
            return ready
        if self._turns % SWEEP_TURNS:
            return []
        ready = [job for job, since in self._held.items() if self._turns - since >= MAX_TURNS]
        for job in ready:
            del self._held[job]
        return ready
