"""The bound on calls running at once.

A callback that awaits another load lends its slot, but only to jobs that some callback waits for.
Those can therefore always start, which rules out deadlock, and other work cannot pile up behind
waiting callbacks. The lender resumes without asking, so the count may pass the limit for a while;
nothing starts until it is back under.
"""

from sys import maxsize

from dataloader._base.checks import check_count
from dataloader._dispatch.gates import Gate
from dataloader._dispatch.job import Job
from dataloader._dispatch.nesting import is_needed
from dataloader._runtime.runtime import Runtime


class Limiter:
    """At most `limit` calls at once, among all the loaders given it as `max_concurrency`.

    Those loaders must run on one event loop at a time, or with no loop, in one thread.
    """

    __slots__ = ("_bound", "_limit")

    def __init__(self, limit: int) -> None:
        check_count("a Limiter's limit", limit)
        self._limit = limit
        self._bound: tuple[Runtime, Slots] | None = None

    def __repr__(self) -> str:
        return f"Limiter({self._limit})"


def slots_for(limit: int | Limiter, runtime: Runtime) -> "Slots":
    if isinstance(limit, int):
        return Slots(limit, runtime.has_loop)
    if limit._bound is None or limit._bound[0].is_closed():
        limit._bound = runtime, Slots(limit._limit, runtime.has_loop)
    elif not limit._bound[0].is_current():
        raise RuntimeError(
            f"{limit!r} is in use on another event loop or thread, which is still open: "
            "give each its own Limiter"
        )
    return limit._bound[1]


class Slots(Gate):
    def __init__(self, limit: int, calls_overlap: bool) -> None:
        Gate.__init__(self)
        self._limit = limit if limit < maxsize else maxsize
        self._calls_overlap = calls_overlap
        # Of the running calls, `_lent` are waiting, and `_borrowers` started on a lent slot.
        self.running = self._lent = 0
        self._borrowers: dict[Job, None] | None = None

    def admits(self, job: Job) -> bool:
        if self.running < self._limit:
            return True
        if not self._lent:
            return False
        if is_needed(job):
            # With no loop, the other slots are held by calls that cannot start until this one ends.
            return self.running - self._lent < self._limit or not self._calls_overlap
        return self._borrowing_leaves_room()

    def _borrowing_leaves_room(self) -> bool:
        """A lender and its borrower count as one, for as long as the one waits for the other."""
        if not self._borrowers or self.running - len(self._borrowers) >= self._limit:
            return False
        sharing = sum(map(is_needed, self._borrowers))
        return self.running - min(self._lent, sharing) < self._limit

    def enter(self, job: Job) -> None:
        self.running += 1
        if self._lent and is_needed(job):
            if self._borrowers is None:
                self._borrowers = {}
            self._borrowers[job] = None

    def release(self, job: Job) -> None:
        self.running -= 1
        if self._borrowers:
            self._borrowers.pop(job, None)

    def lend(self) -> None:
        self._lent += 1

    def reclaim(self) -> None:
        self._lent -= 1
