"""`Loaders`, and the record of which scopes the running code is inside."""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    ExitStack,
)
from contextvars import Context, ContextVar, copy_context
from threading import get_ident
from typing import Any, Self, TypeVar

import anyio

from dataloader import DataLoader, LoaderClosed

Request = TypeVar("Request")
Factory = Callable[
    [Request], AbstractAsyncContextManager["Loaders"] | AbstractContextManager["Loaders"]
]

# Innermost first. It is edited by value, not reset by token, because a scope that is entered in
# an async generator may be left in another task.
_entered: ContextVar[tuple["Loaders", ...]] = ContextVar("dataloader_scopes", default=())


class LoopSide:
    """Lets async code use a scope that a plain `with` entered, as a Django request needs.

    A loader that is first used under an event loop belongs to that loop, and joins `loaders` for
    the caller to close. Each loader of the scope is built in the context of its first use, since
    only that context knows the way from the loop back to the request's thread.
    """

    def __init__(self) -> None:
        self.loaders: list[DataLoader[Any, Any]] = []
        self.exclusive = False  # while true, no loader is built off the loop

    def attach(self, scope: "Loaders") -> None:
        scope._loaders_life.loop_side = self


class _Life:
    """A scope's own state, kept apart from the attributes that a subclass chooses."""

    __slots__ = ("built", "closed", "context", "loop_side", "on_trio", "thread")

    def __init__(self) -> None:
        self.built: list[DataLoader[Any, Any]] = []
        self.context: Context | None = None
        self.closed = False
        self.on_trio = False
        self.thread: int | None = None  # set by a plain `with`, whose loaders have no loop
        self.loop_side: LoopSide | None = None


class Loaders:
    """The loaders of one request. Subclass it, add `@loader` methods, and use `async with`.

    Where no event loop runs, a plain `with` runs the loaders in the caller's thread.
    """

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
        if life.thread is not None:
            return _close_without_loop(life)
        life.closed = True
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
        try:
            _close_without_loop(self._loaders_life)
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


async def close_together(loaders: list[DataLoader[Any, Any]]) -> None:
    """Close and remove them all. Cancellation does not cut the wait short."""
    if not loaders:
        return
    failures: list[Exception] = []

    async def close(built: DataLoader[Any, Any]) -> None:
        try:
            await built.__aexit__(None, None, None)  # shielded, unlike `aclose`
        except Exception as error:
            failures.append(error)

    left = loaders[::-1]
    try:
        # Most often nothing is running, and a task for each would outweigh a small query.
        while len(left) == 1 or (left and _is_idle(left[-1])):
            await close(left[-1])
            left.pop()
    finally:
        if left:
            # All at once: one loader's call may not end until another's has been cancelled.
            with anyio.CancelScope(shield=True):
                async with anyio.create_task_group() as closing:
                    for built in reversed(left):
                        closing.start_soon(close, built)
    loaders.clear()
    _raise_first(failures)


def _is_idle(built: DataLoader[Any, Any]) -> bool:
    stats = built.stats()
    return not (stats.running or stats.pending)


def _close_without_loop(life: _Life) -> None:
    life.closed = True
    failures = []
    for built in life.built:
        try:
            built.__exit__(None, None, None)
        except Exception as error:
            failures.append(error)
    life.built.clear()
    _raise_first(failures)


def _raise_first(failures: list[Exception]) -> None:
    if failures:
        for other in failures[1:]:
            failures[0].add_note(f"another loader failed to close too: {other!r}")
        raise failures[0]


def build_in(scope: Loaders, label: str, build: Callable[[], object]) -> DataLoader[Any, Any]:
    """Build a loader that lasts as long as `scope`."""
    life = scope._loaders_life
    if life.closed:
        raise LoaderClosed(f"{label} was used after its scope closed")
    if life.context is None:
        raise RuntimeError(
            f"{label} was used before its scope was entered with `async with` or `with`"
        )
    side = life.loop_side
    on_a_loop = side is not None and loop_is_running()
    if side is not None and side.exclusive and not on_a_loop:
        raise RuntimeError(
            f"{label} belongs to the async view's event loop, and was used in another thread. "
            "Declare a resolver that loads with `strawberry.field` or as `async def`, and give "
            "other code under sync_to_async a scope of its own"
        )
    if not on_a_loop and life.thread not in (None, get_ident()):
        raise RuntimeError(
            f"{label} belongs to the thread that entered its scope with a plain `with`: "
            "give each thread a scope of its own"
        )
    # A copy, because one builder may use another and a context cannot be entered twice.
    built = (life.context.copy() if side is None else copy_context()).run(build)
    if not isinstance(built, DataLoader):
        raise TypeError(f"{label} must return a DataLoader, not {type(built).__name__}")
    if side is not None and on_a_loop:
        side.loaders.append(built)
        return built
    if life.thread is not None:
        built.__enter__()
    life.built.append(built)
    if life.on_trio:
        _enter_now(built, label)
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


def loop_is_running() -> bool:
    if asyncio._get_running_loop() is not None:
        return True
    try:
        anyio.current_time()  # it knows of Trio
    except RuntimeError:
        return False
    return True


def in_scope_without_loop() -> bool:
    """Whether the caller is inside a scope that was entered with a plain `with`."""
    for scope in _entered.get():
        if scope._loaders_life.thread is not None:
            return not loop_is_running()
    return False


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
    elif isinstance(made, AbstractContextManager):
        scope = stack.enter_context(made)
    scope = _require_scope(scope)
    if not was_entered(scope):
        await stack.enter_async_context(scope)
    return scope


def enter_without_loop(stack: ExitStack, made: object) -> Loaders:
    """As `enter`, with a plain `with`."""
    scope = made
    if isinstance(made, AbstractContextManager):
        scope = stack.enter_context(made)
    elif isinstance(made, AbstractAsyncContextManager):
        raise TypeError(
            "factory gave an async context manager, and no event loop is running: "
            "return a Loaders, or write the factory with `@contextmanager`"
        )
    scope = _require_scope(scope)
    if not was_entered(scope):
        stack.enter_context(scope)
    return scope


def _require_scope(given: object) -> Loaders:
    if not isinstance(given, Loaders):
        raise TypeError(f"factory must give a Loaders instance, not {given!r}")
    return given
