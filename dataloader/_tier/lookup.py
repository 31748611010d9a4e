"""One batch's visit to the store, before it asks for a slot at the source."""

import time
from collections.abc import Callable

from dataloader._base.keys import Key
from dataloader._dispatch.job import Job
from dataloader._dispatch.outcome import settle_missing
from dataloader._tier.access import Access
from dataloader._tier.write_back import Claim, WriteBack
from dataloader.errors import StoreError
from dataloader.stores.formats import unpack_record
from dataloader.stores.protocol import Lease


class Lookup:
    def __init__(
        self,
        access: Access,
        write_back: WriteBack,
        job: Job,
        hold_claim: Callable[[Job, Key, Claim], None],
    ) -> None:
        self._access, self._write_back, self._job = access, write_back, job
        self._hold_claim = hold_claim
        self._dispatcher, self._table = access.dispatcher, access.dispatcher.table
        self._busy: list[Key] = []
        # These need a new lease whatever is stored: those being refreshed, and unreadable records.
        self._forced: dict[bytes, Key] = {}
        self._refreshing: dict[bytes, Key] = {}

    async def run(self) -> list[Key]:
        """Settle what the store has. Returns the items that another worker is fetching."""
        access, job, replacing = self._access, self._job, self._write_back.replacing
        wanted = access.stored_keys(job.waiters)
        for stored, key in wanted.items():
            if job.waiters[key].refreshes:
                self._refreshing[stored] = self._forced[stored] = key
        if self._forced or access.backlog or replacing:
            outdated = (self._forced, access.backlog, replacing)
            wanted = {k: key for k, key in wanted.items() if not any(k in o for o in outdated)}
        if (wanted or self._forced) and not access.hub.ended and access.link.claim_try():
            try:
                await self._visit(wanted)
            except StoreError:
                self._busy.clear()
        # With no lease a refresh cannot replace the stored value, so that has to go.
        access.invalidate_later([stored for stored in self._forced if stored in self._refreshing])
        # While a refresh that was voided had no lease to void, a load may have read the old record.
        voided = [
            key
            for key in self._refreshing.values()
            if key in job.waiters and self._table.batch_of(key) is not job
        ]
        if voided:
            self._table.forget(voided)
        access.hub.note_fetch()
        return [key for key in self._busy if key in job.waiters]

    async def _visit(self, wanted: dict[bytes, Key]) -> None:
        if self._access.hub.starting:
            await self._access.attempt(self._access.hub.wait_until_started())
        if wanted:
            await self._read(wanted, force=False)
        if self._forced:
            # A new lease would void that of our last refresh, whose answer is still on its way.
            if not self._write_back.replacing.keys().isdisjoint(self._forced):
                await self._write_back.flush()
            await self._read(self._forced, force=True)
            self._forced = {}

    async def _read(self, keys: dict[bytes, Key], *, force: bool) -> None:
        access, job = self._access, self._job
        store, seconds = access.link.store, self._dispatcher.settings.lease_timeout
        reading = store.read(access.name, access.version, list(keys), seconds, force=force)
        answers = await access.attempt(reading)
        now = time.time()
        for (stored, key), answer in zip(keys.items(), answers, strict=True):
            if answer is None:
                self._busy.append(key)
            elif isinstance(answer, Lease):
                claim = Claim(self._write_back, stored, answer, stored in self._refreshing)
                if self._table.batch_of(key) is job:
                    self._hold_claim(job, key, claim)
                elif key in job.waiters:
                    claim.void()
                else:  # its callers left meanwhile
                    claim.give_up()
            elif key in job.waiters and not self._serve(key, answer, now):
                self._forced[stored] = key

    def _serve(self, key: Key, record: bytes, now: float) -> bool:
        """Settle the item with the record. False if that has expired or cannot be read."""
        dispatcher = self._dispatcher
        try:
            payload, expires_at = unpack_record(record)
            value = None if payload is None else self._access.codec.decode(payload)
        except Exception as error:
            problem = f"fetches again what it cannot read from its store: {type(error).__name__}"
            self._access.log_once("record", problem)
            return False
        usual = dispatcher.settings.missing_ttl if payload is None else dispatcher.settings.ttl
        ttl = expires_at - now
        if not ttl > 0 or (payload is None and usual == 0):
            return False
        if usual is not None and usual < ttl:
            ttl = usual
        dispatcher.counters.store_hits += 1
        if payload is None:
            settle_missing(dispatcher, self._job, [key], ttl)
        else:
            self._table.settle(self._job, key, value, ttl)
        return True
