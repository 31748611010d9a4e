"""What a run measured, and the limits that it is held to."""

from dataclasses import asdict, dataclass, field
from typing import Any

from ._checks import check_number

# The harness's own entries among the errors. No class has a name with a space or in brackets.
UNANSWERED = "(unanswered)"
DROPPED = "(dropped)"
UNSENT = "(unsent)"
EXPLANATIONS = {
    UNANSWERED: "the request was still waiting when the run ended",
    DROPPED: "too many requests were waiting already",
    UNSENT: "the load test never got to send the request",
}


@dataclass(frozen=True)
class Latency:
    """Seconds from a request's scheduled time to its end, whether that was a value or not."""

    p50: float
    p90: float
    p99: float
    p999: float
    max: float


@dataclass(frozen=True)
class Driver:
    """Whether the load went out on time. The driver shares its event loop with the loader."""

    fell_behind: bool
    lag_p99: float
    """Seconds by which requests were sent late. It is a part of their latency."""
    cpu: float
    """The share of the run for which the loop's thread was computing."""
    own_cpu: float
    """The share of the run that went on drawing and recording requests."""


@dataclass(frozen=True)
class Interval:
    """The requests that were scheduled from `start` until the next interval."""

    start: float
    requests: int
    errors: int
    p50: float
    p99: float
    max: float


@dataclass(frozen=True)
class Savings:
    """Why items needed no call of their own."""

    cache: int
    """They were answered from memory, or joined a fetch that was under way."""
    store: int
    """The shared store answered them."""
    batching: int
    """They shared a call: all the items of a batch but one."""


@dataclass(frozen=True)
class Report:
    """One run. The fields that may be `None` need a loader with `stats` and `observe`."""

    rate: float
    duration: float
    interrupted: bool
    requests: int
    invalidations: int
    items: int
    errors: int
    errors_by_type: dict[str, int]
    error_rate: float
    throughput: float
    latency: Latency
    driver: Driver
    hit_ratio: float | None
    calls: int | None
    calls_saved: int | None
    batch_sizes: dict[int, int] | None
    peak_memory: int
    percentiles: list[tuple[float, float]]
    timeline: list[Interval]
    error_samples: dict[str, str] = field(default_factory=dict)
    """The first message of each type in `errors_by_type`."""
    calls_saved_by: Savings | None = None

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain data, fit for `json.dump`."""
        return asdict(self)


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    """The most that a run may show: a p99 in seconds, and a share of failed requests."""

    max_p99: float | None = None
    max_error_rate: float | None = None

    def __post_init__(self) -> None:
        if self.max_p99 is not None:
            check_number("max_p99", self.max_p99, zero=True)
        if self.max_error_rate is not None:
            check_number("max_error_rate", self.max_error_rate, zero=True, most=1)

    def breaches(self, report: Report) -> list[str]:
        """A sentence for each threshold that was passed; none if the run held."""
        found = []
        if self.max_p99 is not None:
            lost = sum(report.errors_by_type.get(name, 0) for name in (UNANSWERED, DROPPED, UNSENT))
            if report.latency.p99 > self.max_p99:
                found.append(f"p99 is {report.latency.p99:.4g} s, over {self.max_p99:g} s")
            elif lost * 100 > report.requests:
                found.append(f"p99 is unknown: {lost:,} of {report.requests:,} got no answer")
        if self.max_error_rate is not None and report.error_rate > self.max_error_rate:
            found.append(f"the error rate is {report.error_rate:.4g}, over {self.max_error_rate:g}")
        return found
