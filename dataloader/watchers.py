"""Which views show each item, so that a change reaches just those."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from dataloader.keys import Key
from dataloader.stats import State

if TYPE_CHECKING:
    from dataloader.selection import Selection


class Watchers:
    __slots__ = ("by_key", "selections")

    def __init__(self) -> None:
        self.selections: dict[Selection, None] = {}
        self.by_key: dict[Key, dict[Selection, None]] = {}

    def add(self, selection: Selection, keys: Iterable[Key]) -> None:
        for key in keys:
            self.by_key.setdefault(key, {})[selection] = None

    def remove(self, selection: Selection, keys: Iterable[Key]) -> None:
        for key in keys:
            selections = self.by_key[key]
            del selections[selection]
            if not selections:
                del self.by_key[key]

    def wanted(self, in_flight: dict[Key, Any]) -> list[Key]:
        """The watched items that a refresh of everything should fetch."""
        return [
            key
            for key, selections in self.by_key.items()
            if key in in_flight or not all(selection.paused for selection in selections)
        ]

    def landed(self, key: Key, state: State, value: Any, ttl: float | None) -> None:
        for selection in self.by_key.get(key, ()):
            selection.landed(key, state, value, ttl)

    def failed(self, key: Key, error: Exception) -> None:
        for selection in self.by_key.get(key, ()):
            selection.failed(key, error)

    def retracted(self, key: Key, error: Exception) -> None:
        for selection in self.by_key.get(key, ()):
            selection.retracted(key, error)

    def overridden(self, key: Key) -> None:
        for selection in self.by_key.get(key, ()):
            selection.leave_voided([key])

    def forgotten(self, keys: Iterable[Key]) -> None:
        for selection, own_keys in self._share_out(keys).items():
            selection.forgotten(own_keys)

    def refreshing(self, keys: Iterable[Key]) -> None:
        for selection, own_keys in self._share_out(keys).items():
            selection.refreshing(own_keys)

    def followed(self, keys: Iterable[Key]) -> None:
        for selection, own_keys in self._share_out(keys).items():
            selection.followed(own_keys)

    def unfollowed(self, keys: Iterable[Key]) -> None:
        for selection, own_keys in self._share_out(keys).items():
            selection.unfollowed(own_keys)

    def _share_out(self, keys: Iterable[Key]) -> dict[Selection, list[Key]]:
        shares: dict[Selection, list[Key]] = {}
        for key in dict.fromkeys(keys):
            for selection in self.by_key.get(key, ()):
                shares.setdefault(selection, []).append(key)
        return shares
