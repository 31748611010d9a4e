"""Whoever waits for an item. Telling one never runs a user's code, so it is safe mid-change."""

from typing import Any, Final, Protocol

from dataloader._base.keys import Key


class Waiter(Protocol):
    """Hears once how each of its items ended."""

    @property
    def refreshes(self) -> bool:
        """Whether only the source will do, and not a store."""

    def resolve(self, key: Key, value: Any) -> None: ...

    def reject(self, key: Key, error: Exception) -> None: ...

    def miss(self, key: Key, error: Exception) -> None:
        """The source has no such item."""

    def excuse(self, key: Key, error: Exception, stand_in: Any) -> None:
        """The fetch failed, but an older value may be served in its place."""


class PlainWaiter:
    """Takes a missing item for a failure and a stand-in for a value, and then ignores both."""

    __slots__ = ()

    refreshes = False

    def resolve(self, key: Key, value: Any) -> None:
        pass

    def reject(self, key: Key, error: Exception) -> None:
        pass

    def miss(self, key: Key, error: Exception) -> None:
        self.reject(key, error)

    def excuse(self, key: Key, error: Exception, stand_in: Any) -> None:
        self.resolve(key, stand_in)


REVALIDATION: Final = PlainWaiter()
"""Keeps a refetch wanted although its callers were served the stale value."""
NOBODY: Final = PlainWaiter()
"""Stands for the callers of a running item once they have all left."""
