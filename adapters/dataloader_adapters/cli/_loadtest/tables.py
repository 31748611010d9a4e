"""The outcomes of `dataloader loadtest`, as rows of text for the terminal and the page, or JSON."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..._text import duration, printable
from ...loadtest import Capacity, Report


@dataclass(frozen=True)
class Outcome:
    """One value of a sweep. After a search, `report` is its fastest good trial, if it had one."""

    options: dict[str, str]
    report: Report
    breaches: list[str]
    capacity: Capacity | None = None

    @property
    def label(self) -> str:
        return printable(" ".join(f"{name}={value}" for name, value in self.options.items()))


def table_rows(outcomes: list[Outcome]) -> list[list[str]]:
    """Each row is a name, then a cell for each outcome. Users' text is already printable."""
    rows = []

    def add(name: str, value: Callable[[Report], Any], show: Callable[[Any], str]) -> None:
        values = [value(outcome.report) for outcome in outcomes]
        if any(each is not None for each in values):
            rows.append([name, *("-" if each is None else show(each) for each in values)])

    whole, share = "{:,}".format, "{:.1%}".format
    if capacities := [outcome.capacity for outcome in outcomes if outcome.capacity]:
        rows.append(["highest rate held", *(_rate(c.rate) if c.held else "-" for c in capacities)])
        failed = (_rate(c.failed.rate) if c.failed else "-" for c in capacities)
        rows.append(["lowest rate failed", *failed])
    add("rate", lambda r: r.rate, _rate)
    add("duration", lambda r: r.duration, duration)
    add("requests", lambda r: r.requests, whole)
    add("  invalidations", lambda r: r.invalidations or None, whole)
    add("throughput", lambda r: r.throughput, _rate)
    add("errors", lambda r: r, lambda r: f"{r.errors:,} ({r.error_rate:.2%})" if r.errors else "0")
    for kind in dict.fromkeys(kind for each in outcomes for kind in each.report.errors_by_type):
        counts = (whole(each.report.errors_by_type.get(kind, 0)) for each in outcomes)
        rows.append([f"  {printable(kind)}", *counts])
    add("latency p50", lambda r: r.latency.p50, duration)
    add("latency p90", lambda r: r.latency.p90, duration)
    add("latency p99", lambda r: r.latency.p99, duration)
    add("latency p99.9", lambda r: r.latency.p999, duration)
    add("latency max", lambda r: r.latency.max, duration)
    add("items", lambda r: r.items, whole)
    add("hit ratio", lambda r: r.hit_ratio, share)
    add("calls", lambda r: r.calls, whole)
    add("calls saved", lambda r: r.calls_saved, whole)
    add("batch size mean", lambda r: r.batch_sizes or None, _mean_size)
    add("batch size max", lambda r: max(r.batch_sizes) if r.batch_sizes else None, whole)
    add("peak memory", lambda r: r.peak_memory / 2**20, "{:,.0f} MiB".format)
    add("driver lag p99", lambda r: r.driver.lag_p99, duration)
    return rows


def _rate(rate: float) -> str:
    return f"{rate:,.0f}/s" if rate >= 100 else f"{rate:.3g}/s"


def _mean_size(sizes: dict[int, int]) -> str:
    return f"{sum(size * calls for size, calls in sizes.items()) / sum(sizes.values()):,.1f}"


def notes(outcomes: list[Outcome]) -> list[str]:
    """What a reader must know before trusting the figures."""
    found = []
    for outcome in outcomes:
        prefix = f"{outcome.label}: " if outcome.label else ""
        trials = outcome.capacity.trials if outcome.capacity else [outcome.report]
        if trials[-1].interrupted:
            found.append(f"{prefix}interrupted; these are the figures so far")
        limit = (outcome.capacity and outcome.capacity.failed) or outcome.report
        if limit.driver.fell_behind:
            found.append(
                f"{prefix}the driver could not keep up at {_rate(limit.rate)}: it sent up to"
                f" {duration(limit.driver.lag_p99)} late (p99), which counts as latency. The event"
                f" loop computed for {limit.driver.cpu:.0%} of the run,"
                f" {limit.driver.own_cpu:.0%} in the driver itself"
            )
    return found


def breaches(outcomes: list[Outcome]) -> list[str]:
    return [
        f"{outcome.label}: {breach}" if outcome.label else breach
        for outcome in outcomes
        for breach in outcome.breaches
    ]


def as_json(target: str, outcomes: list[Outcome]) -> dict[str, Any]:
    """The top level has the same fields with or without a sweep: those of the slowest run."""
    runs = [_run_as_json(outcome) for outcome in outcomes]
    slowest = max(runs, key=lambda run: run["latency"]["p99"])
    return {"target": target, **slowest, **({"runs": runs} if outcomes[0].options else {})}


def _run_as_json(outcome: Outcome) -> dict[str, Any]:
    run = {"options": outcome.options, "breaches": outcome.breaches, **outcome.report.to_dict()}
    if outcome.capacity is not None:
        brief = ("rate", "requests", "errors", "latency", "driver", "interrupted")
        trials = map(Report.to_dict, outcome.capacity.trials)
        run["max_rate"] = outcome.capacity.rate
        run["trials"] = [{name: trial[name] for name in brief} for trial in trials]
    return run
