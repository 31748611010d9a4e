"""The HTML report. Users' text goes only into the escaped HTML, never into a plot."""

from base64 import b64encode
from collections.abc import Callable
from html import escape
from io import BytesIO

from ...loadtest import Report
from .results import Outcome, breaches, notes, table_rows

try:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
except ImportError as error:
    raise ImportError("--html needs an extra: pip install 'dataloader-engine[plots]'") from error

_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444", "#7b3294"]
_MOST_BARS = 32
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2128; background: #fff;
  max-width: 56rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.4rem } h2 { font-size: 1.1rem; margin: 2rem 0 .25rem }
.table { overflow-x: auto } img { width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .15rem .9rem; text-align: right; border-bottom: 1px solid #e4e7eb;
  white-space: pre }
tbody th { text-align: left; font-weight: normal; padding-left: 0 }
.note, .breach { padding: .4rem .8rem; border-left: 4px solid #e69f00; background: #fff8e6 }
.breach { border-color: #c62828; background: #fdeeee }
.key span { margin-right: 1.2rem; display: inline-block }
i { display: inline-block; width: .8em; height: .8em; margin-right: .35em; border-radius: 2px }
"""

_Runs = list[tuple[str, Report]]


def page(title: str, outcomes: list[Outcome]) -> str:
    runs = [(_COLOURS[n % len(_COLOURS)], each.report) for n, each in enumerate(outcomes)]
    labels = [
        f'<i style="background:{colour}"></i>{escape(outcome.label)}' if outcome.label else ""
        for (colour, _), outcome in zip(runs, outcomes, strict=True)
    ]
    key = f'<div class="key">{_each("span", labels)}</div>' if any(labels) else ""
    head = f"<thead><tr><td></td>{_each('th', labels)}</tr></thead>" if any(labels) else ""
    rows = [
        f"<th>{escape(name)}</th>{_each('td', [escape(cell) for cell in cells])}"
        for name, *cells in table_rows(outcomes)
    ]
    plots = [("Latency over time", _over_time), ("Latency by percentile", _by_percentile)]
    if any(report.batch_sizes for _, report in runs):
        plots.append(("Batch sizes", _batch_sizes))
    return "\n".join(
        [
            '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{escape(title)}</title>\n<style>{_STYLE}</style>\n<h1>{escape(title)}</h1>",
            *(f'<p class="breach">{escape(text)}</p>' for text in breaches(outcomes)),
            *(f'<p class="note">{escape(text)}</p>' for text in notes(outcomes)),
            f'<div class="table"><table>{head}<tbody>{_each("tr", rows)}</tbody></table></div>',
            *(f"<h2>{name}</h2>{key}{_image(name, plot, runs)}" for name, plot in plots),
            "</html>\n",
        ]
    )


def _each(tag: str, contents: list[str]) -> str:
    return "".join(f"<{tag}>{content}</{tag}>" for content in contents)


def _image(name: str, plot: Callable[[Axes, _Runs], None], runs: _Runs) -> str:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e4e7eb")
    axes.set_axisbelow(True)
    plot(axes, runs)
    svg = BytesIO()
    figure.savefig(svg, format="svg")
    return (
        f'<img alt="{name}" src="data:image/svg+xml;base64,{b64encode(svg.getvalue()).decode()}">'
    )


def _milliseconds(seconds: float) -> float:
    return max(seconds * 1000, 0.001)  # the axis is logarithmic


def _latency_axis(axes: Axes) -> None:
    axes.set_ylabel("latency, ms")
    if not any(len(line.get_xydata()) for line in axes.lines):  # type: ignore[arg-type]
        return
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < low * 1000 else (1,)))
    axes.yaxis.set_major_formatter("{x:,g}")
    axes.yaxis.set_minor_formatter(NullFormatter())


def _over_time(axes: Axes, runs: _Runs) -> None:
    for colour, report in runs:
        starts = [interval.start for interval in report.timeline]
        axes.plot(starts, [_milliseconds(each.p99) for each in report.timeline], ".-", c=colour)
        axes.plot(starts, [_milliseconds(each.p50) for each in report.timeline], ":", c=colour)
    axes.set_xlabel("scheduled time, s (solid: p99, dotted: p50)")
    _latency_axis(axes)


def _by_percentile(axes: Axes, runs: _Runs) -> None:
    axes.set_xscale("log")
    for colour, report in runs:
        one_in = [100 / (100 - percentile) for percentile, _ in report.percentiles]
        axes.plot(one_in, [_milliseconds(seconds) for _, seconds in report.percentiles], c=colour)
    most = max(10, *(report.requests for _, report in runs))
    ticks = [one_in for one_in in (1, 2, 10, 100, 1000, 10_000, 100_000) if one_in <= most]
    axes.set_xticks(ticks, [f"{100 - 100 / one_in:g}%" for one_in in ticks])
    axes.set_xticks([], minor=True)
    axes.set_xlabel("percentile")
    _latency_axis(axes)


def _batch_sizes(axes: Axes, runs: _Runs) -> None:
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
