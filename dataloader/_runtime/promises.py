"""asyncio's futures as waiters, in Python. `_core/_future.c` is a faster `Promise`."""

import asyncio
from collections.abc import Callable
from contextvars import Context
from typing import Any, Self

from dataloader._base.keys import Key
from dataloader._core.waiters import PlainWaiter
from dataloader._runtime.protocol import PromiseOwner, Watcher


class Promise(asyncio.Future[Any], PlainWaiter):
    __slots__ = ("key", "owner")

    key: Key
    owner: PromiseOwner | None

    def cancel(self, msg: Any = None) -> bool:
        if not super().cancel(msg):
            return False
        owner, self.owner = self.owner, None
        if owner is not None:
            owner.abandon(self)
        return True

    def resolve(self, key: Key, value: Any) -> None:
        self.owner = None
        if not self.done():
            self.set_result(value)

    def reject(self, key: Key, error: Exception) -> None:
        self.owner = None
        if not self.done():
            self.set_exception(error)
            self.exception()  # a caller that has left must cause no "never retrieved" line


class WatchedPromise(Promise):
    """It counts as awaited while it has a callback: that is how tasks, `gather` and `wait` wait."""

    __slots__ = ("_callback_count",)

    owner: Watcher | None

    def __init__(self, loop: asyncio.AbstractEventLoop, watcher: Watcher) -> None:
        super().__init__(loop=loop)
        self.key, self.owner, self._callback_count = None, watcher, 0

    def add_done_callback(
        self, fn: Callable[[Self], object], /, *, context: Context | None = None
    ) -> None:
        super().add_done_callback(fn, **({} if context is None else {"context": context}))
        self._callback_count += 1
        if self.owner is not None:
            self.owner.awaited()

    def remove_done_callback(self, fn: Callable[[Self], object], /) -> int:
        removed = super().remove_done_callback(fn)
        self._callback_count -= removed
        if self.owner is not None and not self._callback_count:
            self.owner.unawaited()
        return removed


class Factory:
    """Makes the futures of one loop."""

    debug = False

    def __init__(self, loop: asyncio.AbstractEventLoop, queue: object, /) -> None:
        self._loop = loop

    def promise(self, owner: PromiseOwner | None, key: Key, /) -> Promise:
        promise = Promise(loop=self._loop)
        promise.owner, promise.key = owner, key
        return promise

    def finished(self, value: Any, /) -> asyncio.Future[Any]:
        future: asyncio.Future[Any] = asyncio.Future(loop=self._loop)
        future.set_result(value)
        return future
