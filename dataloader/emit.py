"""`emit`: how a callback hands over its results, and what it is told when it does so wrongly."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from threading import get_ident
from typing import TYPE_CHECKING, Any, Final, Protocol, TypeVar

from dataloader import changes, endings
from dataloader.checks import check_seconds
from dataloader.errors import ContractError, deliverable, show
from dataloader.keys import Key, item_of
from dataloader.requests import Gather

if TYPE_CHECKING:
    from dataloader.batch import Batch

Item = TypeVar("Item", contravariant=True)
Value = TypeVar("Value", contravariant=True)

_USUAL: Final = object()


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


class Emitter:
    """The state behind one call's `emit`."""

    __slots__ = (
        "_batch",
        "_dropping",
        "_ended",
        "_identify",
        "_mail",
        "_mail_announced",
        "_sent",
        "_thread",
        "_unemitted",
    )

    def __init__(self, batch: Batch, keys: list[Key]) -> None:
        self._batch = batch
        self._sent = keys
        self._identify = batch.dispatcher.options.key
        # Leads back to the key as it was asked: an equal one of another type must not be cached.
        self._unemitted: dict[Hashable, Key] = (
            {key: key for key in keys} if self._identify is None else {key[0]: key for key in keys}
        )
        self._thread = get_ident()
        self._mail: deque[tuple[Callable[..., None], tuple[Any, ...]]] = deque()
        self._ended = self._dropping = self._mail_announced = False

    @property
    def emitted_nothing(self) -> bool:
        return len(self._unemitted) == len(self._sent)

    def build(self) -> Emit[Any, Any]:
        emit: Any = self._emit_function(self._batch.dispatcher.options.ttl)
        emit.many, emit.error = self._many, self._error
        return emit  # type: ignore[no-any-return]

    def _emit_function(self, usual_ttl: float | None) -> Callable[[Any, Any], None]:
        # This runs once for every item fetched. As a closure with the usual case of
        # `Flights.resolve` and `Gather.resolve` written out, it takes half the time.
        batch, thread, unemitted = self._batch, self._thread, self._unemitted
        waiters = batch.waiters
        cache, current = batch.dispatcher.cache, batch.dispatcher.flights.current

        def emit(item: Any, value: Any, *, ttl: float | None = usual_ttl) -> None:
            if ttl is not None or batch.disturbed or get_ident() != thread:
                return self._emit(item, value, ttl)
            try:
                key = unemitted.pop(item)
            except (KeyError, TypeError):
                return self._refuse(item, item)
            del current[key]
            values = cache.values
            if len(values) < cache.capacity and key not in values:
                values[key] = value
            else:
                cache.put(key, value, None)
            waiter = waiters.pop(key)
            if type(waiter) is Gather and waiter.remaining > 1:
                waiter.values[key] = value
                waiter.remaining -= 1
            else:
                waiter.resolve(key, value)

        return emit

    def _emit(self, item: Any, value: Any, ttl: float | None) -> None:
        batch = self._batch
        if ttl is not None and ttl is not batch.dispatcher.options.ttl:
            check_seconds("emit's ttl", ttl)
        identity = item if self._identify is None else self._identify(item)
        try:
            key = self._unemitted.pop(identity)
        except (KeyError, TypeError):
            return self._refuse(item, identity)
        if get_ident() == self._thread:
            batch.dispatcher.flights.resolve(batch, key, value, ttl)
        else:
            self._on_loop(batch.dispatcher.flights.resolve, batch, key, value, ttl)

    def _many(self, pairs: Mapping[Any, Any] | Iterable[Any], *, ttl: Any = _USUAL) -> None:
        if ttl is _USUAL:
            ttl = self._batch.dispatcher.options.ttl
        elif ttl is not None:
            check_seconds("emit.many's ttl", ttl)
        emit = self._emit_function(ttl)
        for item, value in pairs.items() if isinstance(pairs, Mapping) else pairs:
            emit(item, value)

    def _error(self, item: Any, exc: BaseException) -> None:
        if not isinstance(exc, BaseException):
            raise ContractError(f"emit.error needs an exception object, not {show(exc)}")
        identity = item if self._identify is None else self._identify(item)
        try:
            key = self._unemitted.pop(identity)
        except (KeyError, TypeError):
            return self._refuse(item, identity)
        self._on_loop(endings.fail, self._batch, [key], deliverable(exc))

    def end(self, *, interrupted: bool) -> None:
        """Take no more. A callback that was interrupted cannot know it, so it is not blamed."""
        self._deliver_mail()
        self._dropping = interrupted
        self._ended = True
        self._unemitted.clear()

    def _on_loop(self, function: Callable[..., None], *arguments: Any) -> None:
        if get_ident() == self._thread:
            function(*arguments)
            return
        self._mail.append((function, arguments))
        if not self._mail_announced:  # else a delivery is on its way, and takes this along
            self._mail_announced = True
            with contextlib.suppress(RuntimeError):  # the loop has closed: nobody waits
                self._batch.dispatcher.runtime.call_from_thread(self._deliver_mail)

    def _deliver_mail(self) -> None:
        self._mail_announced = False
        while self._mail:
            function, arguments = self._mail.popleft()
            if not self._ended:
                function(*arguments)

    def _refuse(self, item: object, identity: object) -> None:
        if self._dropping:
            return
        label = self._batch.dispatcher.options.label
        if self._ended:
            raise ContractError(
                f"the callback of {label} emitted {show(item)} after it had returned: "
                "await the tasks and threads that emit before returning"
            ) from None
        for key in self._sent:
            if identity == (key if self._identify is None else key[0]):
                error = ContractError(
                    f"the callback of {label} emitted {show(item)} twice: if an item has several "
                    "rows, collect them and emit one list"
                )
                self._on_loop(changes.retract, self._batch.dispatcher, key, error)
                raise error from None
        raise ContractError(
            f"the callback of {label} emitted {show(item)}, which is not in its batch: "
            + _likely_cause(item, [item_of(key) for key in self._sent])
        ) from None


def _likely_cause(item: object, asked: list[Any]) -> str:
    for candidate in asked:
        if type(candidate) is not type(item) and str(candidate) == str(item):
            return (
                f"the batch has {show(candidate)} ({type(candidate).__name__}), which is not "
                f"equal to {show(item)} ({type(item).__name__}). Emit the item as it was asked, "
                "or give the loader key="
            )
    return f"call emit(item, value) only for the items asked, which were {show(asked)}"
