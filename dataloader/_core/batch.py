"""One batch: its unsettled items, and who waits for each."""

from typing import Any

from dataloader._base.keys import Key
from dataloader._core.waiters import NOBODY, Waiter


class Batch:
    """Only the table changes one."""

    def __init__(self, begun: bool = False) -> None:
        # In first-asked order. An item leaves as it settles.
        self.waiters: dict[Key, Waiter] = {}
        # Once a fetch has begun, its answer may predate any later change to the source.
        self.begun = begun

    def begin(self) -> None:
        self.begun = True

    def join(self, key: Key, waiter: Waiter) -> None:
        present = self.waiters[key]
        if present is NOBODY:
            self.waiters[key] = waiter
        elif type(present) is Crowd:
            present.members[waiter] = None
        elif present is not waiter:
            self.waiters[key] = Crowd(present, waiter)

    def has(self, key: Key, waiter: Waiter) -> bool:
        present = self.waiters.get(key)
        return present is waiter or (type(present) is Crowd and waiter in present.members)

    def leave(self, key: Key, waiter: Waiter) -> bool:
        """Remove one of the item's waiters. True if it was the last."""
        present = self.waiters[key]
        if type(present) is Crowd:
            del present.members[waiter]
            if present.members:
                return False
        self.waiters[key] = NOBODY
        return True

    def unwanted(self) -> list[Key]:
        return [key for key, waiter in self.waiters.items() if waiter is NOBODY]

    def is_abandoned(self) -> bool:
        """Whether it has items, and nobody waits for any."""
        return bool(self.waiters) and all(waiter is NOBODY for waiter in self.waiters.values())


class Crowd:
    """Several waiters for one item. Most items have one, and need no container."""

    def __init__(self, first: Waiter, second: Waiter) -> None:
        self.members = {first: None, second: None}

    @property
    def refreshes(self) -> bool:
        return any(member.refreshes for member in self.members)

    def resolve(self, key: Key, value: Any) -> None:
        for member in self.members:
            member.resolve(key, value)

    def reject(self, key: Key, error: Exception) -> None:
        for member in self.members:
            member.reject(key, error)

    def miss(self, key: Key, error: Exception) -> None:
        for member in self.members:
            member.miss(key, error)

    def excuse(self, key: Key, error: Exception, stand_in: Any) -> None:
        for member in self.members:
            member.excuse(key, error, stand_in)
