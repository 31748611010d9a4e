"""What the five loaders share: a bad item fails alone, and is refused wherever it is given."""

import reprlib
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any, TypeAlias

from dataloader import DataLoader, Emit
from dataloader_adapters.django._callback import orm_callback
from dataloader_adapters.django._items import Refused
from dataloader_adapters.django._rows import Fail

MISSING: Any = object()
Fetch: TypeAlias = Callable[[dict[Any, Any], Fail], dict[Any, Any]]
"""Given the items by their identity, it returns the values that it finds, by identity too."""


def own_option(options: dict[str, Any], name: str) -> Callable[[Any], Any] | None:
    """Take out a function that the loader applies inside its own of that name."""
    function = options.pop(name, None)
    if function is not None and not callable(function):
        raise TypeError(f"{name} must be callable, not {reprlib.repr(function)}")
    return function  # type: ignore[no-any-return]


class QuerysetLoader(DataLoader[Any, Any]):
    def __init__(
        self,
        identify: Callable[[Any], Hashable],
        fetch: Fetch,
        absent: Callable[[], Any],
        label: str,
        options: dict[str, Any],
    ) -> None:
        # A store needs a name that was chosen: two loaders on one field may differ in their filter.
        name = label if options.get("store") is None else None
        request_data = partial(_request_data, identify, orm_callback(fetch), absent)
        super().__init__(request_data, **{"name": name, **options, "key": identify})
        self._identity_of = identify

    def prime(self, item: Any, value: Any, *, force: bool = False) -> None:
        self._accept([item])
        super().prime(item, value, force=force)

    def clear(self, item: Any) -> None:
        self._accept([item])
        super().clear(item)

    async def invalidate(self, items: Iterable[Any]) -> None:
        """As `DataLoader.invalidate`. The good items are invalidated before a bad one raises."""
        if isinstance(items, (str, bytes)):
            return await super().invalidate(items)  # which refuses them
        items = list(items)
        await super().invalidate(
            [item for item in items if not isinstance(self._identity_of(item), Refused)]
        )
        self._accept(items)

    def _accept(self, items: list[Any]) -> None:
        for identity in map(self._identity_of, items):
            if isinstance(identity, Refused):
                raise identity.error()


async def _request_data(
    identify: Callable[[Any], Hashable],
    fetch: Callable[[dict[Any, Any], Fail], Any],
    absent: Callable[[], Any],
    items: list[Any],
    emit: Emit[Any, Any],
) -> None:
    by_identity = dict(zip(map(identify, items), items, strict=True))
    errors = {each: each.error() for each in by_identity if isinstance(each, Refused)}
    asked = {
        each: item for each, item in by_identity.items() if each is not None and each not in errors
    }
    found = await fetch(asked, errors.__setitem__) if asked else {}
    # Emitted here, all in one turn of the loop, so that the loads that follow share their batches.
    for identity, item in by_identity.items():
        if identity in errors:
            emit.error(item, errors[identity])
        elif identity in found:
            emit(item, found[identity])
        elif (value := absent()) is not MISSING:
            emit(item, value)
