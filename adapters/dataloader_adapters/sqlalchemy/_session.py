"""What the users of one session share: its lock, and the news that its transaction has ended."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any, TypeVar
from weakref import WeakSet

import anyio
from sqlalchemy import event
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import Session, SessionTransaction

from dataloader import DataLoader, Limiter
from dataloader_adapters.sqlalchemy._waits import Waits

Result = TypeVar("Result")

# The `exclusive` blocks around the running code. Tasks that start in one inherit it.
_blocks: ContextVar[tuple[object, ...]] = ContextVar("dataloader_exclusive", default=())


class Sharing:
    def __init__(self, session: AsyncSession) -> None:
        self.lock = asyncio.Lock()
        # A batch goes on filling while it waits for a slot, but not while it waits for the lock.
        self.limiter = Limiter(1)
        self.loaders: WeakSet[DataLoader[Any, Any]] = WeakSet()
        self.waits = Waits()
        self.block: object = None
        self.holder: object = None
        event.listen(session.sync_session, "after_transaction_end", self._transaction_ended)
        # A failed flush rolls back at once, though its transaction ends only later.
        event.listen(session.sync_session, "after_rollback", self._clear)

    @classmethod
    def of(cls, session: AsyncSession) -> "Sharing":
        if __name__ not in session.info:
            session.info[__name__] = cls(session)
        sharing: Sharing = session.info[__name__]
        return sharing

    @property
    def held_by_caller(self) -> bool:
        return self.block is not None and self.block in _blocks.get()

    def _transaction_ended(self, session: Session, transaction: SessionTransaction) -> None:
        if transaction.parent is None or transaction.nested:  # the other kind is a flush
            self._clear(session)

    def _clear(self, session: Session) -> None:
        for loader in list(self.loaders):
            loader.clear_all()


@asynccontextmanager
async def exclusive(session: AsyncSession) -> AsyncIterator[None]:
    """Keep the session's loaders off it, so that the block can run statements of its own.

    A load in the block that needs a statement raises `RuntimeError`. Cancellation, while waiting
    to enter or inside, leaves the lock free.
    """
    if not isinstance(session, AsyncSession):
        raise TypeError(f"exclusive takes an AsyncSession, not {type(session).__name__}")
    sharing, task = Sharing.of(session), asyncio.current_task()
    if sharing.held_by_caller:
        if sharing.holder is not task:
            raise RuntimeError(
                "a task that was started inside exclusive(session) cannot enter it again while "
                "that block lasts: await its work directly, or start it outside the block"
            )
        yield
        return
    # The block may await a load that this task began before it, so those go first.
    await sharing.waits.finish_own_loads()
    async with sharing.lock:
        sharing.block, sharing.holder = object(), task
        outer = _blocks.get()
        _blocks.set((*outer, sharing.block))
        try:
            with sharing.waits.breaking_deadlocks():
                yield
        finally:
            sharing.block = sharing.holder = None
            _blocks.set(outer)


async def uninterrupted(work: Coroutine[Any, Any, Result]) -> Result:
    """Run `work` to its end. A cancellation is put off until then, and then raised."""
    task = asyncio.ensure_future(work)
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        with anyio.CancelScope(shield=True):  # or anyio would cancel again on every turn
            while not task.done():
                try:
                    await asyncio.wait([task])
                except asyncio.CancelledError:
                    continue
        task.result()  # a failed statement may have spoilt the transaction: do not hide it
        raise
    return task.result()
