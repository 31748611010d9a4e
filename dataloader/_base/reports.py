"""What a loader reports about itself."""

import enum
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

BreakerState: TypeAlias = Literal["closed", "open", "half_open"]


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
    waited: float = 0
    """Seconds that batches have waited under a `Rate` or a `RetryAfter`, added up."""
    splits: int = 0
    """Calls whose items `split_on` sent again in halves."""
    breaker: BreakerState | None = None
    """The breaker's state now, if there is one."""
    bytes: int = 0
    """The size of the values held now, by `sizeof`."""


Outcome: TypeAlias = Literal["ok", "error", "timeout", "cancelled"]


@dataclass(frozen=True, slots=True, kw_only=True)
class BatchEvent:
    """The start or the end of one call. It holds no item, value or message."""

    name: str | None
    """The loader's name."""
    size: int
    """The items sent."""
    attempt: int
    """1, or more for a retry."""
    weight: float = field(default=0, compare=False)
    """The items' total weight. Without `weight=`, each weighs 1."""
    duration: float | None = None
    """Seconds. `None` at the start."""
    outcome: Outcome | None = None
    """`None` at the start. A callback that returns is "ok", whatever it emitted."""
    error_type: type[BaseException] | None = None
    """What ended the call, unless it returned."""


Observer: TypeAlias = Callable[[BatchEvent], object]
