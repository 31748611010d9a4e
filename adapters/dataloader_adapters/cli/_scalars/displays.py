"""The two ways of showing `--watch`: a table redrawn in place, or a snapshot at each change."""

import asyncio
import math
import sys
from typing import TextIO

from rich.console import Console
from rich.text import Text

from ..._text import printable
from ...tensorboard._reader import Curve
from .._common.output import STANDARD_OUTPUT, open_output
from .._common.terminal import render, width_that_loses_nothing
from .formats import SAMPLED_NOTE, Format, build_table
from .picture import Picture

_FRAME_SECONDS = 0.1
_HOME, _ERASE_REST_OF_LINE, _ERASE_BELOW = "\x1b[H", "\x1b[K", "\x1b[J"


def can_redraw() -> bool:
    return sys.stdout is not None and sys.stdout.isatty() and not Console().is_dumb_terminal


async def write_snapshots(output: str, form: Format, picture: Picture) -> None:
    written, said = 0, None
    while True:
        await picture.changed.wait()
        picture.changed.clear()
        if picture.in_round:
            continue
        if picture.revision != written:
            with open_output(output, always_utf8=form.has_points) as stream:
                if written and output == STANDARD_OUTPUT and not form.has_points:
                    stream.write("\n")
                form.write(picture.curves(), stream)
            written = picture.revision
        notice = picture.notice() or f"watching {len(picture.current):,} series"
        if notice != said:
            print(printable(notice), file=sys.stderr)
            said = notice


async def redraw(title: str, picture: Picture) -> None:
    """No mode of the terminal is switched, so however the process ends there is none to restore."""
    console, drawn_size = Console(), None
    await picture.changed.wait()
    while True:
        size = console.size
        # A first round that fails should leave its one line of error, and no empty table.
        has_news = picture.changed.is_set() and (picture.revision or picture.updated_at)
        if has_news or drawn_size not in (None, size):
            picture.changed.clear()
            with open_output(STANDARD_OUTPUT) as stream:
                lines = _frame(title, picture, stream, size.width - 1, size.height - 1)
                # What the screen held before is scrolled away, not overwritten.
                start = _HOME if drawn_size else "\n" * (size.height - 1) + _HOME
                body = "".join(f"{line}{_ERASE_REST_OF_LINE}\n" for line in lines)
                stream.write(start + body + _ERASE_BELOW)
            drawn_size = size
        await asyncio.sleep(_FRAME_SECONDS)


def _frame(title: str, picture: Picture, stream: TextIO, width: int, height: int) -> list[str]:
    width, curves = max(width, 1), picture.curves()
    age = f"updated {picture.updated_at}" if picture.updated_at else "loading"
    head = render(Text(f"{printable(title)}: {len(curves):,} series, {age}"), stream, width)
    if notice := picture.notice():
        head += render(Text(printable(notice), style="bold yellow"), stream, width)
    shown = min(len(curves), height)
    while True:
        lines = head + _table_lines(curves[:shown], picture, stream, width)
        if hidden := len(curves) - shown:
            lines += render(f"{hidden:,} more: choose with --run or --tag", stream, width)
        needed = sum(math.ceil(Text.from_ansi(line).cell_len / width) or 1 for line in lines)
        if needed <= height or not shown:
            return lines[:height]
        shown = shown * height // needed


def _table_lines(curves: list[Curve], picture: Picture, stream: TextIO, width: int) -> list[str]:
    if not curves:
        return []
    table = build_table(curves, stream.encoding)
    for row, curve in zip(table.rows, curves, strict=True):
        if picture.trouble or curve.series not in picture.current:
            row.style = "dim"
    lines = render(table, stream, max(width, width_that_loses_nothing(table)))
    return [*lines, SAMPLED_NOTE] if any(curve.maybe_sampled for curve in curves) else lines
