"""What each setting of a load test gave, over all its runs."""

from dataclasses import dataclass, field

from ..._text import printable
from ...loadtest import Capacity, Report


def share(part: float) -> str:
    return f"{part * 100:.3g}%"


@dataclass(frozen=True)
class Run:
    """After a search, `report` is its fastest good trial, if it had one."""

    report: Report
    breaches: list[str]
    capacity: Capacity | None = None

    @property
    def trials(self) -> list[Report]:
        return self.capacity.trials if self.capacity else [self.report]

    @property
    def interrupted(self) -> bool:
        return self.trials[-1].interrupted

    @property
    def max_rate(self) -> float:
        return self.capacity.rate if self.capacity else 0


@dataclass(eq=False)
class Setting:
    """One combination of a sweep's values. Without a sweep there is one, with no options."""

    options: dict[str, str]
    """As they are shown."""
    keywords: dict[str, object]
    """As the factory gets them."""
    runs: list[Run] = field(default_factory=list)

    def add(self, run: Run) -> None:
        # A run that was cut short cannot be compared with whole ones.
        if not (run.interrupted and self.runs):
            self.runs.append(run)

    @property
    def label(self) -> str:
        return printable(" ".join(f"{name}={value}" for name, value in self.options.items()))

    @property
    def typical(self) -> Run:
        """The median run, by the rate that it held and then by its p99."""
        ordered = sorted(self.runs, key=lambda run: (-run.max_rate, run.report.latency.p99))
        return ordered[len(ordered) // 2]

    @property
    def reports(self) -> list[Report]:
        return [run.report for run in self.runs]

    @property
    def error_rate(self) -> float:
        requests = sum(report.requests for report in self.reports)
        return sum(report.errors for report in self.reports) / max(requests, 1)

    @property
    def mostly_failed(self) -> bool:
        return self.error_rate > 0.5

    @property
    def largest_batch(self) -> int | None:
        trials = (trial for run in self.runs for trial in run.trials)
        return max((size for trial in trials for size in trial.batch_sizes or ()), default=None)

    @property
    def breaches(self) -> list[str]:
        """Those of the first run that had any."""
        broken = [run.breaches for run in self.runs if run.breaches]
        often = f" (in {len(broken)} of {len(self.runs)} runs)" if len(self.runs) > 1 else ""
        return [breach + often for first in broken[:1] for breach in first]
