"""Reading a list field's value when it is some other iterable."""

from collections.abc import AsyncIterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from graphql import GraphQLError
from graphql.pyutils import is_iterable

from dataloader_adapters.graphql._discard import discard
from dataloader_adapters.graphql._fields import Field
from dataloader_adapters.graphql._versions import StockExecutor

Read = tuple[list[Any], Exception | None]
"""The items that an iterator gave, and the error that stopped it."""


class InTurn(NamedTuple):
    """Items that may each be spoiled by reading the next, as the groups of `groupby` are."""

    items: Iterator[Any]


def read_list(executor: StockExecutor, field: Field, no_loop: bool, value: Any) -> Any:
    """A `Read`, a coroutine that gives one, or an `InTurn`."""
    if no_loop:  # a Django queryset has both kinds of iterator
        is_async = isinstance(value, AsyncIterable) and not is_iterable(value)
    else:
        is_async = executor.iterates_async(value)
    if is_async:
        reading = _read_async(value)
        if executor.is_awaitable(reading):
            return reading
        reading.close()
    if not is_iterable(value):
        raise GraphQLError(f"Expected Iterable, but did not find one for field '{field}'.")
    items: list[Any] = []
    try:
        iterator = iter(value)
        for first in iterator:
            items.append(first)
            if _holds_iterator(first):
                return InTurn(chain(items, iterator))
            items.extend(iterator)
            break
    except Exception as error:
        return items, error
    return items, None


def _holds_iterator(item: Any) -> bool:
    members = item if isinstance(item, (dict, tuple)) else getattr(item, "__dict__", ())
    if isinstance(members, dict):
        members = tuple(members.values())
    held = (item, *members) if isinstance(members, tuple) else (item,)
    return any(issubclass(kind, Iterator) for kind in set(map(type, held)))


async def _read_async(iterable: AsyncIterable[Any]) -> Read:
    items, iterator = [], aiter(iterable)
    try:
        while True:
            items.append(await anext(iterator))
    except StopAsyncIteration:
        return items, None
    except Exception as error:
        with suppress(Exception):
            await iterator.aclose()  # type: ignore[attr-defined]
        return items, error
    except BaseException:
        discard(items, cancel=True)
        raise
