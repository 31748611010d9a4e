"""`@batched`: a callback made into a loader that can be called."""

import asyncio
import inspect
from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager
from types import UnionType
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    Protocol,
    TypeVar,
    Union,
    Unpack,
    get_args,
    get_origin,
    overload,
)

from dataloader._api.configure import configure
from dataloader._api.emit import Emit
from dataloader._api.loader import DataLoader
from dataloader._api.options import LoaderOptions
from dataloader._api.resource import Opener, ResourceSupplier
from dataloader._base.checks import check_plain_function
from dataloader._base.keys import Key, keys_of
from dataloader._dispatch.nesting import current_call
from dataloader._dispatch.threads import as_async
from dataloader.errors import show

Item = TypeVar("Item")
Value = TypeVar("Value")
Opened_co = TypeVar("Opened_co", covariant=True)
Opened = TypeVar("Opened")
ItemType = type | UnionType | tuple[type, ...]


class BatchedLoader(DataLoader[Item, Value], Generic[Item, Value]):
    """What `@batched` makes: a `DataLoader` for which `loader(item)` is `loader.load(item)`."""

    def __init__(
        self,
        callback: Callable[..., object],
        item_type: ItemType | None,
        opener: Opener | None,
        options: dict[str, Any],
    ) -> None:
        self._item_types = _flatten(item_type)
        self._supplier = None
        request_data = callback
        if opener is not None:
            self._supplier = ResourceSupplier(as_async("the callback", callback), opener)
            request_data = self._supplier.request_data
        super().__init__(request_data, **options)
        for attribute in ("__module__", "__name__", "__qualname__", "__doc__"):
            if hasattr(callback, attribute):
                setattr(self, attribute, getattr(callback, attribute))

    def __call__(self, item: Item) -> asyncio.Future[Value]:
        return self.load(item)

    def load(self, item: Item) -> asyncio.Future[Value]:
        if self._item_types and type(item) not in self._item_types:  # saves a call
            self._check_type(item)
        return super().load(item)

    if not TYPE_CHECKING:  # the base's overloads describe it

        def load_many(self, items, **options):
            return super().load_many(self._checked(items), **options)

        def load_or_value(self, item):
            self._check_type(item)
            return super().load_or_value(item)

    async def aclose(self) -> None:
        resources = [] if self._supplier is None else self._supplier.unended()
        dispatcher = self._close()
        for resource in resources:
            resource.close()
        # A resource waits for the calls, so a callback that closes its loader cannot wait for it.
        if dispatcher is not None and current_call.get() not in dispatcher.calls:
            for resource in reversed(resources):
                await resource.wait_closed()
        await super().aclose()

    def _key_of(self, item: Item) -> Key:
        self._check_type(item)
        return super()._key_of(item)

    def _keys_of(self, items: Iterable[Item]) -> list[Key]:
        return super()._keys_of(self._checked(items))

    def _checked(self, items: Iterable[Item]) -> Iterable[Item]:
        if not self._item_types:
            return items
        listed = keys_of(items, None)
        for item in listed:
            self._check_type(item)
        return listed

    def _check_type(self, item: object) -> None:
        kinds = self._item_types
        if not kinds or type(item) in kinds:
            return
        # `True` is an int to Python, but never a meant id.
        eligible = tuple(kind for kind in kinds if kind is not int or type(item) is not bool)
        if not isinstance(item, eligible):
            raise TypeError(
                f"{self._options.label} takes items of type "
                f"{' or '.join(kind.__name__ for kind in kinds)}, "
                f"not {type(item).__name__}: {show(item)}"
            )


def _flatten(item_type: object) -> tuple[type, ...]:
    if item_type is None:
        return ()
    if isinstance(item_type, type):
        return (item_type,)
    members = get_args(item_type) if get_origin(item_type) in (Union, UnionType) else item_type
    if not isinstance(members, tuple) or not members:
        raise TypeError(f"item_type must be a class, not {show(item_type)}")
    return tuple(kind for member in members for kind in _flatten(member))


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
    options["observers"] = configure(options).observers  # checking uses up an iterator
    _flatten(item_type)
    if resource is not None:
        check_plain_function("resource", resource)

    def decorate(callback: Callable[..., object]) -> BatchedLoader[Any, Any]:
        _check_signature(callback, ["items", "emit"] + ["resource"] * (resource is not None))
        named = {"name": getattr(callback, "__name__", None)} | options
        return BatchedLoader(callback, item_type, resource, named)

    return decorate if callback is None else decorate(callback)


def _check_signature(callback: Callable[..., object], arguments: list[str]) -> None:
    as_async("what @batched decorates", callback)
    # A decorator beneath may supply an argument. Only one that passes all on says nothing itself.
    signature = inspect.signature(callback, follow_wrapped=False)
    first = next(iter(signature.parameters.values()), None)
    if first is not None and first.kind is first.VAR_POSITIONAL:
        signature = inspect.signature(callback)
    name = getattr(callback, "__name__", type(callback).__name__)
    problem = f"@batched calls {name}({', '.join(arguments)}), but it takes {signature}"
    if next(iter(signature.parameters), None) in ("self", "cls"):
        raise TypeError(f"{problem}: for a method, build DataLoader(self.{name}) in __init__")
    try:
        signature.bind(*arguments)
    except TypeError as error:
        raise TypeError(f"{problem}: {error}") from None
