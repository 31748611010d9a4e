"""What a runtime's tasks, timers and promises must do."""

from collections.abc import Callable, Generator, Iterable
from typing import Any, Protocol

from dataloader._base.keys import Key
from dataloader._core.waiters import Waiter


class Cancellable(Protocol):
    def cancel(self) -> object: ...


class Task(Cancellable, Protocol):
    """The callbacks are for a task that is cancelled before its first step, and runs no code."""

    def cancelling(self) -> int: ...

    def add_done_callback(self, callback: Callable[[Any], object], /) -> None: ...

    def remove_done_callback(self, callback: Callable[[Any], object], /) -> int: ...


class Promise(Waiter, Protocol):
    """One caller's future."""

    @property
    def key(self) -> Key: ...

    def done(self) -> bool: ...

    def __await__(self) -> Generator[Any, None, Any]: ...


class PromiseOwner(Protocol):
    def abandon(self, promise: Promise) -> None:
        """Told the moment that it is cancelled, and not on a later turn."""


class Watcher(PromiseOwner, Protocol):
    """The owner of a promise that a callback holds, who must know when that is really awaited."""

    def awaited(self) -> None: ...

    def unawaited(self) -> None: ...

    def urgent_tasks(self) -> Iterable[Task | None]:
        """The tasks that must run for the promise to be kept. `None` is one that is not due yet."""
