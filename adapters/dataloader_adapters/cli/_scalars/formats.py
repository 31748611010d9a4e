"""Loaded series as a table, CSV, TSV, JSON or JSON Lines."""

import csv
import json
import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import PurePath
from typing import NamedTuple, TextIO

from rich import box
from rich.table import Table

from ..._text import printable
from ...tensorboard import Point
from ...tensorboard._reader import Curve
from .._common.errors import UsageError
from .._common.terminal import draw, width_that_loses_nothing
from .sparkline import ASCII_LEVELS, BLOCKS, sparkline

SAMPLED_NOTE = "* may have been sampled"

_FORMULA_STARTS = ("=", "+", "-", "@")
# Whoever names such a file expects the points in it, in a format that is not written here.
_OTHER_DATA_FORMATS = re.compile(
    r"parquet|parq|pq|feather|arrow|ipc|orc|avro|xls[xmb]?|ods|h5|hdf5?|nc|mat|np[yz]|pkl|pickle"
    r"|pt|rds|rdata|dta|db|sqlite3?|duckdb|sql|xml|ya?ml|toml|msgpack|gz|bz2|xz|zst|zip|tar"
)


class Format(NamedTuple):
    write: Callable[[Sequence[Curve], TextIO], None]
    has_points: bool = True
    is_rows: bool = True
    """Whether two outputs in a row would read as one, with its points repeated."""


def choose_format(name: str | None, output: str, *, raw_names: bool) -> Format:
    """The format called `name`, or else the one that the file's name asks for."""
    formats = {
        "table": Format(write_table, has_points=False, is_rows=False),
        "csv": Format(partial(write_csv, raw_names=raw_names)),
        "tsv": Format(partial(write_csv, raw_names=raw_names, delimiter="\t")),
        "json": Format(write_json, is_rows=False),
        "jsonl": Format(write_json_lines),
        "ndjson": Format(write_json_lines),
    }
    name = name or PurePath(output).suffix.lower().removeprefix(".")
    if _OTHER_DATA_FORMATS.fullmatch(name):
        raise UsageError(
            f"cannot write a .{name} file: name a .csv, .tsv, .json or .jsonl file, or save the"
            " result of dataloader_adapters.tensorboard.read_scalars with pandas"
        )
    return formats.get(name, formats["table"])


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


def write_csv(
    curves: Sequence[Curve], stream: TextIO, *, raw_names: bool = False, delimiter: str = ","
) -> None:
    writer = csv.writer(stream, delimiter=delimiter)
    writer.writerow(["run", "tag", "step", "wall_time", "value"])
    for series, points, _ in curves:
        names = [name if raw_names else _defuse_formula(name) for name in series]
        if stream.isatty():
            names = [printable(name) for name in names]
        writer.writerows(
            (*names, step, _number(wall_time), _number(value)) for wall_time, step, value in points
        )


def write_json(curves: Sequence[Curve], stream: TextIO) -> None:
    """One array, written a series at a time and a series to a line."""
    stream.write("[")
    for position, ((run, tag), points, maybe_sampled) in enumerate(curves):
        record = {
            "run": run,
            "tag": tag,
            "maybe_sampled": maybe_sampled,
            "points": [_as_json(point) for point in points],
        }
        stream.write((",\n" if position else "\n") + json.dumps(record, allow_nan=False))
    stream.write("\n]\n")


def write_json_lines(curves: Sequence[Curve], stream: TextIO) -> None:
    for (run, tag), points, maybe_sampled in curves:
        for point in points:
            row = {"run": run, "tag": tag, **_as_json(point), "maybe_sampled": maybe_sampled}
            stream.write(json.dumps(row) + "\n")


def _as_json(point: Point) -> dict[str, float | str]:
    wall_time, step, value = point
    return {"step": step, "wall_time": _number(wall_time), "value": _number(value)}


def _defuse_formula(name: str) -> str:
    is_risky = name.lstrip().startswith(_FORMULA_STARTS) or name.startswith(("\t", "\r", "\n"))
    return f"'{name}" if is_risky else name


def _number(value: float) -> float | str:
    """JSON has no NaN or infinity. Their names, as strings, read back in most languages."""
    return value if math.isfinite(value) else json.dumps(value)
