"""Getting a loader from a factory, and being rid of it even if it is stuck."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from inspect import isawaitable
from typing import Any

_CLOSING_WAIT = 2


def check_loader(loader: object, *, invalidates: bool = False) -> None:
    if isinstance(loader, type):
        raise TypeError(f"expected a loader, not the class {loader.__name__}")
    kind = "None" if loader is None else type(loader).__name__
    if not callable(getattr(loader, "load_many", None)):
        raise TypeError(f"expected a loader, with a load_many method, not {kind}")
    if invalidates and not (hasattr(loader, "invalidate") or hasattr(loader, "clear")):
        raise TypeError(f"invalidations need an invalidate or clear method, which {kind} lacks")


@asynccontextmanager
async def opened(factory: Callable[[], Any]) -> AsyncIterator[Any]:
    """`factory` is plain or async, and gives a loader or an async context manager of one."""
    loader = factory()
    if isawaitable(loader):
        loader = await loader
    stack = AsyncExitStack()
    if isinstance(loader, AbstractAsyncContextManager):
        loader = await stack.enter_async_context(loader)
    try:
        yield loader
    finally:
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSING_WAIT):
                await stack.aclose()
