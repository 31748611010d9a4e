"""What the loaders on an async source add to a `RowLoader`."""

import asyncio
import reprlib
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterable
from contextlib import aclosing
from typing import Any, NoReturn, TypeAlias

from dataloader import DataLoader, Emit, State, View
from dataloader_adapters._refusing import RowLoader
from dataloader_adapters.sqlalchemy._lookups import Lookup
from dataloader_adapters.sqlalchemy._sharing import Sharing, uninterrupted

Callback: TypeAlias = Callable[[list[Any], Emit[Any, Any]], object]

_ABSENT: Any = object()


class AsyncRowLoader(RowLoader):
    def __enter__(self) -> NoReturn:
        raise RuntimeError(
            f"loader {self.name!r} has an async source, which needs an event loop: use "
            "`async with`, or build it on a plain Session"
        )


class SessionLoader(AsyncRowLoader):
    """The loader on a live session. A `SharedSession`, which has no blocks, needs no more."""

    def __init__(
        self, request_data: Callback, lookup: Lookup, sharing: Sharing, options: dict[str, Any]
    ) -> None:
        options = {"max_concurrency": sharing.limiter, **options}
        super().__init__(request_data, lookup.identity, options)

    async def aclose(self) -> None:
        """Close, and wait for a running statement even if cancelled: the session is left free."""
        try:
            await super().aclose()
        except asyncio.CancelledError:
            await uninterrupted(super().aclose())
            raise


class GuardedLoader(SessionLoader):
    """The loader on a plain `AsyncSession`, which must not wait for a lock that its caller holds.

    A callback cannot see who waits for it, so `exclusive` is checked where items are asked.
    """

    def __init__(
        self, request_data: Callback, lookup: Lookup, sharing: Sharing, options: dict[str, Any]
    ) -> None:
        super().__init__(request_data, lookup, sharing, options)
        self._row_lookup = lookup
        self._sharing = sharing
        self._stand_in_options = {name: options.get(name) for name in ("name", "on_missing")}

    def load(self, item: Any) -> asyncio.Future[Any]:
        if self._sharing.held_by_caller:
            return self._stand_in([item]).load(item)
        return self._sharing.note(super().load(item))

    def load_or_value(self, item: Any) -> Any:
        if self._sharing.held_by_caller:
            return self._stand_in([item]).load_or_value(item)
        result = super().load_or_value(item)
        return self._sharing.note(result) if isinstance(result, asyncio.Future) else result

    def load_many(self, items: Iterable[Any], **how: Any) -> asyncio.Future[Any]:
        if self._sharing.held_by_caller:
            items = _repeatable(items)
            return self._stand_in(items).load_many(items, **how)
        return self._sharing.note(super().load_many(items, **how))

    def stream(
        self, items: Iterable[Any] | AsyncIterable[Any], **how: Any
    ) -> AsyncGenerator[tuple[Any, Any], None]:
        known = None
        if how.get("ahead") is None and isinstance(items, Iterable):
            items = known = _repeatable(items)
        usual = super().stream(items, **how)

        async def checked_when_it_starts() -> AsyncGenerator[tuple[Any, Any], None]:
            pairs = usual
            if self._sharing.held_by_caller:
                if known is None:
                    raise self._would_hang("a stream that reads ahead")
                pairs = self._stand_in(known).stream(known, **how)
            async with aclosing(pairs):
                async for pair in pairs:
                    yield pair

        return checked_when_it_starts()

    def watch(self, items: Iterable[Any]) -> View[Any, Any]:
        if self._sharing.held_by_caller:
            raise self._would_hang("a view")
        return super().watch(items)

    async def refresh(self, items: Iterable[Any] | None = None, **how: Any) -> None:
        """As `DataLoader.refresh`: cancelling gives up the queued items, and running ones land."""
        if self._sharing.held_by_caller:
            raise self._would_hang("a refresh")
        await super().refresh(items, **how)

    def _stand_in(self, items: Iterable[Any]) -> DataLoader[Any, Any]:
        """A loader that answers these items without the session.

        In this one, even `None` could queue behind a batch that waits for the lock.
        """
        super().load_many(items if isinstance(items, (str, bytes)) else ())  # its usual refusals

        async def request_data(items: list[Any], emit: Emit[Any, Any]) -> None:
            self._row_lookup.settle_unsendable(items, emit)

        options: dict[str, Any] = self._stand_in_options
        stand_in = DataLoader[Any, Any](request_data, key=self._row_lookup.identity, **options)
        for item in items:
            value = self.peek(item, _ABSENT)
            if value is not _ABSENT:
                stand_in.prime(item, value)
            elif self._row_lookup.read(item)[1] and self.state(item) is not State.MISSING:
                raise self._would_hang(f"loading {reprlib.repr(item)}")
        return stand_in

    def _would_hang(self, action: str) -> RuntimeError:
        return RuntimeError(
            f"{action} from loader {self.name!r} needs the session, which the enclosing "
            "exclusive(session) block holds: move it before or after the block, or use a "
            "SharedSession"
        )


def _repeatable(items: Iterable[Any]) -> Iterable[Any]:
    return items if isinstance(items, (str, bytes)) else list(items)  # the engine refuses those
