"""Any store's notices, as a `Subscription`."""

import contextlib
from collections.abc import Callable, Collection
from contextvars import Context
from typing import Final, cast

from dataloader._runtime.protocol import Task
from dataloader._runtime.runtime import Runtime, Signal
from dataloader.errors import StoreError
from dataloader.stores.protocol import Store, Subscribable, Subscription

# Silence for this long is a lost connection.
SILENT_SECONDS: Final = 2.0
# More than a notice takes to get from a socket to the task that reads `notices`.
TURNS_TO_ARRIVE: Final = 8


def subscribe(
    runtime: Runtime, store: Store, hear: Callable[[bytes], None], on_end: Callable[[], None]
) -> tuple[Subscription, float]:
    """With the longest that it may take to catch up. `on_end` is a hint that it has failed."""
    if "subscribe_to_notices" in vars(type(store)):
        return cast(Subscribable, store).subscribe_to_notices(hear), SILENT_SECONDS
    return _Stream(runtime, store, hear, on_end), float("inf")


class _Stream:
    """While the loop runs, takes `notices` at its word that it raises if it may have missed one."""

    interval = 0.4

    def __init__(
        self,
        runtime: Runtime,
        store: Store,
        hear: Callable[[bytes], None],
        on_end: Callable[[], None],
    ) -> None:
        self._runtime, self._hear, self._on_end = runtime, hear, on_end
        self._is_listening = False
        self._failure: Exception | None = None
        self._changed = Signal(runtime)
        self._task: Task | None = runtime.spawn(self._listen(store), Context())
        self._task.add_done_callback(self._ended)

    async def catch_up(self, names: Collection[str]) -> None:
        for _ in range(TURNS_TO_ARRIVE if self._is_listening else 0):
            await self._runtime.next_turn()
        while self._task is not None and not self._is_listening:
            await self._changed.wait()
        if self._task is None:
            raise self._failure or StoreError("its notices have ended")

    async def aclose(self) -> None:
        if self._task is not None:
            self._task.cancel()
        while self._task is not None:
            await self._changed.wait()

    async def _listen(self, store: Store) -> None:
        assert self._task is not None
        self._task.remove_done_callback(self._ended)  # it is for a task that never starts
        try:
            async with contextlib.aclosing(store.notices()) as notices:
                async for notice in notices:
                    if notice or self._is_listening:
                        self._hear(notice)
                    else:
                        self._is_listening = True
                        self._changed.send()
        except Exception as error:
            self._failure = error
        finally:
            self._ended(None)

    def _ended(self, task: object) -> None:
        self._task = None
        if not self._runtime.is_closed():
            self._changed.send()
            self._on_end()
