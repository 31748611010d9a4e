"""A callback's pool or session: opened by the first batch, and closed with the loader.

A task of its own enters and leaves it, as cancel scopes and many drivers require, so that no one
call's timeout or cancellation closes it under the others.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Any

from dataloader._api.emit import Emit
from dataloader._dispatch.call import Call
from dataloader._dispatch.nesting import current_call
from dataloader._runtime.protocol import Promise
from dataloader._runtime.runtime import Signal
from dataloader.errors import DataLoaderError, deliverable, logger

Opener = Callable[[], AbstractAsyncContextManager[Any]]


class ResourceSupplier:
    """Gives the callback its resource, opening one whenever there is none."""

    def __init__(self, callback: Callable[..., Any], opener: Opener) -> None:
        self._callback, self._opener = callback, opener
        # The last is in use. Any others are still undoing an opening that was given up.
        self._resources: list[Resource] = []

    def unended(self) -> list[Resource]:
        return [resource for resource in self._resources if not resource.has_ended()]

    async def request_data(self, items: list[Any], emit: Emit[Any, Any]) -> Any:
        call = current_call.get()
        assert isinstance(call, Call)
        resources = self._resources = self.unended()
        if not resources or not resources[-1].usable or resources[-1].closing:
            resources.append(Resource(self._opener, call))
        return await self._callback(items, emit, await resources[-1].get())


class Resource:
    """One try at opening it, and its life if that succeeds."""

    def __init__(self, opener: Opener, first_call: Call) -> None:
        self.dispatcher = dispatcher = first_call.dispatcher
        self.usable = True
        self._is_open = self._ended = self.closing = False
        self._value: Any = None
        self._waiting_to_use: dict[Promise, None] = {}
        self._waiting_to_close: dict[Promise, None] = {}
        self._close_asked = Signal(dispatcher.runtime)
        context = dispatcher.context.copy()
        # The opening's own loads count as that call's, and so may borrow its slot.
        context.run(current_call.set, first_call)
        self._task = dispatcher.runtime.spawn(self._live(opener), context)
        self._task.add_done_callback(self._end)

    def has_ended(self) -> bool:
        return self._ended or self.dispatcher.runtime.is_closed()

    async def get(self) -> Any:
        return self._value if self._is_open else await self._wait_in(self._waiting_to_use)

    def close(self) -> None:
        """Leave it once the calls have ended, whether or not anyone waits for that."""
        self.closing = True
        self._close_asked.send()

    async def wait_closed(self) -> None:
        """Wait for the calls and then the resource to end, and raise if leaving it did."""
        if not self._ended:
            await self._wait_in(self._waiting_to_close)

    def abandon(self, promise: Promise) -> None:
        self._waiting_to_close.pop(promise, None)
        self._waiting_to_use.pop(promise, None)
        if self.usable and not self._is_open and not self._waiting_to_use:
            self.usable = False  # the opening may hang: let the next batch try afresh
            self._task.cancel()

    def _wait_in(self, waiting: dict[Promise, None]) -> Promise:
        promise = self.dispatcher.runtime.promise(self, None)
        waiting[promise] = None
        return promise

    async def _live(self, opener: Opener) -> None:
        try:
            async with AsyncExitStack() as stack:
                self._value = await stack.enter_async_context(opener())
                current_call.set(None)
                self._is_open = True
                _tell(self._waiting_to_use, self._value, None)
                try:
                    await self._stay_open()
                except GeneratorExit:  # collected in a forked child: it is the parent's to close
                    stack.pop_all()
                    raise
        except Exception as error:
            waiting = self._waiting_to_use or self._waiting_to_close
            if not waiting:
                logger.exception("the resource of %s failed", self.dispatcher.settings.label)
            _tell(waiting, None, deliverable(error))
        finally:
            if not self.dispatcher.runtime.is_closed():
                self._end(None)

    async def _stay_open(self) -> None:
        try:
            if self.usable and not self.closing:
                await self._close_asked.wait()
            if self.closing:
                await self.dispatcher.wait_closed()
        finally:
            self.usable = False

    def _end(self, task: object) -> None:
        self.usable, self._ended, self._value = False, True, None
        _tell(self._waiting_to_use, None, DataLoaderError("opening the resource was cancelled"))
        _tell(self._waiting_to_close, None, None)


def _tell(waiting: dict[Promise, None], value: Any, error: Exception | None) -> None:
    for promise in waiting:
        if error is None:
            promise.resolve(None, value)
        else:
            promise.reject(None, error)
    waiting.clear()
