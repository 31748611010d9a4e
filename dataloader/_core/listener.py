"""How views and stores hear of changes to the table, which knows nothing else of them."""

from collections.abc import Iterable
from typing import Any

from dataloader._base.keys import Key
from dataloader._base.reports import State
from dataloader._core.batch import Batch


class Listener:
    """Hears of each change once the table has finished making it. This base class ignores all."""

    runs_users_code = False
    """If so it is told last, as that code may change the table again."""

    def landed(
        self, batch: Batch | None, key: Key, state: State, value: Any, ttl: float | None
    ) -> None:
        """The cache was given a value or a missing marker: by a current fetch, or by `prime`."""

    def failed(self, batch: Batch, key: Key, error: Exception) -> None:
        """The item's current fetch failed."""

    def voided(self, batch: Batch, key: Key) -> None:
        """This fetch's answer will not be cached."""

    def ended_void(
        self, batch: Batch, key: Key, state: State, value: Any, ttl: float | None
    ) -> None:
        """A fetch that was voided has answered its callers, or failed."""

    def lapsing(self) -> None:
        """Everything is about to be forgotten, although nothing is known to have changed."""

    def dropped(self, batch: Batch, key: Key) -> None:
        """The item left its batch unanswered."""

    def moved(self, key: Key, source: Batch, target: Batch) -> None:
        """The item's fetch goes on in another batch."""

    def forgotten(self, keys: list[Key] | None) -> None:
        """These items, or with `None` all, were cleared."""

    def overridden(self, key: Key) -> None:
        """`prime` has put a value in place of whatever was being fetched."""

    def retracted(self, key: Key, error: Exception) -> None:
        """The value that landed was wrong, and has been forgotten."""

    def resending(self, batch: Batch) -> None:
        """A call has ended, and the items that are still wanted will be sent again."""

    def closed(self) -> None:
        """The loader has closed."""

    def holds(self, key: Key) -> bool:
        """Whether it keeps a value of its own for the item, which the cache may have lost."""
        return False

    # A refresh

    def watched(self) -> Iterable[Key]:
        """The items, cached or not, that a refresh of everything should fetch."""
        return ()

    def refreshing(self, keys: list[Key] | None) -> None:
        """These items, or with `None` all, are being fetched again."""

    def followed(self, keys: list[Key]) -> None:
        """These will be fetched again once their running fetch has ended."""

    def unfollowed(self, keys: list[Key]) -> None:
        """They will not be after all."""
