"""The one door to the source. Every call asks here, and is admitted now, later or never."""

from typing import Any

from dataloader._base.counters import Counters
from dataloader._base.keys import item_of
from dataloader._base.settings import Settings
from dataloader._dispatch.breaker import Circuit
from dataloader._dispatch.gates import NEEDED, Gate, Line
from dataloader._dispatch.job import Job
from dataloader._dispatch.rate import Ledger, Pace, ledger_of
from dataloader._dispatch.slots import slots_for
from dataloader._runtime.runtime import Runtime
from dataloader.errors import show


class Admission:
    """One loader's gates."""

    def __init__(self, settings: Settings, runtime: Runtime, counters: Counters) -> None:
        self._runtime, self._counters = runtime, counters
        self.slots = slots_for(settings.max_concurrency, runtime)
        self._gates: tuple[Gate, ...] = (self.slots,)
        self.pace: Pace | None = None
        # For each waiting job, how long the pace had been shut in all when it came.
        self._queued_at: dict[Job, float] = {}
        if settings.rate is not None:
            self.keep_pace(ledger_of(settings.rate), None)
        self.circuit = None if settings.breaker is None else Circuit(settings.breaker, runtime)

    def add_gate(self, gate: Gate) -> None:
        """One more that every call must pass. No job has been submitted yet."""
        self._gates = (gate, *self._gates)

    def keep_pace(self, ledger: Ledger, owner: object) -> Pace:
        """Add the rate's gate, or one for pauses alone. The owner's waiting jobs face it too."""
        line = self.slots.lines.get(self._gates)
        waiting = [] if line is None else [each for each in line.jobs() if each[0].owner is owner]
        for job, _ in waiting:
            self._leave_line(job)
        others = [gate for gate in self._gates if gate is not self.pace]
        self.pace = ledger.pace_on(self._runtime)
        self._gates = (*others, self.pace)
        for job, is_returning in waiting:
            self._join_line(job, is_returning)
        return self.pace

    def pause(self, seconds: float, owner: object) -> None:
        pace = self.keep_pace(Ledger(), owner) if self.pace is None else self.pace
        pace.pause(seconds)
        pace.serve()

    def refusal(self, job: Job) -> Exception | None:
        """Why the job can never start, if so."""
        if self.pace is not None and len(job.waiters) == 1:
            weight, most = job.weight(), self.pace.ledger.max_weight
            if weight > most:
                return ValueError(
                    f"{show(item_of(next(iter(job.waiters))))} can never be sent: it weighs "
                    f"{weight:g}, and the rate allows {most:g} in a whole span"
                )
        return None if self.circuit is None else self.circuit.refusal(job)

    def refuses_all(self) -> bool:
        return self.circuit is not None and self.circuit.is_open()

    def submit(self, job: Job, is_returning: bool) -> None:
        """Have the job started, now or when its turn comes."""
        if self.circuit is not None:
            self.circuit.note_waiting(job)
        if len(self._gates) == 1 and not self.slots.lines and self.slots.admits(job):
            self.slots.enter(job)
            job.owner.start(job)
            return
        self._join_line(job, is_returning)
        # Behind a full set of slots, only a job that may borrow one changes anything.
        if self.pace is not None or job.links is not None or self.slots.admits(job):
            self._gates[-1].serve()

    def confirm(self, job: Job) -> bool:
        """The call is about to begin. False if it has to wait after all."""
        if self.circuit is not None:
            self.circuit.note_gone(job)
        return self.pace is None or self.pace.confirm(job)

    def note_start(self, job: Job) -> None:
        if self.pace is not None and job in self._queued_at:
            self._counters.waited += self.pace.time_shut() - self._queued_at.pop(job)

    def hurry(self, job: Job) -> None:
        """A callback waits for this queued job."""
        self.slots.lines[self._gates].join_rank(NEEDED, job)
        self._gates[-1].serve()

    def withdraw(self, job: Job, is_queued: bool) -> None:
        """Forget a job that will not be sent as it is."""
        if self.circuit is not None:
            self.circuit.note_gone(job)
        if is_queued:
            self._leave_line(job)
        if self.pace is not None:
            self.note_start(job)
            self.pace.leave(job)
            self.pace.serve_soon()

    def _join_line(self, job: Job, is_returning: bool) -> None:
        line: Any = self.slots.lines.get(self._gates)
        if line is None:
            line = Line(self._gates)
        line.add(job, is_returning)
        if self.pace is not None:
            self._queued_at[job] = self.pace.time_shut()

    def _leave_line(self, job: Job) -> None:
        self.slots.lines[self._gates].remove(job)
