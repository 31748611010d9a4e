"""One batch: its unsettled items, and who waits for each."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

from dataloader.waiter import NOBODY, Crowd, Waiter

if TYPE_CHECKING:
    from dataloader.call import Call
    from dataloader.dispatcher import Dispatcher
    from dataloader.keys import Key
    from dataloader.requests import Refresh, Request
    from dataloader.runtime import Cancellable
    from dataloader.stores.write_back import Claim


class Batch:
    __slots__ = (
        "attempt",
        "begun",
        "call",
        "claims",
        "dispatcher",
        "disturbed",
        "followers",
        "group",
        "half_abandoned",
        "is_retry",
        "needed_by",
        "probe",
        "put_off_since",
        "single",
        "timer",
        "waiters",
    )

    def __init__(self, dispatcher: Dispatcher, group: Hashable) -> None:
        self.dispatcher = dispatcher
        self.group = group
        # In first-asked order. An item leaves this table as it settles.
        self.waiters: dict[Key, Waiter] = {}
        # Once a fetch has begun, its answer may predate any later change to the source.
        self.begun = False
        # A batch that is sent again by `Retry` stays the same object.
        self.attempt = 1
        self.is_retry = False
        # Goes by the one-item route.
        self.single = False
        # Goes whole although the loader has fallen back, to see whether batches work again.
        self.probe = False
        # With `cancel_abandoned`: some callers have left, so settling the rest ends the call.
        self.half_abandoned = False
        # Settling takes more than the usual steps: an item is void, watched, leased or keyed.
        self.disturbed = False
        self.call: Call | None = None
        self.timer: Cancellable | None = None
        # Refreshes that fetch some of its items again when this batch has ended.
        self.followers: dict[Refresh, None] | None = None
        # Requests that callbacks made for items of this batch.
        self.needed_by: set[Request] | None = None
        # With a store: the leases on its items, from the moment that it is looked up there.
        self.claims: dict[Key, Claim] | None = None
        # With a store: since when its items have waited for another worker's fetch.
        self.put_off_since: float | None = None

    def heir(self) -> Batch:
        """An empty batch that carries on this one's fetch, for the items that are moved to it."""
        heir = Batch(self.dispatcher, self.group)
        heir.begun, heir.attempt, heir.is_retry = self.begun, self.attempt, self.is_retry
        heir.needed_by = self.needed_by and set(self.needed_by)
        return heir

    def join(self, key: Key, waiter: Waiter) -> None:
        present = self.waiters[key]
        if present is NOBODY:
            self.waiters[key] = waiter
        elif type(present) is Crowd:
            present.members[waiter] = None
        elif present is not waiter:
            self.waiters[key] = Crowd(present, waiter)

    def has(self, key: Key, waiter: Waiter) -> bool:
        present = self.waiters.get(key)
        return present is waiter or (type(present) is Crowd and waiter in present.members)

    def leave(self, key: Key, waiter: Waiter) -> bool:
        """Remove one of the item's waiters. True if it was the last."""
        present = self.waiters[key]
        if type(present) is Crowd:
            del present.members[waiter]
            if present.members:
                return False
        self.waiters[key] = NOBODY
        return True

    def give_up_claim(self, key: Key) -> None:
        if self.claims and key in self.claims:
            self.claims.pop(key).give_up()

    def is_being_fetched(self) -> bool:
        return self.call is not None and self.call.is_running

    def need(self, request: Request) -> None:
        """Note that a callback waits for this batch, which may then use a lent slot."""
        if self.needed_by is None:
            self.needed_by = set()
        self.needed_by.add(request)
        self.dispatcher.slots.hurry(self)

    def is_needed(self) -> bool:
        """Whether a running callback waits for it."""
        return any(request.caller is not None for request in self.needed_by or ())

    def check_abandoned(self) -> None:
        if self.call is not None:
            self.call.check_abandoned_soon()

    def stop_timer(self) -> None:
        if self.timer is not None:
            self.timer.cancel()
            self.timer = None
