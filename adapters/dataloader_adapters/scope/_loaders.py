"""`Loaders` and `@loader`, and the record of which scopes the running code is inside."""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from contextvars import Context, ContextVar, copy_context
from typing import Any, Generic, Self, TypeVar, overload

import anyio

from dataloader import DataLoader, LoaderClosed

Built = TypeVar("Built", bound=DataLoader[Any, Any])

# Innermost first. It is edited by value, not reset by token, because a scope that is entered in
# an async generator may be left in another task.
_entered: ContextVar[tuple["Loaders", ...]] = ContextVar("dataloader_scopes", default=())


class _Life:
    """A scope's own state, kept apart from the attributes that a subclass chooses."""

    __slots__ = ("built", "closed", "context", "on_trio")

    def __init__(self) -> None:
        self.built: list[DataLoader[Any, Any]] = []
        self.context: Context | None = None
        self.closed = False
        self.on_trio = False


class Loaders:
    """The loaders of one request. Subclass it, add `@loader` methods, and use `async with`."""

    _loaders_life: _Life

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # Not in `__init__`, so that a subclass or a dataclass need not call `super().__init__()`.
        if (args or kwargs) and cls.__init__ is object.__init__:
            raise TypeError(f"{cls.__name__}() takes no arguments: give it an __init__")
        self = super().__new__(cls)
        vars(self)["_loaders_life"] = _Life()
        return self

    @classmethod
    def current(cls) -> Self:
        """The innermost scope of this class that the caller is inside, else `LookupError`."""
        for scope in _entered.get():
            if isinstance(scope, cls):
                return scope
        raise LookupError(
            f"no {cls.__name__} is current: run this inside `async with {cls.__name__}(...)`, "
            "or under a middleware or schema extension that enters one"
        )

    def clear_all(self) -> None:
        """Make every loader of this scope forget what it holds."""
        for built in self._loaders_life.built:
            built.clear_all()

    async def aclose(self) -> None:
        """Close every loader and wait for its calls, then raise the first failure to close.

        Cancellation does not cut the wait short, so what the calls use is free afterwards.
        """
        life = self._loaders_life
        life.closed = True
        if not life.built:
            return
        failures: list[Exception] = []

        async def close(built: DataLoader[Any, Any]) -> None:
            try:
                await built.__aexit__(None, None, None)  # shielded, unlike `aclose`
            except Exception as error:
                failures.append(error)

        # All at once: one loader's call may not end until another's has been cancelled.
        with anyio.CancelScope(shield=True):
            async with anyio.create_task_group() as closing:
                for built in life.built:
                    closing.start_soon(close, built)
        life.built.clear()
        if failures:
            for other in failures[1:]:
                failures[0].add_note(f"another loader failed to close too: {other!r}")
            raise failures[0]

    async def __aenter__(self) -> Self:
        life = self._loaders_life
        if life.context is not None or life.closed:
            raise RuntimeError(
                f"this {type(self).__name__} has been used already: make a new one for each request"
            )
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            life.on_trio = True
        make_current(self)
        life.context = copy_context()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        try:
            await self.aclose()
        finally:
            step_out(self)


class loader(Generic[Built]):
    """Makes a method of a `Loaders` an attribute: a loader built at first use, closed with it."""

    def __init__(self, build: Callable[[Any], Built]) -> None:
        if inspect.iscoroutinefunction(build):
            raise TypeError(
                f"@loader needs a plain method that returns a DataLoader: {build.__name__} is async"
            )
        self._build = build
        self.__doc__ = build.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, scope: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, scope: Loaders, owner: type | None = None) -> Built: ...
    def __get__(self, scope: Loaders | None, owner: type | None = None) -> Self | Built:
        if scope is None:
            return self
        label = f"{type(scope).__name__}.{self._name}"
        if not isinstance(scope, Loaders):
            raise TypeError(f"{label} is a @loader, so its class must derive from Loaders")
        life = scope._loaders_life
        if life.closed:
            raise LoaderClosed(f"{label} was used after its scope closed")
        if life.context is None:
            raise RuntimeError(f"{label} was used before its scope was entered with `async with`")
        # A copy, because one builder may use another and a context cannot be entered twice.
        built = life.context.copy().run(self._build, scope)
        if not isinstance(built, DataLoader):
            raise TypeError(f"{label} must return a DataLoader, not {type(built).__name__}")
        life.built.append(built)
        if life.on_trio:
            _enter_now(built, label)
        vars(scope)[self._name] = built  # later reads find it without calling this
        return built


def _enter_now(built: DataLoader[Any, Any], label: str) -> None:
    """Trio needs `async with loader`. An attribute cannot await, but entering does not wait."""
    entering = built.__aenter__()
    try:
        entering.send(None)
    except StopIteration:
        return
    entering.close()
    raise RuntimeError(f"{label} waits when it is entered, which a @loader cannot do on Trio")


def make_current(scope: Loaders) -> None:
    # A server may start a request in a copy of an earlier one's context: drop its closed scopes.
    outer = (each for each in _entered.get() if each is not scope and not each._loaders_life.closed)
    _entered.set((scope, *outer))


def step_out(scope: Loaders) -> None:
    _entered.set(tuple(each for each in _entered.get() if each is not scope))


def was_entered(scope: Loaders) -> bool:
    return scope._loaders_life.context is not None


def current_scopes() -> tuple[Loaders, ...]:
    return _entered.get()


def clear_current_scopes() -> None:
    for scope in _entered.get():
        scope.clear_all()


def check_factory(factory: object) -> None:
    if not callable(factory) or inspect.iscoroutinefunction(factory):
        raise TypeError(
            "factory must be a plain function that makes a new Loaders for each request, "
            f"such as `lambda request: AppLoaders()`, not {factory!r}"
        )


async def enter(stack: AsyncExitStack, made: object) -> Loaders:
    """Enter what a factory made: a `Loaders`, or a context manager that enters and gives one."""
    scope = made
    if isinstance(made, AbstractAsyncContextManager):
        scope = await stack.enter_async_context(made)
    if not isinstance(scope, Loaders):
        raise TypeError(f"factory must give a Loaders instance, not {scope!r}")
    if not was_entered(scope):
        await stack.enter_async_context(scope)
    return scope
