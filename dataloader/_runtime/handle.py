"""`Handle`: what a load returns where there is no event loop."""

from asyncio import CancelledError
from collections.abc import Callable, Generator
from typing import Any, Final, Generic, NoReturn, Protocol, Self, TypeVar

from dataloader._base.keys import Key
from dataloader._core.waiters import PlainWaiter
from dataloader._runtime.asyncio import running_loop
from dataloader._runtime.current import thread_hint
from dataloader._runtime.protocol import PromiseOwner, Watcher
from dataloader.errors import USER_ERRORS, logger

Value = TypeVar("Value", covariant=True)

ONLY_LOADS: Final = (
    "with no event loop, a coroutine can await only loads. Do other work with plain calls, and "
    "to wait for several loads, use load_many in place of asyncio.gather"
)


class Runner(Protocol):
    def run_until(self, is_done: Callable[[], bool], watcher: Watcher | None) -> None: ...

    def run_soon(self, function: Callable[..., object], *arguments: Any) -> None: ...


class Handle(PlainWaiter, Generic[Value]):
    """A load inside `with loader:`. Call `result()`, or await it in a callback or a resolver."""

    __slots__ = ("_callbacks", "_done", "_error", "_owner", "_runner", "_value", "_watcher", "key")

    def __init__(
        self, runner: Runner, owner: PromiseOwner | None, key: Key, watcher: Watcher | None = None
    ) -> None:
        self._runner, self._owner, self.key, self._watcher = runner, owner, key, watcher
        self._done = False
        self._value: Any = None
        self._error: BaseException | None = None
        self._callbacks: list[Callable[[Any], object]] | None = None

    def __repr__(self) -> str:
        return "<Handle, done>" if self._done else "<Handle, pending>"

    def __str__(self) -> NoReturn:
        # Else a GraphQL `String` field or a template would pass the `repr` off as the value.
        raise TypeError(
            "a load's handle is not its value: call its result(), or, to return it from a GraphQL "
            "resolver, run the query with BatchingExecutor"
        )

    def done(self) -> bool:
        return self._done

    def result(self) -> Value:
        """Run what this thread's loaders have queued until the answer is there, and give it."""
        error = self._error if self._done else self.exception()
        if error is not None:
            raise error
        return self._value  # type: ignore[no-any-return]

    def exception(self) -> BaseException | None:
        """As `result()`, but give what that would raise."""
        if not self._done:
            try:
                self._runner.run_until(self.done, self._watcher)
            except RecursionError:
                self.cancel()  # left queued, it would fail the next batch in the same way
                raise
        return self._error

    def cancelled(self) -> bool:
        return isinstance(self._error, CancelledError)

    def cancel(self) -> bool:
        """Give the load up, unless it is done. An item that nobody else wants is not sent."""
        if self._done:
            return False
        owner, self._error = self._owner, CancelledError()
        self._finish()
        if owner is not None:
            owner.abandon(self)
        return True

    def add_done_callback(self, callback: Callable[[Self], object]) -> None:
        """Have it called with the handle: now if that is done, else inside some `result()`."""
        if self._done:
            callback(self)
            return
        if self._callbacks is None:
            self._callbacks = []
        self._callbacks.append(callback)
        if self._watcher is not None:
            self._watcher.awaited()

    def __await__(self) -> Generator[Any, None, Value]:
        if not self._done:
            if running_loop() is not None:
                self.get_loop()
            yield self
        return self.result()

    # asyncio takes it for a future and asks for its loop, which is the moment to say what is wrong.

    _asyncio_future_blocking = False

    def get_loop(self) -> NoReturn:
        raise RuntimeError(
            f"asyncio cannot wait for a load that was made inside plain `with`; {ONLY_LOADS}. "
            f"Under an event loop, use `async with`{thread_hint()}"
        )

    # The engine settles it.

    def resolve(self, key: Key, value: Any) -> None:
        if not self._done:
            self._value = value
            self._finish()

    def reject(self, key: Key, error: Exception) -> None:
        if not self._done:
            self._error = error
            self._finish()

    def _finish(self) -> None:
        self._done, self._owner, self._watcher = True, None, None
        if self._callbacks is not None:
            callbacks, self._callbacks = self._callbacks, None
            for callback in callbacks:
                self._runner.run_soon(self._call_back, callback)

    def _call_back(self, callback: Callable[[Any], object]) -> None:
        # It runs inside whichever `result()` is waiting, and that load must not get its error.
        try:
            callback(self)
        except USER_ERRORS:
            logger.exception("the done callback %r raised", callback)
