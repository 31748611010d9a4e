"""Gates that make jobs wait, and the lines in which they do.

Loaders can share a gate. Jobs that face the same gates stand in one line, whichever loader they
belong to, and hold nothing until all of those gates admit them at once. A line is first come, first
served within each rank, and the lines at one gate take turns.
"""

from collections import OrderedDict
from typing import Any, Final

from dataloader._dispatch.job import Job
from dataloader._dispatch.nesting import is_needed

# The ranks. A needed job is one that a callback waits for; a returning one has been sent before.
NEEDED, RETURNING, FOREGROUND, RETURNING_BACKGROUND, BACKGROUND = range(5)
USUAL_ORDER: Final = (NEEDED, RETURNING, FOREGROUND, RETURNING_BACKGROUND, BACKGROUND)
# For one start in ten, so that background work cannot starve.
OVERDUE_ORDER: Final = (NEEDED, RETURNING_BACKGROUND, BACKGROUND, RETURNING, FOREGROUND)
MOST_PASSED_OVER: Final = 9


class Gate:
    def __init__(self) -> None:
        # Both hold only lines with a job in them: by the gates that they face, and by rank.
        self.lines: dict[tuple[Gate, ...], Line] = {}
        self._turns: dict[int, OrderedDict[Line, None]] = {}
        self._passed_over = 0

    def admits(self, job: Job) -> bool:
        """Whether the job may start now. If not, the gate sees to it that `serve` is called."""
        raise NotImplementedError

    def enter(self, job: Job) -> None:
        raise NotImplementedError

    def serve(self) -> None:
        """Start waiting jobs, for as long as this gate admits the one whose turn it is."""
        while self.lines:
            rank, line, job = self._whose_turn()
            if job is None:
                return
            if rank == NEEDED and not is_needed(job):  # its callback has given up on it
                line.leave_rank(NEEDED, job)
                continue
            if not self.admits(job):
                return
            for gate in line.gates:
                gate.note_turn(rank, line, job)
                gate.enter(job)
            line.remove(job)
            job.owner.start(job)

    def _whose_turn(self) -> tuple[int, Any, Any]:
        for rank in USUAL_ORDER if self._passed_over < MOST_PASSED_OVER else OVERDUE_ORDER:
            if rank in self._turns:
                for line in self._turns[rank]:
                    job = line.first(rank)
                    if (rank == NEEDED and not is_needed(job)) or line.other_gates_admit(self, job):
                        return rank, line, job
        return 0, None, None

    def note_turn(self, rank: int, line: "Line", job: Job) -> None:
        if len(self.lines) > 1:
            self._turns[rank].move_to_end(line)
        if job.is_background:
            self._passed_over = 0
        elif BACKGROUND in self._turns or RETURNING_BACKGROUND in self._turns:
            self._passed_over += 1

    def open_rank(self, rank: int, line: "Line") -> None:
        self.lines[line.gates] = line
        self._turns.setdefault(rank, OrderedDict())[line] = None

    def close_rank(self, rank: int, line: "Line", is_last: bool) -> None:
        del self._turns[rank][line]
        if not self._turns[rank]:
            del self._turns[rank]
        if is_last:
            del self.lines[line.gates]


class Line:
    def __init__(self, gates: tuple[Gate, ...]) -> None:
        self.gates = gates
        # By rank, and never empty. A needed job stands in its usual rank as well.
        self._queues: dict[int, OrderedDict[Job, None]] = {}
        self._ranks: dict[Job, int] = {}

    def jobs(self) -> list[tuple[Job, bool]]:
        """Each with whether it is returning."""
        return [
            (job, rank in (RETURNING, RETURNING_BACKGROUND)) for job, rank in self._ranks.items()
        ]

    def first(self, rank: int) -> Job:
        return next(iter(self._queues[rank]))

    def add(self, job: Job, is_returning: bool) -> None:
        if job.is_background:
            rank = RETURNING_BACKGROUND if is_returning else BACKGROUND
        else:
            rank = RETURNING if is_returning else FOREGROUND
        self._ranks[job] = rank
        self.join_rank(rank, job)
        if job.links is not None:
            self.join_rank(NEEDED, job)

    def remove(self, job: Job) -> None:
        if NEEDED in self._queues and job in self._queues[NEEDED]:
            self.leave_rank(NEEDED, job)
        self.leave_rank(self._ranks.pop(job), job)

    def join_rank(self, rank: int, job: Job) -> None:
        if rank not in self._queues:
            self._queues[rank] = OrderedDict()
            for gate in self.gates:
                gate.open_rank(rank, self)
        self._queues[rank][job] = None

    def leave_rank(self, rank: int, job: Job) -> None:
        queue = self._queues[rank]
        del queue[job]
        if not queue:
            del self._queues[rank]
            for gate in self.gates:
                gate.close_rank(rank, self, not self._queues)

    def other_gates_admit(self, asking: Gate, job: Job) -> bool:
        for gate in self.gates:  # noqa: SIM110, as a generator cannot be in a C method
            if gate is not asking and not gate.admits(job):
                return False
        return True
