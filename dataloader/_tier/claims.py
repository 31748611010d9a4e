"""The leases on the items that are being fetched. Each is ended when the table says how it went."""

from typing import Any

from dataloader._base.keys import Key
from dataloader._base.reports import State
from dataloader._core.batch import Batch
from dataloader._core.listener import Listener
from dataloader._core.markers import ABSENT
from dataloader._tier.access import Access
from dataloader._tier.write_back import Claim, WriteBack


class Claims(Listener):
    runs_users_code = True  # the codec

    def __init__(self, access: Access, write_back: WriteBack) -> None:
        self._access, self._write_back = access, write_back
        self._claims: dict[tuple[Batch | None, Key], Claim] = {}
        self.lapses = 0
        self._is_lapsing = False

    def hold(self, batch: Batch, key: Key, claim: Claim) -> None:
        if not self._claims:
            self._access.hub.unfinished[self._give_up_all] = None
        self._claims[batch, key] = claim

    def _take(self, batch: Batch | None, key: Key) -> Claim | None:
        claim = self._claims.pop((batch, key), None)
        if claim is not None and not self._claims:
            self._access.hub.unfinished.pop(self._give_up_all, None)
        return claim

    async def _give_up_all(self) -> None:
        while self._claims:
            self._write_back.give_up(self._claims.popitem()[1])

    def landed(
        self, batch: Batch | None, key: Key, state: State, value: Any, ttl: float | None
    ) -> None:
        if batch is None or not batch.begun:  # primed, so no lookup has met it
            self._access.note_primed(key)
        elif self._claims and (claim := self._take(batch, key)):
            self._write_back.fulfil(claim, key, ABSENT if state is State.MISSING else value, ttl)
        if self._access.refusals:
            self._access.warn_if_refused([key])

    def failed(self, batch: Batch, key: Key, error: Exception) -> None:
        self.dropped(batch, key)

    def dropped(self, batch: Batch, key: Key) -> None:
        self._access.refusals.pop(key, None)
        if claim := self._take(batch, key):
            self._write_back.give_up(claim)

    def lapsing(self) -> None:
        self.lapses += 1
        self._is_lapsing = True

    def forgotten(self, keys: list[Key] | None) -> None:
        self._is_lapsing = False

    def voided(self, batch: Batch, key: Key) -> None:
        claim = self._claims.get((batch, key))
        # A lapse says nothing against the answer: had the item changed, its lease would be void.
        # But a load could now read the record that a refresh is to replace, and keep it.
        if claim and (claim.refreshes or not self._is_lapsing):
            self._take(batch, key)
            self._write_back.void(claim)

    def ended_void(
        self, batch: Batch, key: Key, state: State, value: Any, ttl: float | None
    ) -> None:
        if state is State.FAILED:
            self.dropped(batch, key)
        else:
            self.landed(batch, key, state, value, ttl)

    def moved(self, key: Key, source: Batch, target: Batch) -> None:
        if claim := self._claims.pop((source, key), None):
            self._claims[target, key] = claim

    def retracted(self, key: Key, error: Exception) -> None:
        self._access.deliver_later(self._access.identities.change_of([key]))
