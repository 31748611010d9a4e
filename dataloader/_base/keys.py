"""How an item becomes the key that the engine's tables use.

Without the `key` option an item is its own key. With it, the key is a `Keyed`, which carries the
item along, so that no table needs a second one beside it to find the item again.
"""

from collections.abc import Callable, Hashable, Iterable
from operator import itemgetter
from typing import Any, TypeAlias

from dataloader.errors import show

Key: TypeAlias = Any
KeyFunction: TypeAlias = Callable[[Any], Hashable]


class Keyed(tuple[Hashable]):
    """`(key(item),)` with the item attached. As a tuple it is hashed and compared in C."""

    item: Any


def keyed(identify: KeyFunction, item: object) -> Keyed:
    key = Keyed((identify(item),))
    key.item = item
    return key


def item_of(key: Key) -> Any:
    return key.item if type(key) is Keyed else key


def refuse_lone_item(items: object) -> None:
    kind = type(items)
    if isinstance(items, (str, bytes)) or not (
        hasattr(kind, "__iter__") or hasattr(kind, "__getitem__") or hasattr(kind, "__aiter__")
    ):
        raise TypeError(
            f"expected a collection of items, not a bare {kind.__name__}: "
            f"write [{show(items)}] for one item"
        )


def keys_of(items: Iterable[object], identify: KeyFunction | None) -> list[Key]:
    if type(items) is not list:
        refuse_lone_item(items)
    if identify is None:
        return list(items)
    return [keyed(identify, item) for item in items]


def values_at(table: dict[Key, Any], keys: list[Key]) -> list[Any]:
    """`[table[key] for key in keys]`, in half the time."""
    return list(itemgetter(*keys)(table)) if len(keys) > 1 else [table[key] for key in keys]


def require_hashable(keys: Iterable[Key]) -> None:
    """Raise a `TypeError` that names the first key that cannot be hashed, and the cure."""
    for key in keys:
        try:
            hash(key)
        except TypeError as error:
            cure = (
                "key= must return a hashable value"
                if type(key) is Keyed
                else "give the loader key=, a function from an item to a hashable identity"
            )
            if type(key) is list:
                cure = f"for several items use load_many, or else {cure}"
            raise TypeError(f"cannot load {show(item_of(key))} ({error}): {cure}") from None
