"""A scope's own state: where it runs, and the loaders that it has built there."""

import asyncio
import sys
from collections.abc import Callable
from contextvars import Context, copy_context
from threading import get_ident
from typing import Any

import anyio

from dataloader import DataLoader, LoaderClosed


class LoopSide:
    """Lets async code use a scope that a plain `with` entered, as a Django request needs.

    A loader that is first used under an event loop belongs to that loop, and joins `loaders` for
    the caller to close. Each loader of the scope is built in the context of its first use, since
    only that context knows the way from the loop back to the request's thread.
    """

    def __init__(self) -> None:
        self.loaders: list[DataLoader[Any, Any]] = []
        self.exclusive = False  # while true, no loader is built off the loop


class Life:
    """Kept apart from the attributes that a subclass of `Loaders` chooses."""

    __slots__ = ("built", "closed", "context", "families", "loop_side", "on_trio", "thread")

    def __init__(self) -> None:
        self.built: list[DataLoader[Any, Any]] = []
        self.families: dict[object, Any] = {}  # for each `@loader` method with parameters
        self.context: Context | None = None
        self.closed = False
        self.on_trio = False
        self.thread: int | None = None  # set by a plain `with`, whose loaders have no loop
        self.loop_side: LoopSide | None = None

    def build(self, label: str, build: Callable[[], object]) -> DataLoader[Any, Any]:
        """Build a loader that lasts as long as the scope."""
        if self.closed:
            raise LoaderClosed(f"{label} was used after its scope closed")
        if self.context is None:
            raise RuntimeError(
                f"{label} was used before its scope was entered with `async with` or `with`"
            )
        side = self.loop_side
        on_a_loop = side is not None and loop_is_running()
        if self.thread is not None and not on_a_loop:
            self._check_thread(label)
        # A copy, because one builder may use another and a context cannot be entered twice.
        context = self.context.copy() if side is None else copy_context()
        built = context.run(build)
        if not isinstance(built, DataLoader):
            raise TypeError(f"{label} must return a DataLoader, not {type(built).__name__}")
        if side is not None and on_a_loop:
            side.loaders.append(built)
            return built
        if self.thread is not None:
            context.run(built.__enter__)  # its calls see the variables that this does
        self.built.append(built)
        if self.on_trio:
            _enter_now(built, label)
        return built

    def _check_thread(self, label: str) -> None:
        if self.loop_side is not None and self.loop_side.exclusive:
            raise RuntimeError(
                f"{label} belongs to the async view's event loop, and was used in another thread. "
                "Declare a resolver that loads with `strawberry.field` or as `async def`, and give "
                "other code under sync_to_async a scope of its own"
            )
        if self.thread != get_ident():
            raise RuntimeError(
                f"{label} belongs to the thread that entered its scope with a plain `with`: "
                "give each thread a scope of its own"
            )


def _enter_now(built: DataLoader[Any, Any], label: str) -> None:
    """Trio needs `async with loader`. An attribute cannot await, but entering does not wait."""
    entering = built.__aenter__()
    try:
        entering.send(None)
    except StopIteration:
        return
    entering.close()
    raise RuntimeError(f"{label} waits when it is entered, which a @loader cannot do on Trio")


def loop_is_running() -> bool:
    if asyncio._get_running_loop() is not None:
        return True
    if "trio" not in sys.modules:  # spares each request of a WSGI server several exceptions
        return False
    try:
        anyio.current_time()
    except RuntimeError:
        return False
    return True
