"""`stream(items, ahead=n)`: reads its input only as fast as the answers are taken.

Items that need a fetch are held back until they fill a batch. Sent one by one as room appears, they
would make batches as small as the consumer is slow.
"""

from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterable, Iterator
from contextlib import suppress
from contextvars import copy_context
from typing import Any, Final

from dataloader._base.keys import Key
from dataloader._core.markers import ABSENT
from dataloader._dispatch.dispatcher import Dispatcher
from dataloader._requests.stream import Inbox
from dataloader._runtime.protocol import Task
from dataloader._runtime.runtime import Signal
from dataloader._runtime.shield import shield
from dataloader.errors import LoaderClosed

# The turns of the loop without a new item after which an async input counts as stalled.
QUIET_TURNS: Final = 4
# While hits keep coming, misses wait for at most this many times `ahead` more items to be read,
# and the loop gets a turn after this many have been taken.
LONGEST_HOLD: Final = 16
LONGEST_RUN: Final = 256


async def read_ahead(
    bind: Callable[[], Dispatcher],
    key_of: Callable[[Any], Key],
    items: Iterable[Any] | AsyncIterable[Any],
    ahead: int,
    return_exceptions: bool,
    background: bool,
) -> AsyncGenerator[tuple[Any, Any], None]:
    inbox = Inbox(bind(), return_exceptions, background)
    reader = Reader(inbox, key_of, items, ahead)
    try:
        while await reader.has_next():
            yield reader.take()
    finally:
        reader.stop()
        inbox.abandon(None)
        await reader.wait_stopped()


class Reader:
    def __init__(
        self,
        inbox: Inbox,
        key_of: Callable[[Any], Key],
        items: Iterable[Any] | AsyncIterable[Any],
        ahead: int,
    ) -> None:
        self._inbox, self._dispatcher, self._key_of = inbox, inbox.dispatcher, key_of
        self._room = self._ahead = ahead
        self._read_since_held = self._taken_since_turn = 0
        # Where groups or weights cut the batches, sending many at once leaves the fewest partial.
        size = (
            ahead if self._dispatcher.groups_or_weighs else self._dispatcher.settings.max_batch_size
        )
        self._enough = max(1, min(size, ahead // 2))
        self._held: dict[Key, list[Any]] = {}
        self._has_ended = False
        # It is raised once the items before it have been answered.
        self._error: Exception | None = None
        self._room_made = Signal(self._dispatcher.runtime)
        self._plain_input: Iterator[Any] | None = None
        self._task: Task | None = None
        if isinstance(items, AsyncIterable):
            # A task of its own, so that answers are yielded while the input is awaited.
            self._task = self._dispatcher.runtime.spawn(self._read_async(items), copy_context())
            self._task.add_done_callback(self._task_ended)
            self._dispatcher.call_on_close(self._closed)
        else:
            self._plain_input = iter(items)

    async def has_next(self) -> bool:
        inbox = self._inbox
        self._taken_since_turn += 1
        if self._taken_since_turn >= LONGEST_RUN:
            self._taken_since_turn = 0
            await self._dispatcher.runtime.next_turn()
        self._read_plain()
        while not inbox.arrived:
            if self._has_ended and not inbox.feeds:
                if self._error is not None:
                    raise self._error
                return False
            if self._held and self._room:
                await self._send_if_input_stalls()
            elif self._held and not inbox.feeds:
                self._send()
            else:
                await inbox.wait()
        return True

    def take(self) -> tuple[Any, Any]:
        self._room += 1
        self._room_made.send()
        return self._inbox.take()

    def stop(self) -> None:
        self._has_ended = True
        self._held.clear()
        if self._task is not None:
            self._task.cancel()
            self._dispatcher.call_on_close(self._closed, wanted=False)

    async def wait_stopped(self) -> None:
        """Until then, the input is in use and its owner cannot close it."""
        runtime = self._dispatcher.runtime
        while self._task is not None and runtime.has_loop and runtime.is_current():
            with shield():
                await self._room_made.wait()

    def _task_ended(self, task: object) -> None:
        self._task = None
        self._dispatcher.call_on_close(self._closed, wanted=False)
        self._room_made.send()

    def _closed(self) -> None:
        self._end(self._closed_error())

    def _closed_error(self) -> LoaderClosed:
        return LoaderClosed(f"{self._dispatcher.settings.label} was closed during this stream")

    def _read_plain(self) -> None:
        if self._plain_input is not None:
            try:
                while self._room and not self._has_ended:
                    self._accept(next(self._plain_input))
            except StopIteration:
                self._end(None)
            except Exception as error:
                self._end(error)

    async def _read_async(self, items: AsyncIterable[Any]) -> None:
        try:
            async for item in items:
                if not self._has_ended:
                    self._accept(item)
                while not self._room and not self._has_ended:
                    await self._room_made.wait()
                if self._has_ended:
                    return
        except Exception as error:
            self._end(error)
        except GeneratorExit:
            raise
        except BaseException:
            self._end(RuntimeError("the stream's input was cancelled"), sends=False)
            raise
        else:
            self._end(None)
        finally:
            if not self._dispatcher.runtime.is_closed():
                self._task_ended(None)

    def _accept(self, item: Any) -> None:
        dispatcher, key = self._dispatcher, self._key_of(item)
        if dispatcher.is_closed:
            raise self._closed_error()
        table, grace = dispatcher.table, dispatcher.grace
        self._room -= 1
        self._read_since_held = self._read_since_held + 1 if self._held else 0
        if self._read_since_held > LONGEST_HOLD * self._ahead:
            self._send()
        if table.batch_of(key) is not None or table.cache.peek(key, grace) is not ABSENT:
            self._inbox.ask([key], {key: [item]})
            return
        self._held.setdefault(key, []).append(item)
        if len(self._held) >= self._enough:
            self._send()
        elif len(self._held) == 1:
            self._inbox.wake()

    async def _send_if_input_stalls(self) -> None:
        room = self._room
        for _ in range(QUIET_TURNS):
            await self._dispatcher.runtime.next_turn()
        if self._room == room:
            self._send()

    def _send(self) -> None:
        held, self._held = self._held, {}
        try:
            if held:
                self._ask(held)
        except Exception as error:
            with suppress(Exception):  # the items before the bad one are still answered
                for key, items in held.items():
                    self._ask({key: items})
            self._end(error)

    def _ask(self, held: dict[Key, list[Any]]) -> None:
        self._inbox.ask([key for key, items in held.items() for _ in items], held)

    def _end(self, error: Exception | None, sends: bool = True) -> None:
        if not self._has_ended:
            self._has_ended, self._error = True, error
            self._inbox.wake()
        elif self._error is None:
            self._error = error
        if sends:
            self._send()
        self._held.clear()
