"""One batch's visit to the store, before it asks for a slot at the source."""

import time
from collections.abc import Iterable
from math import inf
from typing import Any

from dataloader._base.keys import Key
from dataloader._dispatch.job import Job
from dataloader._dispatch.outcome import settle_missing
from dataloader._tier.access import Access
from dataloader._tier.claims import Claims
from dataloader._tier.hits import serve_all
from dataloader._tier.refreshes import Refreshes
from dataloader._tier.write_back import Claim, WriteBack
from dataloader.errors import StoreError
from dataloader.stores.protocol import Lease
from dataloader.stores.records import unpack_record


class Lookup:
    def __init__(
        self, access: Access, write_back: WriteBack, refreshes: Refreshes, claims: Claims, job: Job
    ) -> None:
        self._access, self._write_back, self._job = access, write_back, job
        self._refreshes, self._claims, self._lapses = refreshes, claims, claims.lapses
        self._dispatcher, self._table = access.dispatcher, access.dispatcher.table
        self._busy: list[Key] = []
        # These need a new lease whatever is stored: those being refreshed, and unreadable records.
        self._forced: dict[bytes, Key] = {}
        self._refreshing: dict[bytes, Key] = {}

    async def run(self) -> list[Key]:
        """Settle what the store has. Returns the items that another worker is fetching."""
        access, job, replacing = self._access, self._job, self._write_back.replacing
        wanted = access.identities.admit(job.waiters)
        if any(waiter.refreshes for waiter in set(job.waiters.values())):
            self._refreshing = {s: key for s, key in wanted.items() if job.waiters[key].refreshes}
            self._forced = dict(self._refreshing)
        if self._forced or access.backlog or replacing:
            outdated = (self._forced, access.backlog, replacing)
            wanted = {k: key for k, key in wanted.items() if not any(k in o for o in outdated)}
        if (wanted or self._forced) and not access.hub.ended and access.link.claim_try():
            try:
                await self._visit(wanted)
            except StoreError:
                self._busy.clear()
        if self._refreshing:
            self._mind_refreshes()
        access.topic.note_fetch()
        return [key for key in self._busy if key in job.waiters]

    async def _visit(self, wanted: dict[bytes, Key]) -> None:
        if self._access.topic.starting:
            await self._access.attempt(self._access.topic.wait_until_started())
        if wanted:
            await self._read(wanted, force=False)
        if self._forced:
            # A new lease would void that of our last refresh, whose answer is still on its way.
            if not self._write_back.replacing.keys().isdisjoint(self._forced):
                await self._write_back.flush()
            await self._read(self._forced, force=True)
            self._forced = {}

    def _mind_refreshes(self) -> None:
        # With no lease a refresh cannot replace the stored value, so that has to go.
        self._refreshes.invalidate(stored for stored in self._forced if stored in self._refreshing)
        # While a refresh that was voided had no lease to void, a load may have read the old record.
        voided = [
            key
            for key in self._refreshing.values()
            if key in self._job.waiters and self._table.batch_of(key) is not self._job
        ]
        if voided:
            self._table.forget(voided)

    async def _read(self, keys: dict[bytes, Key], *, force: bool) -> None:
        access, begun = self._access, self._refreshes.begun
        store, seconds = access.link.store, self._dispatcher.settings.lease_timeout
        reading = store.read(access.name, access.version, list(keys), seconds, force=force)
        answers: list[Any] = list(await access.attempt(reading))
        now, waiters = time.time(), self._job.waiters
        if len(answers) == len(keys) and self._serve_all(keys.values(), answers, now):
            return
        for (stored, key), answer in zip(keys.items(), answers, strict=True):
            if answer is None:
                self._busy.append(key)
            elif isinstance(answer, Lease):
                self._take(key, Claim(stored, answer, begun if stored in self._refreshing else 0))
            elif key in waiters and not self._serve(key, answer, now):
                self._forced[stored] = key

    def _take(self, key: Key, claim: Claim) -> None:
        job = self._job
        if not claim.lease.token:
            self._access.note_no_room(1)
            self._refreshes.invalidate([claim.stored_key] if claim.refreshes else [])
        elif key not in job.waiters:  # its callers left meanwhile
            self._write_back.give_up(claim)
        elif self._table.batch_of(key) is job or (
            self._claims.lapses > self._lapses and not claim.refreshes
        ):
            self._claims.hold(job, key, claim)
        else:
            self._write_back.void(claim)

    def _serve_all(self, keys: Iterable[Key], answers: list[Any], now: float) -> bool:
        """`_serve`'s usual case, in half the time."""
        ttl, codec = self._dispatcher.settings.ttl, self._access.codec
        count = serve_all(
            self._table, self._job, keys, answers, codec, now, inf if ttl is None else ttl
        )
        self._dispatcher.counters.store_hits += max(0, count)
        return count >= 0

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
