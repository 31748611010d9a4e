"""Entering what an application's factory makes for a request."""

import inspect
from collections.abc import Callable
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    ExitStack,
)
from typing import TypeVar

from dataloader_adapters.scope._loaders import Loaders, was_entered

Request = TypeVar("Request")
Factory = Callable[
    [Request], AbstractAsyncContextManager[Loaders] | AbstractContextManager[Loaders]
]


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
