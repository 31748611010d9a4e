"""When a scope's loaders must forget, for servers on graphql-core: Ariadne, Graphene and others."""

from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable
from contextlib import AsyncExitStack
from inspect import isawaitable
from typing import Any, TypeVar

from graphql import GraphQLResolveInfo, OperationType, version_info

from dataloader_adapters.scope import Loaders
from dataloader_adapters.scope._loaders import clear_current_scopes, make_current, was_entered

Event = TypeVar("Event")


def mutation_middleware(
    resolve: Callable[..., Any], root: Any, info: "GraphQLResolveInfo[Any]", /, **arguments: Any
) -> Any:
    """Clear the current scopes before each root mutation field, and before its selection."""
    if info.path.prev is not None or info.operation.operation is not OperationType.MUTATION:
        return resolve(root, info, **arguments)
    clear_current_scopes()
    try:
        result = resolve(root, info, **arguments)
    finally:
        clear_current_scopes()
    return _clear_after(result) if isawaitable(result) else result


async def _clear_after(result: Awaitable[Any]) -> Any:
    try:
        return await result
    finally:
        clear_current_scopes()


def per_event(source: AsyncIterable[Event], loaders: Loaders) -> AsyncGenerator[Event, None]:
    """A subscription's events, with `loaders` cleared before and after each is resolved.

    A scope that has not been entered is entered here, and closed when the subscription ends.
    Cancelling or closing the result closes `source`.
    """
    if not isinstance(source, AsyncIterable):
        raise TypeError(f"source must be an async iterable of events, not {source!r}")
    if not isinstance(loaders, Loaders):
        raise TypeError(f"loaders must be a Loaders instance, not {loaders!r}")
    if not was_entered(loaders) and (version_info.major, version_info.minor) < (3, 3):
        # It reads each event in a task of its own, whose context the resolvers do not get.
        raise RuntimeError(
            "on graphql-core 3.2, enter the scope with `async with` around the whole subscription"
        )
    return _events(source, loaders, owned=not was_entered(loaders))


async def _events(
    source: AsyncIterable[Event], loaders: Loaders, *, owned: bool
) -> AsyncGenerator[Event, None]:
    async with AsyncExitStack() as stack:
        if owned:
            await stack.enter_async_context(loaders)
        events = aiter(source)
        if hasattr(events, "aclose"):
            stack.push_async_callback(events.aclose)
        async for event in events:
            loaders.clear_all()
            yield event
            # The source may load too, and must not see what the last event's resolvers cached.
            loaders.clear_all()
            if owned:
                make_current(loaders)  # the next event may be read by another task
