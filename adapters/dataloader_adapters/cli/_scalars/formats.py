"""Loaded series as a table, CSV or JSON."""

import csv
import json
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TextIO

from rich import box
from rich.table import Table

from ...tensorboard import Point, Series
from .._common.terminal import draw
from .._common.text import printable
from .sparkline import ASCII_LEVELS, BLOCKS, sparkline

SAMPLED_NOTE = "* may have been sampled"

_FORMULA_STARTS = ("=", "+", "-", "@")
_MIN_NAME_WIDTH = 4
_COLUMN_GAP = 2


class Curve(NamedTuple):
    series: Series
    points: list[Point]
    maybe_sampled: bool


def write_table(curves: Sequence[Curve], stream: TextIO) -> None:
    table = build_table(curves, stream.encoding)
    draw(table, stream, min_width=width_that_loses_nothing(table))
    if any(curve.maybe_sampled for curve in curves):
        stream.write(f"{SAMPLED_NOTE}\n")


def build_table(curves: Sequence[Curve], encoding: str) -> Table:
    levels = BLOCKS if encoding.lower().startswith("utf") else ASCII_LEVELS
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("run", overflow="fold")
    table.add_column("tag", overflow="fold")
    for heading in ("points", "step", "last value"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("trend", style="cyan", no_wrap=True)
    for (run, tag), points, maybe_sampled in curves:
        table.add_row(
            printable(run),
            printable(tag),
            f"{len(points):,}{'*' if maybe_sampled else ''}",
            str(points[-1].step) if points else "",
            f"{points[-1].value:.6g}" if points else "",
            sparkline([point.value for point in points], levels=levels),
        )
    return table


def write_csv(curves: Sequence[Curve], stream: TextIO) -> None:
    writer = csv.writer(stream)
    writer.writerow(["run", "tag", "step", "wall_time", "value"])
    for series, points, _ in curves:
        names = [_defuse_formula(name) for name in series]
        if stream.isatty():
            names = [printable(name) for name in names]
        writer.writerows(
            (*names, step, _number(wall_time), _number(value)) for wall_time, step, value in points
        )


def write_json(curves: Sequence[Curve], stream: TextIO) -> None:
    """One array, written a series at a time and a series to a line."""
    stream.write("[")
    for position, ((run, tag), points, maybe_sampled) in enumerate(curves):
        rows = [
            {"step": step, "wall_time": _number(wall_time), "value": _number(value)}
            for wall_time, step, value in points
        ]
        record = {"run": run, "tag": tag, "maybe_sampled": maybe_sampled, "points": rows}
        stream.write((",\n" if position else "\n") + json.dumps(record, allow_nan=False))
    stream.write("\n]\n")


WRITERS: dict[str, Callable[[Sequence[Curve], TextIO], None]] = {
    "table": write_table,
    "csv": write_csv,
    "json": write_json,
}


def width_that_loses_nothing(table: Table) -> int:
    """Names can fold onto more lines; figures need their whole width."""
    widths = [
        max(len(str(cell)) for cell in (column.header, *column.cells))
        if column.no_wrap
        else _MIN_NAME_WIDTH
        for column in table.columns
    ]
    return sum(widths) + _COLUMN_GAP * len(widths)


def _defuse_formula(name: str) -> str:
    is_risky = name.lstrip().startswith(_FORMULA_STARTS) or name.startswith(("\t", "\r", "\n"))
    return f"'{name}" if is_risky else name


def _number(value: float) -> float | str:
    """JSON has no NaN or infinity. Their names, as strings, read back in most languages."""
    return value if math.isfinite(value) else json.dumps(value)
