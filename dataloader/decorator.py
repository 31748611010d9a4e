"""`@batched`: a callback made into a loader that can be called."""

import asyncio
import functools
import inspect
from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager
from typing import Any, Generic, Protocol, TypeVar, Unpack, overload

from dataloader.callbacks import as_async
from dataloader.checks import check_plain_function
from dataloader.emit import Emit
from dataloader.errors import show
from dataloader.keys import Key, keys_of
from dataloader.loader import DataLoader
from dataloader.nesting import current_call
from dataloader.options import LoaderOptions, checked
from dataloader.resource import Opener, Resource

Item = TypeVar("Item")
Value = TypeVar("Value")
Opened_co = TypeVar("Opened_co", covariant=True)
Opened = TypeVar("Opened")
ItemType = type | tuple[type, ...]


class BatchedLoader(DataLoader[Item, Value], Generic[Item, Value]):
    """What `@batched` makes: a `DataLoader` for which `loader(item)` is `loader.load(item)`."""

    def __init__(
        self,
        callback: Callable[..., object],
        item_type: ItemType | None,
        opener: Opener | None,
        options: dict[str, Any],
    ) -> None:
        self._item_type = item_type
        self._keeper = (
            None if opener is None else _Keeper(as_async("the callback", callback), opener)
        )
        super().__init__(callback if self._keeper is None else self._keeper.request_data, **options)
        functools.update_wrapper(self, callback, updated=())

    def __call__(self, item: Item) -> asyncio.Future[Value]:
        return self.load(item)

    def load(self, item: Item) -> asyncio.Future[Value]:
        if self._item_type is not None and type(item) is not self._item_type:
            self._check_type(item)
        return DataLoader.load(self, item)

    def load_many(self, items: Iterable[Item], *, return_exceptions: bool = False) -> Any:
        return super().load_many(self._checked(items), return_exceptions=return_exceptions)

    async def aclose(self) -> None:
        resources = [] if self._keeper is None else self._keeper.live_resources()
        self._close()
        for resource in resources:
            resource.close()
        await super().aclose()
        call = current_call.get()
        for resource in resources:
            if call not in resource.dispatcher.calls:  # it waits for that call
                await resource.wait_closed()

    def _key_of(self, item: Item) -> Key:
        self._check_type(item)
        return super()._key_of(item)

    def _keys_of(self, items: Iterable[Item]) -> list[Key]:
        return super()._keys_of(self._checked(items))

    def _checked(self, items: Iterable[Item]) -> Iterable[Item]:
        if self._item_type is None:
            return items
        listed = keys_of(items, None)
        for item in listed:
            if type(item) is not self._item_type:
                self._check_type(item)
        return listed

    def _check_type(self, item: object) -> None:
        expected = self._item_type
        # `True` is an int to Python, but never a meant id.
        if expected is None or (
            isinstance(item, expected) and (expected, type(item)) != (int, bool)
        ):
            return
        kinds = expected if isinstance(expected, tuple) else (expected,)
        names = " or ".join(getattr(kind, "__name__", None) or str(kind) for kind in kinds)
        raise TypeError(
            f"{self._options.label} takes items of type {names}, "
            f"not {type(item).__name__}: {show(item)}"
        )


class _Keeper:
    """Gives the callback its resource, opening one whenever there is none."""

    def __init__(self, callback: Callable[..., Any], opener: Opener) -> None:
        self._callback, self._opener = callback, opener
        # The last is in use. Any others are still undoing an opening that was given up.
        self._resources: list[Resource] = []

    def live_resources(self) -> list[Resource]:
        return [resource for resource in self._resources if resource.is_live()]

    async def request_data(self, items: list[Any], emit: Emit[Any, Any]) -> Any:
        call = current_call.get()
        assert call is not None
        resources = self._resources = self.live_resources()
        if not resources or resources[-1].is_spent:
            resources.append(Resource(self._opener, call.dispatcher))
        return await self._callback(items, emit, await resources[-1].get())


class _Decorator(Protocol):
    def __call__(
        self, callback: Callable[[list[Item], Emit[Item, Value]], object], /
    ) -> BatchedLoader[Item, Value]: ...


class _ResourceDecorator(Protocol[Opened_co]):
    def __call__(
        self, callback: Callable[[list[Item], Emit[Item, Value], Opened_co], object], /
    ) -> BatchedLoader[Item, Value]: ...


@overload
def batched(
    callback: Callable[[list[Item], Emit[Item, Value]], object], /
) -> BatchedLoader[Item, Value]: ...
@overload
def batched(
    *,
    item_type: ItemType | None = None,
    resource: None = None,
    **options: Unpack[LoaderOptions[Any, Any]],
) -> _Decorator: ...
@overload
def batched(
    *,
    item_type: ItemType | None = None,
    resource: Callable[[], AbstractAsyncContextManager[Opened]],
    **options: Unpack[LoaderOptions[Any, Any]],
) -> _ResourceDecorator[Opened]: ...
def batched(
    callback: Callable[..., object] | None = None,
    /,
    *,
    item_type: ItemType | None = None,
    resource: Opener | None = None,
    **options: Any,
) -> Any:
    """Make `request_data(items, emit)` into a callable loader, named after it by default.

    With `item_type`, an item of another type is a `TypeError` at the call. `resource` returns an
    async context manager, which the first batch opens and the loader closes; its value is the
    callback's third argument.
    """
    checked(options)
    if resource is not None:
        check_plain_function("resource", resource)
    if item_type is not None:
        try:
            isinstance(None, item_type)
        except TypeError:
            raise TypeError(f"item_type must be a class, not {show(item_type)}") from None

    def decorate(callback: Callable[..., object]) -> BatchedLoader[Any, Any]:
        _check_signature(callback, ["items", "emit"] + ["resource"] * (resource is not None))
        named = {"name": getattr(callback, "__name__", None)} | options
        return BatchedLoader(callback, item_type, resource, named)

    return decorate if callback is None else decorate(callback)


def _check_signature(callback: Callable[..., object], arguments: list[str]) -> None:
    as_async("what @batched decorates", callback)
    signature = inspect.signature(callback)
    name = getattr(callback, "__name__", type(callback).__name__)
    problem = f"@batched calls {name}({', '.join(arguments)}), but it takes {signature}"
    if next(iter(signature.parameters), None) in ("self", "cls"):
        raise TypeError(f"{problem}: for a method, build DataLoader(self.{name}) in __init__")
    try:
        signature.bind(*arguments)
    except TypeError as error:
        raise TypeError(f"{problem}: {error}") from None
