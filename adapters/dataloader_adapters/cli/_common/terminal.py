"""Drawing with rich. Its markup is off everywhere, because names come from other people."""

import io
import sys
from typing import TextIO

from rich.console import Console, RenderableType
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

_UNLIMITED_WIDTH = 100_000
_MIN_NAME_WIDTH = 4
_COLUMN_GAP = 2


def draw(renderable: RenderableType, stream: TextIO, *, min_width: int = 1) -> None:
    """Fit a terminal's width. Elsewhere nothing is wrapped, so that `grep` finds whole names.

    A terminal narrower than `min_width` wraps the lines itself, where rich would drop text.
    """
    width = Console(file=stream).width if stream.isatty() else _UNLIMITED_WIDTH
    # Written here and not by rich, which would exit the process on a closed pipe.
    stream.writelines(f"{line}\n" for line in render(renderable, stream, max(width, min_width)))


def render(renderable: RenderableType, stream: TextIO, width: int) -> list[str]:
    """The lines to write, in colour if `stream` takes it."""
    console = Console(file=stream, width=width, markup=False, emoji=False, highlight=False)
    with console.capture() as capture:
        console.print(renderable)
    return [line.rstrip() for line in io.StringIO(capture.get())]


def width_that_loses_nothing(table: Table) -> int:
    """Names can fold onto more lines; figures need their whole width."""
    widths = [
        max(len(line) for cell in (column.header, *column.cells) for line in str(cell).split("\n"))
        if column.no_wrap
        else _MIN_NAME_WIDTH
        for column in table.columns
    ]
    return sum(widths) + _COLUMN_GAP * len(widths)


def progress_bar() -> Progress:
    """A bar on standard error that leaves no trace, and is not drawn unless that is a terminal."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True, quiet=not sys.stderr.isatty()),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )
