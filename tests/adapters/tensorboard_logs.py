"""What the tests' TensorBoard holds, and its own answers, fetched without the adapter."""

import json
import math
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from benchmarks.tensorboard_server import write_run
from dataloader_adapters.tensorboard import Series

GRID = [Series(f"grid/{run:02}", f"metric/{tag}") for run in range(50) for tag in range(4)]
WIDE = [Series(f"grid/{run:02}", "wide") for run in range(70)]
AWKWARD_NAMES = [
    ".",
    "a+b c&d=e",
    "100%25 %",
    'comma, "quote"',
    "line\nbreak",
    "carriage\rreturn",
    "#hash?query;semi",
    "=1+1",
    "-0.01",
    "[bold]x[/bold] :smile:",
    "\x1b[31mred\x9b",
    "läuft 実験",
]
AWKWARD = [Series(name, "awkward &tag=+%") for name in AWKWARD_NAMES]
EXTREME = Series("special", "extreme")
EXTREME_POINTS = [(-5, 0.1), (3, math.nan), (3, math.inf), (1, -math.inf), (2**53 + 1, 1e-30)]
LONG = Series("special", "long")


def write_logs(logdir):
    logs = {series: [(0, number), (1, number / 3)] for number, series in enumerate(GRID + WIDE)}
    logs |= {series: [(0, number)] for number, series in enumerate(AWKWARD)}
    logs |= {EXTREME: EXTREME_POINTS, LONG: [(step, step) for step in range(1200)]}
    for run in {series.run for series in logs}:
        write_run(logdir / run, {s.tag: points for s, points in logs.items() if s.run == run})


def servers_own_answer(url, series):
    query = urlencode({"run": series.run, "tag": series.tag})
    with build_opener(ProxyHandler({})).open(f"{url}data/plugin/scalars/scalars?{query}") as reply:
        return exactly(json.load(reply))


def exactly(points):
    """A form that compares every digit, and in which NaN equals NaN."""
    return [(float(time).hex(), int(step), float(value).hex()) for time, step, value in points]
