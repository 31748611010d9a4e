"""The waiters that stand for one whole call of a loader's method, not for one item."""

from collections.abc import Iterator
from typing import Any

from dataloader._base.keys import Key, values_at
from dataloader._dispatch import nesting
from dataloader._dispatch.dispatcher import Dispatcher
from dataloader._dispatch.job import Job, Running
from dataloader._runtime.protocol import Promise, Task


class Request:
    """Waits for several distinct keys, on behalf of one caller."""

    refreshes = False

    def __init__(self, dispatcher: Dispatcher, keys: list[Key], caller: Running | None) -> None:
        self.dispatcher = dispatcher
        self.keys = keys
        self.remaining = len(keys)
        # The callback that made this request, until the request is over.
        self.caller = caller
        self._is_linked = False

    def resolve(self, key: Key, value: Any) -> None:
        raise NotImplementedError

    def reject(self, key: Key, error: Exception) -> None:
        raise NotImplementedError

    def miss(self, key: Key, error: Exception) -> None:
        self.reject(key, error)

    def excuse(self, key: Key, error: Exception, stand_in: Any) -> None:
        self.resolve(key, stand_in)

    def new_promise(self) -> Promise:
        runtime = self.dispatcher.runtime
        return runtime.promise(self, None) if self.caller is None else runtime.watched_promise(self)

    def blockers(self) -> list[tuple[Key, Job]]:
        """Each key still awaited, with the job that must go on for it to arrive."""
        return self.dispatcher.table.awaited(self.keys, self)

    def withdraw(self, keys: list[Key]) -> None:
        self.dispatcher.leave(keys, self)

    def abandon(self, promise: object) -> None:
        self.release_caller()
        if self.remaining:
            self.withdraw(self.keys)
            self.remaining = 0

    # A callback's request. Until the callback awaits it, it is like anyone else's.

    def awaited(self) -> None:
        self.link()
        if self.caller is not None and self.caller.can_lend():
            self.caller.start_waiting(self)

    def unawaited(self) -> None:
        if self.caller is not None:
            self.caller.stop_waiting(self)

    def release_caller(self) -> None:
        if self.caller is not None:
            self.unawaited()
            self.caller = None

    def link(self) -> None:
        if not self._is_linked and self.caller is not None:
            self._is_linked = True
            self.link_to(self.blockers())

    def link_to(self, blockers: list[tuple[Key, Job]]) -> None:
        """Say which jobs the callback waits for, and fail the items that would deadlock."""
        if not self._is_linked or self.caller is None or not self.caller.can_lend():
            return
        by_job: dict[Job, list[Key]] = {}
        for key, job in blockers:
            by_job.setdefault(job, []).append(key)
        cyclic = []
        for job, keys in by_job.items():
            if nesting.link(self.caller.job, job, self, keys):
                job.owner.hurry(job)
            else:
                cyclic += keys
        if cyclic:
            self.withdraw(cyclic)
        for key in cyclic:
            self.reject(key, nesting.cycle_error(key))

    def waits_in(self, job: Job, key: Key) -> bool:
        return self.caller is not None and job.has(key, self)

    def urgent_tasks(self) -> Iterator[Task | None]:
        for job in () if self.caller is None else nesting.reached_from(self.caller.job):
            yield None if job.call is None else job.call.task


class Single(Request):
    """A `load` made by a callback. Any other `load` is just a promise."""

    def __init__(self, dispatcher: Dispatcher, key: Key, caller: Running) -> None:
        Request.__init__(self, dispatcher, [key], caller)
        self.promise = self.new_promise()

    def resolve(self, key: Key, value: Any) -> None:
        self.release_caller()
        self.promise.resolve(key, value)

    def reject(self, key: Key, error: Exception) -> None:
        self.release_caller()
        self.promise.reject(key, error)


class Gather(Request):
    """A `load_many`. It holds its own values, as a small cache may evict them before the end."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        keys: list[Key],
        caller: Running | None,
        asked: list[Key],
        values: dict[Key, Any],
        return_exceptions: bool,
    ) -> None:
        Request.__init__(self, dispatcher, keys, caller)
        self.promise = self.new_promise()
        self._asked, self._values, self._return_exceptions = asked, values, return_exceptions

    def resolve(self, key: Key, value: Any) -> None:
        self._values[key] = value
        self.remaining -= 1
        if not self.remaining:
            self.finish()

    def reject(self, key: Key, error: Exception) -> None:
        if self._return_exceptions:
            self.resolve(key, error)
        else:
            # It stays among the waiters, so that the other items carry on.
            self.release_caller()
            self.promise.reject(key, error)

    def finish(self) -> None:
        self.release_caller()
        if len(self.keys) == len(self._asked):  # no hit and no repeat, so they are in order already
            self.promise.resolve(None, list(self._values.values()))
        else:
            self.promise.resolve(None, values_at(self._values, self._asked))
