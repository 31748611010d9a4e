"""A callback's pool or session: opened by the first batch, and closed with the loader.

A task of its own enters and leaves it, as cancel scopes and many drivers require, so that no one
call's timeout or cancellation closes it under the others.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any

from dataloader.errors import deliverable, logger
from dataloader.runtime import Promise, Signal

if TYPE_CHECKING:
    from dataloader.dispatcher import Dispatcher

Opener = Callable[[], AbstractAsyncContextManager[Any]]


class Resource:
    """One try at opening it, and its life if that succeeds."""

    def __init__(self, opener: Opener, dispatcher: Dispatcher) -> None:
        self.dispatcher = dispatcher
        self.is_spent = False
        self._is_open = self._has_ended = self._closing = False
        self._value: Any = None
        self._closing_error: Exception | None = None
        self._openers: dict[Promise, None] = {}
        self._changed = Signal(dispatcher.runtime)
        self._task = dispatcher.runtime.spawn(self._keep(opener), dispatcher.context.copy())
        self._task.add_done_callback(self._end)

    def is_live(self) -> bool:
        return not (self._has_ended or self.dispatcher.runtime.is_closed())

    async def get(self) -> Any:
        if self._is_open:
            return self._value
        promise = self.dispatcher.runtime.promise(self)
        self._openers[promise] = None
        return await promise

    def abandon(self, promise: Promise) -> None:
        self._openers.pop(promise, None)
        if not self._openers and not self._is_open:  # it may hang: let the next batch try afresh
            self.is_spent = True
            self._task.cancel()

    def close(self) -> None:
        """Leave it once the calls have ended, whether or not anyone waits for that."""
        self._closing = True
        self._changed.send()

    async def wait_closed(self) -> None:
        while not self._has_ended:
            await self._changed.wait()
        error, self._closing_error = self._closing_error, None
        if error is not None:
            raise error

    async def _keep(self, opener: Opener) -> None:
        try:
            async with opener() as self._value:
                self._is_open = True
                for promise in self._openers:
                    promise.resolve(None, self._value)
                self._openers.clear()
                try:
                    while not (self._closing or self.is_spent):
                        await self._changed.wait()
                    if self._closing:
                        await self.dispatcher.wait_closed()
                finally:
                    self.is_spent = True
        except Exception as error:
            if self._openers:
                self._end(None, error)
            elif self._closing:
                self._closing_error = error
            else:
                logger.exception("the resource of %s failed", self.dispatcher.options.label)
        finally:
            self._end(None)

    def _end(self, task: object, error: Exception | None = None) -> None:
        self.is_spent = self._has_ended = True
        self._value = None
        for promise in self._openers:
            promise.reject(None, deliverable(error or RuntimeError("the opening was cancelled")))
        self._openers.clear()
        self._changed.send()
