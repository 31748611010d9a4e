"""The loader on a live session, which must never wait for a lock that its own caller holds."""

import asyncio
import reprlib
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing
from typing import Any

from dataloader import DataLoader, Emit, State, View
from dataloader_adapters.sqlalchemy._session import Sharing, uninterrupted

_ABSENT: Any = object()


class SessionLoader(DataLoader[Any, Any]):
    """A callback cannot see who waits for it, so `exclusive` is checked where items are asked."""

    def __init__(
        self,
        request_data: Callable[[list[Any], Emit[Any, Any]], object],
        sharing: Sharing,
        needs_statement: Callable[[Any], bool],
        settle_unsendable: Callable[[list[Any], Emit[Any, Any]], object],
        options: dict[str, Any],
    ) -> None:
        super().__init__(request_data, **{"max_concurrency": sharing.limiter, **options})
        self._sharing = sharing
        self._needs_statement = needs_statement
        self._settle_unsendable = settle_unsendable
        self._stand_in_options = {name: options.get(name) for name in ("name", "key", "on_missing")}
        sharing.loaders.add(self)

    def load(self, item: Any) -> asyncio.Future[Any]:
        if self._sharing.held_by_caller:
            return self._stand_in([item]).load(item)
        return self._sharing.waits.note(super().load(item))

    def load_or_value(self, item: Any) -> Any:
        if self._sharing.held_by_caller:
            return self._stand_in([item]).load_or_value(item)
        result = super().load_or_value(item)
        return self._sharing.waits.note(result) if isinstance(result, asyncio.Future) else result

    def load_many(
        self, items: Iterable[Any], *, return_exceptions: bool = False
    ) -> asyncio.Future[Any]:
        if self._sharing.held_by_caller:
            items = _repeatable(items)
            return self._stand_in(items).load_many(items, return_exceptions=return_exceptions)
        return self._sharing.waits.note(
            super().load_many(items, return_exceptions=return_exceptions)
        )

    def stream(
        self, items: Iterable[Any], *, return_exceptions: bool = False
    ) -> AsyncGenerator[tuple[Any, Any], None]:
        items = _repeatable(items)
        usual = super().stream(items, return_exceptions=return_exceptions)

        async def checked_when_it_starts() -> AsyncGenerator[tuple[Any, Any], None]:
            pairs = usual
            if self._sharing.held_by_caller:
                pairs = self._stand_in(items).stream(items, return_exceptions=return_exceptions)
            async with aclosing(pairs):
                async for pair in pairs:
                    yield pair

        return checked_when_it_starts()

    def watch(self, items: Iterable[Any]) -> View[Any, Any]:
        if self._sharing.held_by_caller:
            raise self._would_hang("a view")
        return super().watch(items)

    async def refresh(self, items: Iterable[Any] | None = None) -> None:
        """As `DataLoader.refresh`: cancelling gives up the queued items, and running ones land."""
        if self._sharing.held_by_caller:
            raise self._would_hang("a refresh")
        await super().refresh(items)

    async def aclose(self) -> None:
        """Close, and wait for a running statement even if cancelled: the session is left free."""
        try:
            await super().aclose()
        except asyncio.CancelledError:
            await uninterrupted(super().aclose())
            raise

    def _stand_in(self, items: Iterable[Any]) -> DataLoader[Any, Any]:
        """A loader that answers these items without the session.

        In this one, even `None` could queue behind a batch that waits for the lock.
        """
        super().load_many(items if isinstance(items, (str, bytes)) else ())  # its usual refusals

        async def request_data(items: list[Any], emit: Emit[Any, Any]) -> None:
            self._settle_unsendable(items, emit)

        options: dict[str, Any] = self._stand_in_options
        stand_in = DataLoader[Any, Any](request_data, **options)
        for item in items:
            value = self.peek(item, _ABSENT)
            if value is not _ABSENT:
                stand_in.prime(item, value)
            elif self._needs_statement(item) and self.state(item) is not State.MISSING:
                raise self._would_hang(f"loading {reprlib.repr(item)}")
        return stand_in

    def _would_hang(self, action: str) -> RuntimeError:
        return RuntimeError(
            f"{action} from loader {self.name!r} needs the session, which the enclosing "
            "exclusive(session) block holds: move it before or after the block"
        )


def _repeatable(items: Iterable[Any]) -> Iterable[Any]:
    return items if isinstance(items, (str, bytes)) else list(items)  # the engine refuses those
