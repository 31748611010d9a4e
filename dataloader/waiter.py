"""Whoever waits for an item. Telling one never runs a user's code, so it is safe mid-change."""

from typing import Any, Final

from dataloader.keys import Key


class Waiter:
    """Hears once how each of its items ended. This base class ignores the news."""

    __slots__ = ()

    def resolve(self, key: Key, value: Any) -> None:
        pass

    def reject(self, key: Key, error: Exception) -> None:
        pass

    def miss(self, key: Key, error: Exception) -> None:
        self.reject(key, error)

    def excuse(self, key: Key, error: Exception, stand_in: Any) -> None:
        """The fetch failed, but an older value may be served in its place."""
        self.resolve(key, stand_in)


BACKGROUND: Final = Waiter()
"""Keeps a refetch wanted although its callers were served the stale value."""
NOBODY: Final = Waiter()
"""Stands for the callers of a running item once they have all left."""


class Crowd(Waiter):
    """Several waiters for one item. Most items have one, and need no container."""

    __slots__ = ("members",)

    def __init__(self, first: Waiter, second: Waiter) -> None:
        self.members = {first: None, second: None}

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
