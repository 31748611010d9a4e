"""The plots of the HTML report."""

from base64 import b64encode
from collections.abc import Callable
from io import BytesIO

from ...loadtest import Report

try:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
except ImportError as error:
    raise ImportError("--html needs an extra: pip install 'dataloader-engine[plots]'") from error

_MOST_BARS = 32

Runs = list[tuple[str, Report]]
"""Each setting's colour and its median run, best first."""
Plot = Callable[[Axes, Runs], None]


def plots_for(runs: Runs) -> list[tuple[str, Plot]]:
    plots: list[tuple[str, Plot]] = [
        ("Latency over time", _over_time),
        ("Latency by percentile", _by_percentile),
    ]
    if any(report.batch_sizes for _, report in runs):
        plots.append(("Batch sizes", _batch_sizes))
    return plots


def as_image(plot: Plot, runs: Runs, *, inches: float) -> str:
    """The plot as a `data:` URL."""
    figure = Figure(figsize=(inches, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e4e7eb")
    axes.set_axisbelow(True)
    plot(axes, runs)
    svg = BytesIO()
    figure.savefig(svg, format="svg")
    return f"data:image/svg+xml;base64,{b64encode(svg.getvalue()).decode()}"


def _milliseconds(seconds: float) -> float:
    return max(seconds * 1000, 0.001)  # the axis may be logarithmic


def _latency_axis(axes: Axes) -> None:
    axes.set_ylabel("latency, ms")
    if axes.dataLim.y1 <= 10 * axes.dataLim.y0:  # too narrow for two logarithmic labels
        return
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < low * 1000 else (1,)))
    axes.yaxis.set_major_formatter("{x:,g}")
    axes.yaxis.set_minor_formatter(NullFormatter())


def _over_time(axes: Axes, runs: Runs) -> None:
    for colour, report in reversed(runs):
        starts = [interval.start for interval in report.timeline]
        axes.plot(starts, [_milliseconds(each.p99) for each in report.timeline], ".-", c=colour)
        axes.plot(starts, [_milliseconds(each.p50) for each in report.timeline], ":", c=colour)
    axes.set_xlabel("scheduled time, s (solid: p99, dotted: p50)")
    _latency_axis(axes)


def _by_percentile(axes: Axes, runs: Runs) -> None:
    axes.set_xscale("log")
    for colour, report in reversed(runs):
        one_in = [100 / (100 - percentile) for percentile, _ in report.percentiles]
        axes.plot(one_in, [_milliseconds(seconds) for _, seconds in report.percentiles], c=colour)
    most = max(10, *(report.requests for _, report in runs))
    ticks = [one_in for one_in in (1, 2, 10, 100, 1000, 10_000, 100_000) if one_in <= most]
    axes.set_xticks(ticks, [f"{100 - 100 / one_in:g}%" for one_in in ticks])
    axes.set_xticks([], minor=True)
    axes.set_xlabel("percentile")
    _latency_axis(axes)


def _batch_sizes(axes: Axes, runs: Runs) -> None:
    sizes = [report.batch_sizes or {} for _, report in runs]
    largest = max(max(each, default=1) for each in sizes)
    step = -(-largest // _MOST_BARS)
    axes.hist(
        [list(each) for each in sizes],
        bins=[edge + 0.5 for edge in range(0, largest + step, step)],
        weights=[[100 * calls / sum(each.values()) for calls in each.values()] for each in sizes],
        color=[colour for colour, _ in runs],
        rwidth=0.8,
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set_xlabel("items in a call")
    axes.set_ylabel("share of calls, %")
