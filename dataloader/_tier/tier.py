"""A store's place in a loader: a stage that batches pass, and a listener that minds leases."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Final

from dataloader._base.keys import Key
from dataloader._base.reports import State
from dataloader._core.batch import Batch
from dataloader._core.cache import ABSENT
from dataloader._core.listener import Listener
from dataloader._dispatch.dispatcher import Dispatcher
from dataloader._dispatch.job import Job
from dataloader._tier.access import Access
from dataloader._tier.lookup import Lookup
from dataloader._tier.visits import Visits
from dataloader._tier.write_back import Claim, WriteBack

# While another worker fetches an item, the store is asked again after a quarter of the wait so far.
SHORTEST_POLL: Final = 0.005
LONGEST_POLL: Final = 0.1


class Tier(Listener):
    runs_users_code = True  # the codec

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._access = Access(dispatcher)
        self._write_back = WriteBack(self._access)
        self._visits = Visits(dispatcher, self._look_up)
        # The lease on each item that is being fetched.
        self._claims: dict[tuple[Batch | None, Key], Claim] = {}
        # Since when each job's items have waited for another worker's fetch.
        self._put_off_since: dict[Job, float] = {}

    # As a stage

    def take(self, job: Job) -> None:
        self._visits.add(job)

    def withdraw(self, job: Job) -> None:
        self._visits.remove(job)

    async def _look_up(self, job: Job) -> None:
        """Leave in the job only what the callback must fetch."""
        busy = await Lookup(self._access, self._write_back, job, self._hold_claim).run()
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

    def _hold_claim(self, job: Job, key: Key, claim: Claim) -> None:
        self._claims[job, key] = claim

    def _job_ended(self, job: Job, heirs: object) -> None:
        self._put_off_since.pop(job, None)

    async def invalidate(self, keys: list[Key] | None) -> None:
        await self._access.invalidate(keys)

    @asynccontextmanager
    async def around_refresh(self, keys: list[Key]) -> AsyncIterator[None]:
        try:
            yield
        except Exception:
            await self._flush()
            raise
        await self._flush()

    async def wait_closed(self, patiently: bool) -> None:
        try:
            if patiently:
                await self._visits.wait_for_all()
                await self._flush()
        finally:
            self._access.hub.detach(self._access)

    async def _flush(self) -> None:
        await self._write_back.flush()
        await self._access.backlog.wait_while_healthy()

    # As a listener

    def landed(
        self, batch: Batch | None, key: Key, state: State, value: Any, ttl: float | None
    ) -> None:
        if self._claims and (claim := self._claims.pop((batch, key), None)):
            claim.fulfil(key, ABSENT if state is State.MISSING else value, ttl)

    def failed(self, batch: Batch, key: Key, error: Exception) -> None:
        self.dropped(batch, key)

    def dropped(self, batch: Batch, key: Key) -> None:
        if claim := self._claims.pop((batch, key), None):
            claim.give_up()

    def voided(self, batch: Batch, key: Key) -> None:
        if claim := self._claims.pop((batch, key), None):
            claim.void()

    def moved(self, key: Key, source: Batch, target: Batch) -> None:
        if claim := self._claims.pop((source, key), None):
            self._claims[target, key] = claim

    def retracted(self, key: Key, error: Exception) -> None:
        self._access.invalidate_later(list(self._access.stored_keys([key])))
