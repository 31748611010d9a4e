"""Which batch a new item goes into, and when a partial batch has waited enough. No event loop.

A batch is *open* to new items of its group until it is full or its call begins, so one that waits
for a slot keeps filling. It is *held* until it is ready to ask for a slot.
"""

from collections.abc import Hashable, Iterable
from typing import Final

from dataloader.batch import Batch

MAX_TURNS: Final = 40
# How often batches are checked against that cap.
SWEEP_TURNS: Final = 8


class Planner:
    __slots__ = ("_turns", "held", "open", "quiet_turns")

    def __init__(self) -> None:
        self.open: dict[Hashable, Batch] = {}
        # Each with the turn at which it was opened.
        self.held: dict[Batch, int] = {}
        self.quiet_turns = 0
        self._turns = 0

    def hold(self, batch: Batch) -> None:
        self.open[batch.group] = batch
        self.held[batch] = self._turns

    def seal(self, batch: Batch) -> None:
        if self.open.get(batch.group) is batch:
            del self.open[batch.group]
            if not self.open:
                self.open.clear()  # frees the table that a burst of groups has grown

    def unhold(self, batch: Batch) -> bool:
        """True if the batch was held."""
        return self.held.pop(batch, None) is not None

    def turn(self, patience: int) -> Iterable[Batch]:
        """Count one turn of the loop, and let go of the batches that are ready."""
        self.quiet_turns += 1
        self._turns += 1
        if self.quiet_turns >= patience:
            ready, self.held = self.held, {}
            return ready
        if self._turns % SWEEP_TURNS:
            return ()
        overdue = [batch for batch, since in self.held.items() if self._turns - since >= MAX_TURNS]
        for batch in overdue:
            del self.held[batch]
        return overdue
