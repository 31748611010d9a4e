"""Which batch a new item goes into, and when a partial batch has waited enough. No event loop.

A batch is *open* to new items of its group until it is full or its call begins, so one that waits
for a slot keeps filling. It is *held* until it is ready to ask for a slot.
"""

from collections.abc import Hashable
from typing import Final

from dataloader.batch import Batch

# A caller that awaits twice between loads may show up only at the third look, because the look
# can come before it in one turn of the loop and after it in another.
QUIET_TURNS: Final = 3
MAX_TURNS: Final = 40


class Planner:
    __slots__ = ("_turns", "held", "open", "quiet_turns")

    def __init__(self) -> None:
        self.open: dict[Hashable, Batch] = {}
        self.held: dict[Batch, None] = {}
        self.quiet_turns = 0
        self._turns = 0

    def hold(self, batch: Batch) -> None:
        if not self.held:
            self._turns = 0
        self.open[batch.group] = batch
        self.held[batch] = None

    def seal(self, batch: Batch) -> None:
        if self.open.get(batch.group) is batch:
            del self.open[batch.group]
            if not self.open:
                self.open.clear()  # frees the table that a burst of groups has grown

    def unhold(self, batch: Batch) -> bool:
        """True if the batch was held."""
        return self.held.pop(batch, False) is None

    def turn(self) -> dict[Batch, None] | None:
        """Count one turn of the loop. Returns the batches that are ready, or `None` to wait on."""
        self.quiet_turns += 1
        self._turns += 1
        if self.held and self.quiet_turns < QUIET_TURNS and self._turns < MAX_TURNS:
            return None
        ready, self.held = self.held, {}
        return ready
