"""`Loaders`, and the record of which scopes the running code is inside."""

import asyncio
from contextvars import ContextVar, copy_context
from threading import get_ident
from typing import Any, Self

from dataloader_adapters.scope._closing import close_together, close_without_loop
from dataloader_adapters.scope._life import Life, loop_is_running

# Innermost first. It is edited by value, not reset by token, because a scope that is entered in
# an async generator may be left in another task.
_entered: ContextVar[tuple["Loaders", ...]] = ContextVar("dataloader_scopes", default=())


class Loaders:
    """The loaders of one request. Subclass it, add `@loader` methods, and use `async with`.

    Where no event loop runs, a plain `with` runs the loaders in the caller's thread.
    """

    _loaders_life: Life

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # Not in `__init__`, so that a subclass or a dataclass need not call `super().__init__()`.
        if (args or kwargs) and cls.__init__ is object.__init__:
            raise TypeError(f"{cls.__name__}() takes no arguments: give it an __init__")
        self = super().__new__(cls)
        vars(self)["_loaders_life"] = Life()
        return self

    @classmethod
    def current(cls) -> Self:
        """The innermost scope of this class that the caller is inside, else `LookupError`."""
        for scope in _entered.get():
            if isinstance(scope, cls):
                return scope
        raise LookupError(
            f"no {cls.__name__} is current: run this inside `async with {cls.__name__}(...)` "
            "(a plain `with` where no event loop runs), "
            "or under a middleware or schema extension that enters one"
        )

    def clear_all(self) -> None:
        """Make every loader of this scope forget what it holds."""
        life = self._loaders_life
        for built in (*life.built, *(life.loop_side.loaders if life.loop_side else ())):
            built.clear_all()

    async def aclose(self) -> None:
        """Close every loader and wait for its calls, then raise the first failure to close.

        Cancellation does not cut the wait short, so what the calls use is free afterwards.
        """
        life = self._loaders_life
        life.closed = True
        if life.thread is not None:
            close_without_loop(life.built)
        elif life.built:
            await close_together(life.built)

    async def __aenter__(self) -> Self:
        _begin(self)
        self._loaders_life.on_trio = asyncio._get_running_loop() is None
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        try:
            await self.aclose()
        finally:
            step_out(self)

    def __enter__(self) -> Self:
        if loop_is_running():
            raise RuntimeError(
                f"an event loop is running in this thread, which `with {type(self).__name__}(...)` "
                "would block: use `async with`"
            )
        _begin(self)
        self._loaders_life.thread = get_ident()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._loaders_life.closed = True
        try:
            close_without_loop(self._loaders_life.built)
        finally:
            step_out(self)


def _begin(scope: Loaders) -> None:
    life = scope._loaders_life
    if life.context is not None or life.closed:
        raise RuntimeError(
            f"this {type(scope).__name__} has been used already: make a new one for each request"
        )
    make_current(scope)
    life.context = copy_context()


def make_current(scope: Loaders) -> None:
    # A server may start a request in a copy of an earlier one's context: drop its closed scopes.
    if outer := _entered.get():
        outer = tuple(each for each in outer if each is not scope and not each._loaders_life.closed)
    _entered.set((scope, *outer))


def step_out(scope: Loaders) -> None:
    scopes = _entered.get()
    if scopes and scopes[0] is scope:
        _entered.set(scopes[1:])
    else:
        _entered.set(tuple(each for each in scopes if each is not scope))


def was_entered(scope: Loaders) -> bool:
    return scope._loaders_life.context is not None


def current_scopes() -> tuple[Loaders, ...]:
    return _entered.get()


def in_scope_without_loop() -> bool:
    """Whether the caller is inside a scope that was entered with a plain `with`."""
    for scope in _entered.get():
        if scope._loaders_life.thread is not None:
            return not loop_is_running()
    return False


def clear_current_scopes() -> None:
    for scope in _entered.get():
        scope.clear_all()
