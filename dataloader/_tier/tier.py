"""A store's place in a loader: a stage that batches pass, and the listener for their leases."""

from contextlib import AbstractAsyncContextManager
from typing import Final

from dataloader._base.keys import Key
from dataloader._dispatch.dispatcher import Dispatcher
from dataloader._dispatch.job import Job
from dataloader._tier.access import Access
from dataloader._tier.backlog import EVERYTHING
from dataloader._tier.claims import Claims
from dataloader._tier.lookup import Lookup
from dataloader._tier.refreshes import Refreshes
from dataloader._tier.visits import Visits
from dataloader._tier.write_back import WriteBack

# While another worker fetches an item, the store is asked again after a quarter of the wait so far.
SHORTEST_POLL: Final = 0.005
LONGEST_POLL: Final = 0.1


class Tier(Claims):
    def __init__(self, dispatcher: Dispatcher, trust_left: float) -> None:
        access = Access(dispatcher, trust_left)
        self._refreshes = Refreshes(access)
        super().__init__(access, WriteBack(access, self._refreshes))
        self._visits = Visits(dispatcher, self._look_up)
        # Since when each job's items have waited for another worker's fetch.
        self._put_off_since: dict[Job, float] = {}
        dispatcher.admission.add_gate(access.hub.brake)

    def take(self, job: Job) -> None:
        self._access.hub.resume_if_due()
        self._visits.add(job)

    def withdraw(self, job: Job) -> None:
        self._visits.remove(job)

    async def _look_up(self, job: Job) -> None:
        """Leave in the job only what the callback must fetch."""
        busy = await Lookup(self._access, self._write_back, self._refreshes, self, job).run()
        since = self._put_off_since.pop(job, None)
        if busy:
            self._put_off(job, busy, since)

    def _put_off(self, job: Job, keys: list[Key], since: float | None) -> None:
        """Move the items that another worker is fetching to a job that asks again later."""
        dispatcher = self._access.dispatcher
        now = dispatcher.runtime.now()
        since = now if since is None else since
        left = since + dispatcher.settings.lease_timeout - now
        if left > 0:
            [later] = dispatcher.divide(job, [keys], job.reason)
            self._put_off_since[later] = since
            later.follow(self._job_ended)
            dispatcher.rest(later, min(max(SHORTEST_POLL, (now - since) / 4), LONGEST_POLL, left))

    def _job_ended(self, job: Job, heirs: object) -> None:
        self._put_off_since.pop(job, None)

    async def invalidate(self, keys: list[Key] | None) -> None:
        access = self._access
        if change := EVERYTHING if keys is None else access.identities.change_of(keys):
            access.hub.resume_if_due()
            access.warn_if_refused(keys or ())
            access.begin(change)
            await access.deliver(change)

    def around_refresh(self, keys: list[Key]) -> AbstractAsyncContextManager[None]:
        return self._refreshes.around(keys, self._write_back.flush)

    async def wait_closed(self, patiently: bool) -> None:
        try:
            if patiently:
                await self._visits.wait_for_all()
                await self._write_back.flush()
                await self._access.backlog.wait_while_healthy()
        finally:
            self._access.hub.detach(self._access, self._access.topic)
