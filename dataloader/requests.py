"""The waiters that stand for a whole `load_many`, `stream` or `refresh`, not a future an item."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, Any

from dataloader.keys import Key, values_at
from dataloader.nesting import nest
from dataloader.waiter import Waiter

if TYPE_CHECKING:
    from dataloader.batch import Batch
    from dataloader.call import Call
    from dataloader.dispatcher import Dispatcher
    from dataloader.runtime import Promise


class Request(Waiter):
    """Waits for several distinct keys, on behalf of one caller."""

    __slots__ = ("caller", "dispatcher", "keys", "promise", "remaining")

    def __init__(self, dispatcher: Dispatcher, keys: list[Key]) -> None:
        self.dispatcher = dispatcher
        self.keys = keys
        self.remaining = len(keys)
        self.promise = dispatcher.runtime.promise(self)
        # The callback that made this request, while it waits for it.
        self.caller: Call | None = None

    def blockers(self) -> list[tuple[Key, Batch]]:
        """Each key still awaited, with the batch that must go on for it to arrive."""
        return list(self.dispatcher.flights.awaited(self.keys, self))

    def withdraw(self, keys: list[Key]) -> None:
        self.dispatcher.leave(keys, self)

    def abandon(self, promise: Promise) -> None:
        self._stop_waiting()
        if self.remaining:
            self.withdraw(self.keys)
            self.remaining = 0

    def _stop_waiting(self) -> None:
        if self.caller is not None:
            self.caller.stop_waiting(self)


class Single(Request):
    """A `load` made by a callback. Any other `load` is just a promise."""

    __slots__ = ()

    def resolve(self, key: Key, value: Any) -> None:
        self._stop_waiting()
        self.promise.resolve(key, value)

    def reject(self, key: Key, error: Exception) -> None:
        self._stop_waiting()
        self.promise.reject(key, error)


class Gather(Request):
    """A `load_many`. It holds its own values, as a small cache may evict them before the end."""

    __slots__ = ("_asked", "_return_exceptions", "values")

    def __init__(
        self,
        dispatcher: Dispatcher,
        keys: list[Key],
        asked: list[Key],
        values: dict[Key, Any],
        return_exceptions: bool,
    ) -> None:
        Request.__init__(self, dispatcher, keys)
        self._asked = asked
        self.values = values
        self._return_exceptions = return_exceptions

    def resolve(self, key: Key, value: Any) -> None:
        self.values[key] = value
        self.remaining -= 1
        if not self.remaining:
            self.finish()

    def reject(self, key: Key, error: Exception) -> None:
        if self._return_exceptions:
            self.resolve(key, error)
        else:
            # It stays among the waiters, so that the other items carry on.
            self._stop_waiting()
            self.promise.reject(key, error)

    def finish(self) -> None:
        self._stop_waiting()
        self.promise.resolve(None, values_at(self.values, self._asked))


class Feed(Request):
    """A `stream`: outcomes in the order they arrived, as (key, value or error, failed)."""

    __slots__ = ("arrived",)

    def __init__(self, dispatcher: Dispatcher, keys: list[Key]) -> None:
        super().__init__(dispatcher, keys)
        self.arrived: deque[tuple[Key, Any, bool]] = deque()

    def resolve(self, key: Key, value: Any) -> None:
        self._add(key, value, False)

    def reject(self, key: Key, error: Exception) -> None:
        self._add(key, error, True)

    async def more(self) -> bool:
        """Wait until something has arrived. False at the end."""
        if not self.arrived and self.remaining:
            if self.promise.done():
                self.promise = self.dispatcher.runtime.promise(self)
            await self.promise
        return bool(self.arrived)

    def _add(self, key: Key, outcome: Any, failed: bool) -> None:
        self.arrived.append((key, outcome, failed))
        self.remaining -= 1
        if not self.remaining:
            self._stop_waiting()
        self.promise.resolve(key, None)


class Refresh(Request):
    """A `refresh`. It follows the fetches that had begun, as their answers may be too old."""

    __slots__ = ("_first_error", "following")

    def __init__(self, dispatcher: Dispatcher, keys: list[Key]) -> None:
        super().__init__(dispatcher, keys)
        self._first_error: Exception | None = None
        self.following: dict[Batch, list[Key]] = {}

    def start(self) -> None:
        current = self.dispatcher.flights.current
        begun = {key: current[key] for key in self.keys if key in current and current[key].begun}
        self.dispatcher.fetch([key for key in self.keys if key not in begun], self)
        for key, batch in begun.items():
            self._follow(batch, key)

    def _follow(self, batch: Batch, key: Key) -> None:
        if batch.followers is None:
            batch.followers = {}
        batch.followers[self] = None
        self.following.setdefault(batch, []).append(key)

    def followed_keys(self) -> list[Key]:
        return [key for keys in self.following.values() for key in keys]

    def _unfollow(self, keys: list[Key]) -> None:
        if self.dispatcher.flights.watchers is not None:
            self.dispatcher.flights.watchers.unfollowed(keys)

    def go_on(self, ended: Batch, heirs: dict[Key, Batch]) -> None:
        """Fetch the items that waited for a batch, unless their old fetch goes on in an heir."""
        keys = self.following.pop(ended)
        if self.dispatcher.tier is not None:  # a fetch that has begun may be reading the store
            current = self.dispatcher.flights.current
            heirs = {k: current[k] for k in keys if k in current and current[k].begun} | heirs
        due = [key for key in keys if key not in heirs]
        for key in keys:
            if key in heirs:
                self._follow(heirs[key], key)
        try:
            # A fetch that has begun by now did so after the refresh, so it is good to join.
            self.dispatcher.fetch(due, self, bounded=False)
        except Exception as error:
            self._unfollow(due)
            for key in due:
                self.reject(key, error)
        else:
            if self.dispatcher.flights.watchers is not None:
                self.dispatcher.flights.watchers.refreshing(due)
        if self.caller is not None:
            nest(self, self.caller)

    def blockers(self) -> list[tuple[Key, Batch]]:
        followed = [(key, batch) for batch, keys in self.following.items() for key in keys]
        return super().blockers() + followed

    def withdraw(self, keys: list[Key]) -> None:
        super().withdraw(keys)
        leaving = set(keys)
        self._unfollow([key for key in self.followed_keys() if key in leaving])
        for batch, followed in list(self.following.items()):
            followed[:] = [key for key in followed if key not in leaving]
            if not followed and batch.followers:
                del self.following[batch], batch.followers[self]

    def resolve(self, key: Key, value: Any) -> None:
        self.remaining -= 1
        if not self.remaining:
            self._stop_waiting()
            if self._first_error is None:
                self.promise.resolve(key, None)
            else:
                self.promise.reject(key, self._first_error)

    def reject(self, key: Key, error: Exception) -> None:
        if self._first_error is None:
            self._first_error = error
        self.resolve(key, None)

    def miss(self, key: Key, error: Exception) -> None:
        self.resolve(key, None)

    def excuse(self, key: Key, error: Exception, stand_in: Any) -> None:
        self.reject(key, error)
