"""The two ways for an application to use the session that its loaders use."""

import inspect
import reprlib
import sys
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import cached_property, wraps
from typing import Any, TypeVar
from weakref import WeakSet

from sqlalchemy.ext.asyncio import AsyncSession, AsyncSessionTransaction, async_scoped_session
from sqlalchemy.orm import SessionTransaction

from dataloader_adapters.sqlalchemy._sharing import Sharing

Class = TypeVar("Class", bound=type)


def _taking_turns(
    session_of: Callable[[Any], AsyncSession], *also: str
) -> Callable[[Class], Class]:
    """Makes every public coroutine of a class wait for its turn, whichever SQLAlchemy defines."""

    def in_turn(method: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
        @wraps(method)
        async def wrapper(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
            async with Sharing.of(session_of(self)).turn():
                return await method(self, *arguments, **keywords)

        return wrapper

    def decorate(cls: Class) -> Class:
        for name, method in inspect.getmembers(cls, inspect.isfunction):
            if inspect.iscoroutinefunction(method) and (name in also or not name.startswith("_")):
                setattr(cls, name, in_turn(method))
        return cls

    return decorate


@_taking_turns(lambda transaction: transaction.session, "__aexit__")
class _Transaction(AsyncSessionTransaction):
    """Its beginning and its end each take a turn. Between them the session is free."""


@_taking_turns(lambda session: session)
class SharedSession(AsyncSession):
    """An `AsyncSession` whose statements take turns with each other and with its loaders'.

    Give it to `async_sessionmaker(class_=...)`. A call that is cancelled while it waits for its
    turn has sent nothing.
    """

    def begin(self) -> AsyncSessionTransaction:
        return self._new_transaction(nested=False)

    def begin_nested(self) -> AsyncSessionTransaction:
        return self._new_transaction(nested=True)

    def get_transaction(self) -> AsyncSessionTransaction | None:
        return self._wrapper_of(self.sync_session.get_transaction())

    def get_nested_transaction(self) -> AsyncSessionTransaction | None:
        return self._wrapper_of(self.sync_session.get_nested_transaction())

    @cached_property
    def _transactions(self) -> WeakSet[_Transaction]:
        return WeakSet()

    def _new_transaction(self, *, nested: bool) -> _Transaction:
        transaction = _Transaction(self, nested=nested)
        self._transactions.add(transaction)
        return transaction

    def _wrapper_of(self, found: SessionTransaction | None) -> _Transaction | None:
        """For one that began by itself, SQLAlchemy gives its own class, or in early 2.0 raises."""
        if found is None:
            return None
        for transaction in self._transactions:
            if transaction.sync_transaction is found:
                return transaction
        transaction = self._new_transaction(nested=found.nested)
        transaction.sync_transaction = found
        return transaction


def exclusive(
    session: AsyncSession | async_scoped_session[Any], *, timeout: float | None = 30
) -> AbstractAsyncContextManager[None]:
    """Keep a plain `AsyncSession`'s loaders off it, so that the block can run statements itself.

    A load in the block that needs a statement raises `RuntimeError`, and so does any load or other
    block that it keeps waiting for `timeout` seconds. Cancellation, while waiting to enter or
    inside, leaves the session free. On a `SharedSession` it does nothing.
    """
    if isinstance(session, async_scoped_session):
        session = session()
    if not isinstance(session, AsyncSession):
        raise TypeError(f"exclusive takes an AsyncSession, not {type(session).__name__}")
    if timeout is not None:
        if isinstance(timeout, bool) or not isinstance(timeout, (int, float)):
            raise TypeError(f"timeout must be seconds or None, not {reprlib.repr(timeout)}")
        if not timeout > 0:
            raise ValueError(f"timeout must be over 0 seconds, not {timeout}")
    if isinstance(session, SharedSession):
        return nullcontext()
    caller = sys._getframe(1)
    place = f"{caller.f_code.co_filename}:{caller.f_lineno} (in {caller.f_code.co_name})"
    return Sharing.of(session).block(place, timeout)
