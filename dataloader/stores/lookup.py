"""One batch's visit to the store, between taking its slot and calling the callback."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Final

from dataloader import changes, endings
from dataloader.batch import Batch
from dataloader.errors import StoreError
from dataloader.keys import Key
from dataloader.requests import Refresh
from dataloader.stores.formats import unpack_record
from dataloader.stores.protocol import Lease
from dataloader.stores.write_back import Claim
from dataloader.waiter import Crowd, Waiter

if TYPE_CHECKING:
    from dataloader.stores.tier import Tier

# While another worker fetches an item, the store is asked again after a quarter of the wait so far.
SHORTEST_POLL: Final = 0.005
LONGEST_POLL: Final = 0.1


class Lookup:
    def __init__(self, tier: Tier, batch: Batch) -> None:
        self._tier, self._batch = tier, batch
        self._dispatcher = tier.dispatcher
        self._busy: list[Key] = []
        # These need a new lease whatever is stored: those being refreshed, and unreadable records.
        self._forced: dict[bytes, Key] = {}
        self._refreshing: dict[bytes, Key] = {}

    async def run(self) -> None:
        tier, batch = self._tier, self._batch
        batch.claims = {}
        batch.disturbed = True
        wanted = tier.stored_keys(batch.waiters)
        for stored, key in wanted.items():
            if _refreshes(batch.waiters[key]):
                self._refreshing[stored] = self._forced[stored] = key
        if self._forced or tier.backlog or tier.write_back.replacing:
            outdated = (self._forced, tier.backlog, tier.write_back.replacing)
            wanted = {k: key for k, key in wanted.items() if not any(k in o for o in outdated)}
        if (wanted or self._forced) and not tier.hub.ended and tier.link.claim_try():
            try:
                await self._visit(wanted)
            except StoreError:
                self._busy.clear()
        # With no lease a refresh cannot replace the stored value, so that has to go.
        tier.invalidate_later([stored for stored in self._forced if stored in self._refreshing])
        # While a refresh that was voided had no lease to void, a load may have read the old record.
        current = self._dispatcher.flights.current
        voided = [
            key
            for key in self._refreshing.values()
            if key in batch.waiters and current.get(key) is not batch
        ]
        if voided:
            changes.forget(self._dispatcher.cache, self._dispatcher, voided)
        tier.hub.note_fetch()
        self._put_off([key for key in self._busy if key in batch.waiters])

    async def _visit(self, wanted: dict[bytes, Key]) -> None:
        if self._tier.hub.starting:
            await self._tier.attempt(self._tier.hub.wait_until_started())
        if wanted:
            await self._read(wanted, force=False)
        if self._forced:
            # A new lease would void that of our last refresh, whose answer is still on its way.
            if not self._tier.write_back.replacing.keys().isdisjoint(self._forced):
                await self._tier.write_back.flush()
            await self._read(self._forced, force=True)
            self._forced = {}

    async def _read(self, keys: dict[bytes, Key], *, force: bool) -> None:
        tier, batch = self._tier, self._batch
        seconds = self._dispatcher.options.lease_timeout
        reading = tier.link.store.read(tier.name, tier.version, list(keys), seconds, force=force)
        answers = await tier.attempt(reading)
        now, current = time.time(), self._dispatcher.flights.current
        for (stored, key), answer in zip(keys.items(), answers, strict=True):
            if answer is None:
                self._busy.append(key)
            elif isinstance(answer, Lease):
                claim = Claim(tier.write_back, stored, answer, stored in self._refreshing)
                if current.get(key) is batch and batch.claims is not None:
                    batch.claims[key] = claim
                elif key in batch.waiters:
                    claim.void()
                else:  # its callers left meanwhile
                    claim.give_up()
            elif key in batch.waiters and not self._serve(key, answer, now):
                self._forced[stored] = key

    def _serve(self, key: Key, record: bytes, now: float) -> bool:
        """Settle the item with the record. False if that has expired or cannot be read."""
        dispatcher = self._dispatcher
        try:
            payload, expires_at = unpack_record(record)
            value = None if payload is None else self._tier.codec.decode(payload)
        except Exception as error:
            problem = f"fetches again what it cannot read from its store: {type(error).__name__}"
            self._tier.log_once("record", problem)
            return False
        usual = dispatcher.options.missing_ttl if payload is None else dispatcher.options.ttl
        ttl = expires_at - now
        if not ttl > 0 or (payload is None and usual == 0):
            return False
        if usual is not None and usual < ttl:
            ttl = usual
        dispatcher.counters.store_hits += 1
        if payload is None:
            endings.settle_missing(self._batch, [key], ttl)
        else:
            dispatcher.flights.resolve(self._batch, key, value, ttl)
        return True

    def _put_off(self, keys: list[Key]) -> None:
        """Move the items that another worker is fetching to a later batch, which holds no slot."""
        if not keys:
            return
        batch, dispatcher = self._batch, self._dispatcher
        now = dispatcher.runtime.now()
        since = now if batch.put_off_since is None else batch.put_off_since
        left = since + dispatcher.options.lease_timeout - now
        if left <= 0:
            return
        later = batch.heir()
        later.put_off_since = since
        for key in keys:
            dispatcher.flights.move(key, batch, later)
        delay = min(max(SHORTEST_POLL, (now - since) / 4), LONGEST_POLL, left)
        later.timer = dispatcher.runtime.call_later(delay, dispatcher.submit, later)


def _refreshes(waiter: Waiter) -> bool:
    if type(waiter) is Crowd:
        return any(type(member) is Refresh for member in waiter.members)
    return type(waiter) is Refresh
