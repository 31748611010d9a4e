"""Which views show each item, so that a change reaches just those."""

from collections.abc import Iterable
from typing import Any

from dataloader._base.keys import Key
from dataloader._base.reports import State
from dataloader._core.batch import Batch
from dataloader._core.listener import Listener
from dataloader._core.table import Table
from dataloader._views.state import Selection


class Index(Listener):
    """It listens to a table for as long as that has an open view."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._selections: dict[Selection, None] = {}
        self._by_key: dict[Key, dict[Selection, None]] = {}

    @classmethod
    def of(cls, table: Table) -> "Index":
        return next((each for each in table.listeners if isinstance(each, cls)), None) or cls(table)

    def open(self, selection: Selection) -> None:
        if not self._selections:
            self._table.listen(self)
        self._selections[selection] = None

    def close(self, selection: Selection) -> None:
        del self._selections[selection]
        if not self._selections:
            self._table.stop_listening(self)

    def add(self, selection: Selection, keys: Iterable[Key]) -> None:
        for key in keys:
            self._by_key.setdefault(key, {})[selection] = None

    def remove(self, selection: Selection, keys: Iterable[Key]) -> None:
        for key in keys:
            selections = self._by_key[key]
            del selections[selection]
            if not selections:
                del self._by_key[key]

    # News from the table

    def landed(
        self, batch: Batch | None, key: Key, state: State, value: Any, ttl: float | None
    ) -> None:
        for selection in self._by_key.get(key, ()):
            selection.landed(key, state, value, ttl)

    def failed(self, batch: Batch, key: Key, error: Exception) -> None:
        for selection in self._by_key.get(key, ()):
            selection.failed(key, error)

    def retracted(self, key: Key, error: Exception) -> None:
        for selection in self._by_key.get(key, ()):
            selection.retracted(key, error)

    def overridden(self, key: Key) -> None:
        for selection in self._by_key.get(key, ()):
            selection.leave_voided([key])

    def forgotten(self, keys: list[Key] | None) -> None:
        shares = self._share_out(keys)
        # All leave first: once one has started a new fetch, the void one is not told apart.
        for selection, own_keys in shares.items():
            selection.leave_voided(own_keys)
        for selection, own_keys in shares.items():
            selection.forgotten(own_keys)

    def resending(self, batch: Batch) -> None:
        for selection, own_keys in self._share_out(batch.waiters).items():
            selection.leave_if_paused(own_keys)

    def closed(self) -> None:
        for selection in self._selections:
            selection.wake()

    def holds(self, key: Key) -> bool:
        return key in self._by_key

    def watched(self) -> list[Key]:
        return [
            key
            for key, selections in self._by_key.items()
            if self._table.batch_of(key) or not all(selection.paused for selection in selections)
        ]

    def refreshing(self, keys: list[Key] | None) -> None:
        for selection, own_keys in self._share_out(keys).items():
            selection.refreshing(own_keys)

    def followed(self, keys: list[Key]) -> None:
        for selection, own_keys in self._share_out(keys).items():
            selection.followed(own_keys)

    def unfollowed(self, keys: list[Key]) -> None:
        for selection, own_keys in self._share_out(keys).items():
            selection.unfollowed(own_keys)

    def _share_out(self, keys: Iterable[Key] | None) -> dict[Selection, list[Key]]:
        shares: dict[Selection, list[Key]] = {}
        for key in self._by_key if keys is None else dict.fromkeys(keys):
            for selection in self._by_key.get(key, ()):
                shares.setdefault(selection, []).append(key)
        return shares
