"""`refresh`. It follows the fetches that had begun, as their answers may be too old."""

from contextlib import nullcontext
from typing import Any

from dataloader._base.keys import Key
from dataloader._dispatch import queueing
from dataloader._dispatch.dispatcher import Dispatcher
from dataloader._dispatch.job import Job
from dataloader._dispatch.nesting import current_call
from dataloader._requests.request import Request


async def refresh(dispatcher: Dispatcher, keys: list[Key] | None, background: bool) -> None:
    table, stage = dispatcher.table, dispatcher.stage
    if keys is None:
        watched = [key for listener in table.listeners for key in listener.watched()]
        fetched = list(dict.fromkeys([*table.cache.values, *watched]))
    else:
        fetched = list(dict.fromkeys(keys))
    async with nullcontext() if stage is None or not fetched else stage.around_refresh(fetched):
        request = Refresh(dispatcher, fetched, background)
        request.start()
        for listener in table.listeners:
            listener.refreshing(keys)
            listener.followed(request.followed_keys())
        if fetched:
            await request.promise


class Refresh(Request):
    refreshes = True

    def __init__(self, dispatcher: Dispatcher, keys: list[Key], background: bool) -> None:
        super().__init__(dispatcher, keys, current_call.get())
        self.promise = self.new_promise()
        self._background = background
        self._first_error: Exception | None = None
        self._following: dict[Job, dict[Key, None]] = {}

    def start(self) -> None:
        begun = self._begun(self.keys)
        self._fetch([key for key in self.keys if key not in begun], bounded=True)
        for key, job in begun.items():
            self._follow(job, key)

    def followed_keys(self) -> list[Key]:
        return [key for keys in self._following.values() for key in keys]

    def _begun(self, keys: list[Key]) -> dict[Key, Job]:
        jobs = {key: self.dispatcher.table.batch_of(key) for key in keys}
        return {key: job for key, job in jobs.items() if job is not None and job.begun}

    def _fetch(self, keys: list[Key], *, bounded: bool) -> None:
        queueing.fetch(self.dispatcher, keys, self, bounded, self._background)

    def _follow(self, job: Job, key: Key) -> None:
        job.follow(self._go_on)
        self._following.setdefault(job, {})[key] = None
        if job.is_background and not self._background:
            self.dispatcher.promote(job)

    def _unfollow(self, keys: list[Key]) -> None:
        for listener in self.dispatcher.table.listeners:
            listener.unfollowed(keys)

    def _go_on(self, ended: Job, heirs: dict[Key, Job]) -> None:
        """Fetch the items that waited for a job, unless their old fetch goes on in an heir."""
        keys = list(self._following.pop(ended, ()))
        going_on = {key: heirs[key] for key in keys if key in heirs}
        if self.dispatcher.stage is not None:  # a fetch that has begun may be reading the store
            going_on = self._begun(keys) | going_on
        due = [key for key in keys if key not in going_on]
        for key, job in going_on.items():
            self._follow(job, key)
        try:
            # A fetch that has begun by now did so after the refresh, so it is good to join.
            self._fetch(due, bounded=False)
        except Exception as error:
            self._unfollow(due)
            for key in due:
                self.reject(key, error)
        else:
            for listener in self.dispatcher.table.listeners:
                listener.refreshing(due)
        if self.caller is not None:
            self.link_to([*going_on.items(), *self.dispatcher.table.awaited(due, self)])

    def blockers(self) -> list[tuple[Key, Job]]:
        followed = [(key, job) for job, keys in self._following.items() for key in keys]
        return super().blockers() + followed

    def waits_in(self, job: Job, key: Key) -> bool:
        is_following = self.caller is not None and key in self._following.get(job, ())
        return is_following or super().waits_in(job, key)

    def withdraw(self, keys: list[Key]) -> None:
        leaving, unfollowed = set(keys), []
        for job, followed in list(self._following.items()):
            for key in [key for key in followed if key in leaving]:
                del followed[key]
                unfollowed.append(key)
            if not followed:
                del self._following[job]
                job.unfollow(self._go_on)
        super().withdraw(keys)
        self._unfollow(unfollowed)

    def resolve(self, key: Key, value: Any) -> None:
        self.remaining -= 1
        if not self.remaining:
            self.release_caller()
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
