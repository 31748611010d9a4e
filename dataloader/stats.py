"""What a loader reports about itself."""

import enum
from dataclasses import dataclass


class State(enum.Enum):
    """Where one item stands in a loader."""

    NOT_LOADED = "not_loaded"
    LOADING = "loading"
    LOADED = "loaded"
    STALE = "stale"
    MISSING = "missing"
    FAILED = "failed"


@dataclass(frozen=True, slots=True, kw_only=True)
class Stats:
    """A snapshot. Each item asked for counts once, in `hits`, `coalesced` or `misses`."""

    hits: int
    """Items answered from memory."""
    coalesced: int
    """Items that joined a fetch."""
    misses: int
    """Items that started a fetch."""
    batches: int
    """Calls of a callback."""
    retries: int
    """Those calls that `Retry` made."""
    items_fetched: int
    """Items sent to a callback, repeats included."""
    errors: int
    """Items that failed. A missing item is no error."""
    store_hits: int
    """Those misses that the shared store answered."""
    store_errors: int
    """Operations on the store that failed or timed out."""
    size: int
    """Values and missing markers held now."""
    pending: int
    """Items queued or in flight now."""
    running: int
    """Calls running now."""
    multiplexing: bool
    """Whether items are sent in batches now."""


class Counters:
    """The running totals behind `Stats`."""

    __slots__ = (
        "batches",
        "coalesced",
        "errors",
        "hits",
        "items_fetched",
        "misses",
        "retries",
        "store_errors",
        "store_hits",
    )

    def __init__(self) -> None:
        self.hits = self.coalesced = self.misses = 0
        self.batches = self.retries = self.items_fetched = self.errors = 0
        self.store_hits = self.store_errors = 0

    def snapshot(self, *, size: int, pending: int, running: int, multiplexing: bool) -> Stats:
        totals = {name: getattr(self, name) for name in self.__slots__}
        return Stats(
            **totals, size=size, pending=pending, running=running, multiplexing=multiplexing
        )
