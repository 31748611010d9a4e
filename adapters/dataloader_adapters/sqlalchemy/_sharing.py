"""How the users of one `AsyncSession` take turns."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import anyio
from sqlalchemy.ext.asyncio import AsyncSession

from dataloader import Limiter
from dataloader_adapters.sqlalchemy._waits import Block, Waits

Result = TypeVar("Result")

# The `exclusive` blocks around the running code. Tasks that start in one inherit it.
_blocks: ContextVar[tuple[Block, ...]] = ContextVar("dataloader_exclusive", default=())


class Sharing:
    def __init__(self) -> None:
        # A batch goes on filling while it waits for a slot, but not while it waits for the lock.
        self.limiter = Limiter(1)
        self._lock = asyncio.Lock()
        self._holder: object = None
        self._block: Block | None = None
        self._waits = Waits()
        self.note = self._waits.note

    @classmethod
    def of(cls, session: AsyncSession) -> "Sharing":
        if __name__ not in session.info:
            session.info[__name__] = cls()
        sharing: Sharing = session.info[__name__]
        return sharing

    @property
    def held_by_caller(self) -> bool:
        return self._block is not None and self._block in _blocks.get()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Hold the session. The task that holds it may take it again."""
        task = asyncio.current_task()
        if self._holder is task:
            yield
            return
        await self._waits.acquire(self._lock)
        self._holder = task
        try:
            yield
        finally:
            self._holder = None
            self._lock.release()

    async def run_whole(self, work: Callable[[], Awaitable[Result]]) -> Result:
        """Run `work` in its turn. A cancellation ends the wait for that, but not the work.

        Closing and `timeout` cancel a callback, which would cost a statement its connection.
        """

        async def as_holder() -> Result:
            self._holder = asyncio.current_task()
            return await work()

        async with self.turn():
            return await uninterrupted(as_holder())

    @asynccontextmanager
    async def block(self, place: str, timeout: float | None) -> AsyncIterator[None]:
        if self.held_by_caller:
            if self._holder is not asyncio.current_task():
                raise RuntimeError(
                    "a task that was started inside exclusive(session) cannot enter it again "
                    "while that block lasts: await its work directly, or start it outside the block"
                )
            yield
            return
        # The block may await a load that this task began before it, so those go first.
        await self._waits.finish_own_loads()
        async with self.turn():
            self._block = block = Block(place, timeout)
            outer = _blocks.get()
            _blocks.set((*outer, block))
            try:
                with self._waits.breaking_deadlocks(block):
                    yield
            finally:
                self._block = None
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
