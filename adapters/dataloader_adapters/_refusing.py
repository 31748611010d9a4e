"""An item that no column can be compared with, as far as no ORM is concerned: it fails alone."""

import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

from dataloader import DataLoader, Emit

UNSENDABLE_TEXT = re.compile("[\0\ud800-\udfff]")


@dataclass(frozen=True)
class Refused:
    """The identity of an item that fails. It keeps `7.0` from sharing the fate of `7`."""

    error: Exception = field(compare=False)
    item_type: type
    text: str

    @classmethod
    def of(cls, item: object, error: Exception) -> "Refused":
        return cls(error, type(item), repr(item))


class RowLoader(DataLoader[Any, Any]):
    """Refuses to change an item that `load` would refuse, as that would silently do nothing.

    `identify` is its `key`, and gives a `Refused` for such an item.
    """

    def __init__(
        self,
        request_data: Callable[[list[Any], Emit[Any, Any]], object],
        identify: Callable[[Any], Hashable],
        options: dict[str, Any],
    ) -> None:
        super().__init__(request_data, **{**options, "key": identify})
        self._identity_of = identify

    def prime(self, item: Any, value: Any, *, force: bool = False) -> None:
        self._require_loadable(item)
        super().prime(item, value, force=force)

    def clear(self, item: Any) -> None:
        self._require_loadable(item)
        super().clear(item)

    async def invalidate(self, items: Iterable[Any]) -> None:
        """As `DataLoader.invalidate`. The good items are invalidated before a bad one raises."""
        if isinstance(items, (str, bytes)):
            return await super().invalidate(items)  # which refuses them
        identities = [(item, self._identity_of(item)) for item in items]
        await super().invalidate([item for item, it in identities if not isinstance(it, Refused)])
        for _, identity in identities:
            if isinstance(identity, Refused):
                raise identity.error

    def _require_loadable(self, item: Any) -> None:
        identity = self._identity_of(item)
        if isinstance(identity, Refused):
            raise identity.error


def with_default_name(name: str, options: dict[str, Any]) -> dict[str, Any]:
    """A store needs a name that was chosen: two loaders on a column may differ in their filter."""
    return {"name": name if options.get("store") is None else None, **options}
