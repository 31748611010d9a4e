"""A job is a batch on its way to the source. Only the dispatcher moves one, and only by this table.

A job takes new items until it is full or something is read for it, so it goes on filling while it
is QUEUED or STARTING. It holds a slot from STARTING until its call ends. It ends as soon as it has
no item left, in any phase but RUNNING, where the call must return first. Items that go on apart
from the rest, such as a half or a single request, are moved to an *heir*, which starts out RESTING.
"""

from collections.abc import Callable, Hashable
from typing import Any, Final, Protocol

from dataloader._base.keys import Key
from dataloader._core.batch import Batch
from dataloader._runtime.protocol import Cancellable, Task

FILLING: Final = "filling"  # the window holds it back for more items
STAGED: Final = "staged"  # the stage, which is the store, answers what it can
QUEUED: Final = "queued"  # it waits at admission for a slot or its rate
STARTING: Final = "starting"  # admitted: its task has not taken its first step
RUNNING: Final = "running"  # the callback has its items, and may settle them
RETURNED: Final = "returned"  # the call is over, and what it left is being decided
RESTING: Final = "resting"  # it waits to go again: for a retry, or for another worker's fetch
REFUSED: Final = "refused"  # admission said never, and its items fail on the next turn
ENDED: Final = "ended"

MOVES: Final[dict[str, tuple[str, ...]]] = {
    FILLING: (QUEUED, STAGED, REFUSED, ENDED),
    STAGED: (QUEUED, REFUSED, ENDED),
    QUEUED: (STARTING, ENDED),
    STARTING: (RUNNING, QUEUED, REFUSED, ENDED),
    RUNNING: (RETURNED,),
    RETURNED: (ENDED, RESTING, QUEUED, REFUSED),
    RESTING: (QUEUED, STAGED, REFUSED, ENDED),
    REFUSED: (ENDED,),
    ENDED: (),
}

Follower = Callable[[Any, dict[Key, Any]], None]
"""Told that a job has ended, and in which heir each item goes on that has not settled."""


class Owner(Protocol):
    """The dispatcher, as the gates that loaders share see it."""

    def start(self, job: Any) -> None: ...

    def refuse(self, job: Any, error: Exception) -> None: ...

    def hurry(self, job: Any) -> None: ...


class Running(Protocol):
    """A job's call, as the dispatcher and the loads made inside it see it."""

    @property
    def job(self) -> Any: ...

    @property
    def task(self) -> Task | None: ...

    @property
    def holds_slot(self) -> bool: ...

    def interrupt(self) -> bool: ...

    def check_abandoned_soon(self) -> None: ...

    def can_lend(self) -> bool: ...

    def start_waiting(self, request: object) -> None: ...

    def stop_waiting(self, request: object) -> None: ...


class Job(Batch):
    def __init__(self, owner: Owner, group: Hashable, background: bool, begun: bool) -> None:
        Batch.__init__(self, begun)
        self.owner = owner
        self.group = group
        self.is_background = background
        self.phase = FILLING
        # Why it left for the source, and the line that first asked, for `dataloader.testing`.
        self.reason = "idle"
        self.origin: Any = None
        self.is_staged = self.is_single = self.is_probe = self.is_retry = False
        self.attempt = 1
        # Calls in a row that settled nothing and asked to go again, and the waits that calls asked.
        self.stalls = 0
        self.paused_for = 0.0
        self.weights: dict[Key, float] | None = None
        self._weight: float = 0
        self.call: Running | None = None
        self.followers: dict[Follower, None] | None = None
        self.links: Any = None
        self._timer: Cancellable | None = None

    def advance(self, phase: str) -> None:
        assert phase in MOVES[self.phase], f"a job that is {self.phase} cannot become {phase}"
        self.phase = phase
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        if phase is not RUNNING:
            self.call = None

    def heir(self, reason: str) -> "Job":
        """An empty job that carries on this one's fetch, for the items that are moved to it."""
        heir = Job(self.owner, self.group, self.is_background, self.begun)
        heir.phase, heir.reason, heir.origin = RESTING, reason, self.origin
        heir.is_staged, heir.is_retry = self.is_staged, self.is_retry
        heir.attempt, heir.stalls, heir.paused_for = self.attempt, self.stalls, self.paused_for
        return heir

    def set_timer(self, timer: Cancellable) -> None:
        """It is cancelled when the phase changes."""
        self._timer = timer

    def set_call(self, call: Running) -> None:
        self.call = call

    def note_reason(self, reason: str) -> None:
        self.reason = reason

    def note_origin(self, origin: object) -> None:
        self.origin = origin

    def note_staged(self, is_staged: bool) -> None:
        self.is_staged = is_staged

    def promote(self) -> None:
        self.is_background = False

    def go_singly(self) -> None:
        """By the one-item route."""
        self.is_single = True

    def go_as_probe(self, is_probe: bool) -> None:
        """Whole although the loader has fallen back, to see whether batches work again."""
        self.is_probe = is_probe

    def go_again(self, reason: str) -> None:
        self.reason = reason
        self.is_retry, self.is_probe = reason == "retry", False
        self.attempt += self.is_retry

    def count_pause(self, seconds: float) -> None:
        self.paused_for += seconds

    def count_stall(self, has_stalled: bool) -> None:
        self.stalls = self.stalls + 1 if has_stalled else 0

    def add_weight(self, key: Key, weight: float) -> None:
        """Call it just before the item enters."""
        if self.weights is None:
            self.weights = {}
        self._weight = self.weight() + weight
        self.weights[key] = weight

    def weight(self) -> float:
        if self.weights is None:
            return len(self.waiters)
        if len(self.weights) != len(self.waiters):  # some have left
            self.weights = {key: self.weights[key] for key in self.waiters}
            self._weight = sum(self.weights.values())
        return self._weight

    def follow(self, follower: Follower) -> None:
        if self.followers is None:
            self.followers = {}
        self.followers[follower] = None

    def unfollow(self, follower: Follower) -> None:
        if self.followers is not None:
            self.followers.pop(follower, None)

    def tell_followers(self, heirs: dict[Key, "Job"]) -> None:
        followers, self.followers = self.followers, None
        for follower in followers or ():
            follower(self, heirs)

    def link(self) -> "Links":
        if self.links is None:
            self.links = Links()
        return self.links  # type: ignore[no-any-return]


class Links:
    """A job's place among callbacks that wait for each other. Most jobs never have one."""

    def __init__(self) -> None:
        # The two ends of a link share its list of (request, key).
        self.awaits: dict[Job, list[tuple[Any, Key]]] = {}
        self.awaited_by: dict[Job, list[tuple[Any, Key]]] = {}
