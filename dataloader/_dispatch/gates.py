"""Gates that make jobs wait, and the lines in which they do.

Loaders can share a gate. Jobs that face the same gates stand in one line, whichever loader they
belong to, and hold nothing until all of those gates admit them at once.
"""

import itertools
from collections import OrderedDict
from collections.abc import Iterator
from operator import itemgetter
from typing import Final

from dataloader._dispatch.job import Job
from dataloader._dispatch.nesting import is_needed

# The order of turns: a job that a callback waits for, background work that is overdue, a job that
# was sent before and goes first, and then the two usual kinds.
NEEDED, OVERDUE, RETURNING, FOREGROUND, BACKGROUND = range(5)
MOST_PASSED_OVER: Final = 9

_tickets: Final = itertools.count(1)


class Gate:
    def __init__(self) -> None:
        # Only those with a job in them, by the gates that they face.
        self.lines: dict[tuple[Gate, ...], Line] = {}
        self._passed_over = 0

    def admits(self, job: Job) -> bool:
        """Whether the job may start now. If not, the gate sees to it that `serve` is called."""
        raise NotImplementedError

    def enter(self, job: Job) -> None:
        raise NotImplementedError

    def serve(self) -> None:
        """Start waiting jobs, for as long as this gate admits the one whose turn it is."""
        while self.lines:
            for _, _, job, line in self._candidates():
                if line.is_open_beyond(self, job):
                    break
            else:
                return
            if not self.admits(job):
                return
            line.remove(job)
            for gate in line.gates:
                gate.count_start(job)
                gate.enter(job)
            job.owner.start(job)

    def _candidates(self) -> list[tuple[int, int, Job, "Line"]]:
        found: list[tuple[int, int, Job, Line]] = []
        for line in self.lines.values():
            line.offer(found, self._passed_over >= MOST_PASSED_OVER)
        if len(found) > 1:
            found.sort(key=itemgetter(0, 1))
        return found

    def count_start(self, job: Job) -> None:
        if job.is_background:
            self._passed_over = 0
            return
        for line in self.lines.values():
            if line.background:
                self._passed_over += 1
                return


class Line:
    def __init__(self, gates: tuple[Gate, ...]) -> None:
        self.gates = gates
        # Each job with its ticket. One that is needed stands in one of the others as well.
        self._returning: OrderedDict[Job, int] = OrderedDict()
        self._foreground: OrderedDict[Job, int] = OrderedDict()
        self.background: OrderedDict[Job, int] = OrderedDict()
        self._needed: OrderedDict[Job, int] = OrderedDict()
        for gate in gates:
            gate.lines[gates] = self

    def jobs(self) -> Iterator[Job]:
        return itertools.chain(self._returning, self._foreground, self.background)

    def add(self, job: Job, first: bool) -> None:
        if job.is_background:
            self.background[job] = next(_tickets)
            if first:
                self.background.move_to_end(job, last=False)
        else:
            (self._returning if first else self._foreground)[job] = next(_tickets)
        if job.links is not None:
            self.hurry(job)

    def hurry(self, job: Job) -> None:
        self._needed.setdefault(job, next(_tickets))

    def remove(self, job: Job) -> None:
        if not (self._foreground.pop(job, 0) or self._returning.pop(job, 0)):
            del self.background[job]
        if self._needed:
            self._needed.pop(job, None)
        if not (self._foreground or self.background or self._returning):
            for gate in self.gates:
                del gate.lines[self.gates]

    def offer(self, found: list[tuple[int, int, Job, "Line"]], is_overdue: bool) -> None:
        """Add the first job of each kind, with its rank and ticket."""
        while self._needed and not is_needed(next(iter(self._needed))):
            self._needed.popitem(False)
        if self._needed:
            self._offer_first(found, NEEDED, self._needed)
        if self._returning:
            self._offer_first(found, RETURNING, self._returning)
        if self._foreground:
            self._offer_first(found, FOREGROUND, self._foreground)
        if self.background:
            self._offer_first(found, OVERDUE if is_overdue else BACKGROUND, self.background)

    def _offer_first(
        self, found: list[tuple[int, int, Job, "Line"]], rank: int, queue: OrderedDict[Job, int]
    ) -> None:
        job = next(iter(queue))
        found.append((rank, queue[job], job, self))

    def is_open_beyond(self, asking: Gate, job: Job) -> bool:
        for gate in self.gates:  # noqa: SIM110, as a generator cannot be in a C method
            if gate is not asking and not gate.admits(job):
                return False
        return True
