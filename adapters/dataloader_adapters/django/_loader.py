"""What the five loaders share: a callback that fetches the good items and fails the bad ones."""

import reprlib
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, TypeAlias

from dataloader import Emit
from dataloader_adapters._refusing import Refused, RowLoader, with_default_name
from dataloader_adapters.django._callback import on_its_own_connection, orm_callback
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


def queryset_loader(
    identify: Callable[[Any], Hashable],
    fetch: Fetch,
    absent: Callable[[], Any],
    label: str,
    options: dict[str, Any],
) -> RowLoader:
    # A store would share rows that the request's transaction may yet roll back.
    is_shared = options.get("store") is not None
    run = partial(on_its_own_connection, fetch) if is_shared else orm_callback(fetch)
    request_data = partial(_request_data, identify, run, absent)
    return RowLoader(request_data, identify, with_default_name(label, options))


async def _request_data(
    identify: Callable[[Any], Hashable],
    fetch: Callable[[dict[Any, Any], Fail], Any],
    absent: Callable[[], Any],
    items: list[Any],
    emit: Emit[Any, Any],
) -> None:
    by_identity = dict(zip(map(identify, items), items, strict=True))
    errors = {each: each.error for each in by_identity if isinstance(each, Refused)}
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
