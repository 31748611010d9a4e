"""The running totals behind `Stats`."""

from typing import Any

from dataloader._base.reports import Stats

_TOTALS = (
    "batches",
    "coalesced",
    "errors",
    "hits",
    "items_fetched",
    "misses",
    "retries",
    "splits",
    "store_errors",
    "store_hits",
    "waited",
)


class Counters:
    def __init__(self) -> None:
        self.hits = self.coalesced = self.misses = 0
        self.batches = self.retries = self.splits = self.items_fetched = self.errors = 0
        self.store_hits = self.store_errors = 0
        self.waited = 0.0

    def snapshot(self, **present: Any) -> Stats:
        return Stats(**{name: getattr(self, name) for name in _TOTALS}, **present)
