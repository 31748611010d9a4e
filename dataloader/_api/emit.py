"""`Emit`: the type of the callback's second argument."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol, TypeVar

Item = TypeVar("Item", contravariant=True)
Value = TypeVar("Value", contravariant=True)


class Emit(Protocol[Item, Value]):
    """The callback's second argument. It settles items at once, in any order, from any thread."""

    def __call__(self, item: Item, value: Value, *, ttl: float | None = ...) -> None:
        """Cache the item's value and wake its callers.

        `ttl` replaces the loader's for this value; with `None` it never expires.
        """

    def many(
        self, pairs: Mapping[Any, Value] | Iterable[tuple[Item, Value]], *, ttl: float | None = ...
    ) -> None:
        """Emit each entry of a mapping, or each `(item, value)` pair."""

    def error(self, item: Item, exc: BaseException) -> None:
        """Fail this item alone: its callers get `exc`, and the next load tries again."""

    def again(self, items: Iterable[Item]) -> None:
        """The source left these unprocessed: they are not missing, and are sent again."""
