"""Sees to it that each refresh ends in a notice, whatever becomes of its items on the way.

An item is done once its new value has been written and announced, or once its invalidation is in
the backlog. Whatever is not done when the refresh ends is invalidated then.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager

from dataloader._base.keys import Key
from dataloader._tier.access import Access
from dataloader._tier.backlog import Change


class Refreshes:
    def __init__(self, access: Access) -> None:
        self._access = access
        self.begun = 0
        """How many have. A lease does for only those that had begun when it was asked for."""
        # For each running refresh, the items not announced, and whether each is in the backlog.
        self._unannounced: dict[int, dict[bytes, bool]] = {}

    @asynccontextmanager
    async def around(
        self, keys: list[Key], flush: Callable[[], Awaitable[None]]
    ) -> AsyncIterator[None]:
        access = self._access
        change = access.identities.change_of(keys)
        number = self.begun = self.begun + 1
        unannounced = self._unannounced[number] = dict.fromkeys(change.keys, False)
        try:
            try:
                yield
            except Exception:  # the items that failed keep their old values, here and there
                await flush()
                await access.backlog.wait_while_healthy(change.keys)
                raise
            await flush()
        finally:
            del self._unannounced[number]
        if unannounced or change.empties_memories:
            forgotten = [key for key, is_in_backlog in unannounced.items() if not is_in_backlog]
            access.deliver_later(change._replace(keys=forgotten))
            await access.backlog.wait_while_healthy(list(unannounced))
            if undelivered := access.backlog.undelivered(unannounced):
                await access.deliver(undelivered)

    def announced(self, stored: bytes, begun: int) -> None:
        for number, unannounced in self._unannounced.items():
            if number <= begun:
                unannounced.pop(stored, None)

    def invalidate(self, stored: Iterable[bytes]) -> None:
        """The old values cannot be replaced, so they have to go."""
        keys = list(stored)
        for unannounced in self._unannounced.values():
            unannounced.update({key: True for key in keys if key in unannounced})
        self._access.deliver_later(Change(keys))
