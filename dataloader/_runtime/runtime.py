"""The seam between the engine and what it runs on."""

import time
from collections.abc import Awaitable, Callable, Collection, Coroutine
from contextvars import Context
from typing import Any, TypeVar

from dataloader._base.keys import Key
from dataloader._runtime.protocol import Cancellable, Promise, PromiseOwner, Task, Watcher

Result = TypeVar("Result")


class Runtime:
    """One event loop, or one thread with none. All the loaders there share it."""

    def __init__(
        self,
        now: Callable[[], float],
        call_soon: Callable[..., object],
        call_later: Callable[..., Cancellable],
        promise: Callable[[PromiseOwner | None, Key], Promise],
        finished: Callable[[Any], Any],
    ) -> None:
        # Attributes, not methods, so that a loop's own functions are called with nothing between.
        self.now, self.call_soon, self.call_later = now, call_soon, call_later
        self.promise, self.finished = promise, finished
        self.has_loop = True
        self.needs_async_with = self.serves_threads = self.has_ended = False
        self._offset: float | None = None

    def end(self) -> None:
        self.has_ended = True

    def shared_now(self) -> float:
        """The time on a clock that other loops and threads share."""
        if self._offset is None:
            # In whole 1,024ths, so that adding it rounds nothing.
            self._offset = round((time.monotonic() - self.now()) * 1024) / 1024
        return self.now() + self._offset

    def is_current(self) -> bool:
        raise NotImplementedError

    def is_running(self) -> bool:
        return not self.has_ended

    def is_closed(self) -> bool:
        return self.has_ended

    def note_new_loader(self) -> None:
        """A moment to look again at settings that are too slow to read for each load."""

    def patience(self) -> int:
        """The turns with no new item after which a partial batch leaves.

        A caller that awaits twice between loads may show up only at the third, as the count can
        come before it in one turn and after it in another.
        """
        return 3

    def next_turn(self) -> Awaitable[object]:
        raise NotImplementedError

    def watched_promise(self, watcher: Watcher) -> Promise:
        raise NotImplementedError

    def spawn(self, work: Coroutine[Any, Any, None], context: Context) -> Task:
        raise NotImplementedError

    def call_from_thread(self, function: Callable[[], None]) -> None:
        raise NotImplementedError

    def within(self, seconds: float, work: Awaitable[Result]) -> Awaitable[Result]:
        raise NotImplementedError

    def may_be_shutting_down(self, cancelled: Task) -> bool:
        """Asked of a task that ended by a cancellation which the loader did not cause."""
        return False

    def shows_signs_of_shutdown(self) -> bool:
        """If so, a task that is started now may be left pending."""
        return False

    def tasks(self) -> Collection[object]:
        """Those that only the garbage collector would end if the runtime were dropped."""
        return ()

    def explain(self, error: BaseException) -> BaseException:
        """What a callback raised, or a clearer error if the runtime was the cause."""
        return error

    def escalate(self, error: BaseException) -> None:
        """A callback raised what is no `Exception`. Its callers have it as a cause already."""


class Signal:
    """Wakes the tasks that wait at the moment it is sent. They check again what they wait for."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._sleepers: dict[Promise, None] = {}

    def wait(self) -> Promise:
        promise = self._runtime.promise(self, None)
        self._sleepers[promise] = None
        return promise

    def abandon(self, promise: Promise) -> None:
        del self._sleepers[promise]

    def send(self) -> None:
        if self._sleepers:
            for promise in self._sleepers:
                promise.resolve(None, None)
            self._sleepers.clear()
