"""A load test's figures as cells of text, for the terminal and the page. They are printable."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from ..._text import counted, duration, printable, rate
from ...loadtest import Report
from .findings import Findings
from .outcomes import Setting, share
from .verdict import describe_error


class Column(NamedTuple):
    heading: str
    cells: list[str]


def describe_test(findings: Findings) -> str:
    title = f"Load test of {printable(findings.target)}"
    repeats = max(len(setting.runs) for setting in findings.settings)
    return f"{title}, median of {repeats} runs" if repeats > 1 else title


def option_columns(findings: Findings) -> list[Column]:
    return [
        Column(printable(name), [printable(each.options[name]) for _, each in findings.ranked])
        for name in findings.settings[0].options
    ]


def figure_columns(findings: Findings) -> list[Column]:
    """A cell for each setting, best first. A column with nothing to say is left out."""
    settings = [setting for _, setting in findings.ranked]
    reports = [setting.typical.report for setting in settings]
    is_search = settings[0].typical.capacity is not None
    columns = []

    def add(heading: str, cells: list[str], *, when: bool = True) -> None:
        if when and set(cells) != {"-"}:
            columns.append(Column(heading, cells))

    is_repeated = any(len(setting.runs) > 1 for setting in settings)
    if is_search:
        rates = [[run.max_rate for run in setting.runs] for setting in settings]
        add("highest rate, /s", [_figure(setting.typical.max_rate) for setting in settings])
        add("range, /s", [_range(each) for each in rates], when=is_repeated)
    add("p50, ms", [_figure(report.latency.p50 * 1000) for report in reports])
    add("p99, ms", [_figure(report.latency.p99 * 1000) for report in reports])
    tails = [[report.latency.p99 * 1000 for report in each.reports] for each in settings]
    add("p99 range, ms", [_range(each) for each in tails], when=is_repeated and not is_search)
    errors = [setting.error_rate for setting in settings]
    add("errors", [share(each) for each in errors], when=any(errors))
    add("calls", ["-" if report.calls is None else f"{report.calls:,}" for report in reports])
    for cause in ("cache", "store", "batching"):
        shares = [_share_saved(report, cause) for report in reports]
        add(f"saved by {cause}", shares, when=cause != "store" or set(shares) != {"0%"})
    return columns


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.1f}"


def _range(values: list[float]) -> str:
    return f"{_figure(min(values))}-{_figure(max(values))}"


def _share_saved(report: Report, cause: str) -> str:
    if report.calls_saved_by is None:
        return "-"
    return f"{getattr(report.calls_saved_by, cause) / max(report.items, 1):.0%}"


def detail_rows(setting: Setting) -> list[tuple[str, str]]:
    """The figures of the setting's median run. An indented name is a part of the one above."""
    report, capacity = setting.typical.report, setting.typical.capacity
    saved, sizes, whole = report.calls_saved_by, report.batch_sizes, "{:,}".format
    mean_size = sizes and sum(size * calls for size, calls in sizes.items()) / sum(sizes.values())
    errors = f"{report.errors:,} ({report.error_rate:.2%})" if report.errors else "0"
    rows: list[tuple[str, Any, Callable[[Any], str]]] = [
        ("highest rate held", capacity.rate if capacity and capacity.held else None, rate),
        ("lowest rate failed", capacity and capacity.failed and capacity.failed.rate, rate),
        ("rate", report.rate, rate),
        ("duration", report.duration, duration),
        ("requests", report.requests, whole),
        ("  invalidations", report.invalidations or None, whole),
        ("throughput", report.throughput, rate),
        ("errors", errors, str),
        ("latency p50", report.latency.p50, duration),
        ("latency p90", report.latency.p90, duration),
        ("latency p99", report.latency.p99, duration),
        ("latency p99.9", report.latency.p999, duration),
        ("latency max", report.latency.max, duration),
        ("items", report.items, whole),
        ("hit ratio", report.hit_ratio, "{:.1%}".format),
        ("calls", report.calls, whole),
        ("calls saved", report.calls_saved, whole),
        ("  by the cache", saved and saved.cache, whole),
        ("  by store hits", (saved and saved.store) or None, whole),
        ("  by batching", saved and saved.batching, whole),
        ("batch size mean", mean_size or None, "{:,.1f}".format),
        ("batch size max", max(sizes) if sizes else None, whole),
        ("peak memory", report.peak_memory / 2**20, "{:,.0f} MiB".format),
        ("sent late by, p99", report.driver.lag_p99, duration),
    ]
    return [(name, show(value)) for name, value, show in rows if value is not None]


def error_lines(findings: Findings) -> list[str]:
    """Each type of error in any run, with its count and one of its messages."""
    counts: Counter[str] = Counter()
    samples: dict[str, str] = {}
    for report in (report for setting in findings.settings for report in setting.reports):
        counts.update(report.errors_by_type)
        samples = report.error_samples | samples
    is_summed = sum(len(setting.runs) for setting in findings.settings) > 1
    scope = "In all runs, " if is_summed else ""
    return [
        f"{scope}{counted(count, 'request')} failed with {describe_error(kind, samples[kind])}"
        for kind, count in counts.most_common()
    ]
