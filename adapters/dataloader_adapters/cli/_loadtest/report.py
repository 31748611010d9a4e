"""Writing the report: to the terminal, and to the files that were asked for."""

import json
import sys
import textwrap
from argparse import Namespace
from contextlib import nullcontext
from importlib import import_module
from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from .._common.output import STANDARD_OUTPUT, open_output
from .._common.terminal import render, width_that_loses_nothing
from .findings import Findings
from .tables import describe_test, detail_rows, error_lines, figure_columns, option_columns

_WIDTH = 100
_NARROWEST_HEADING = 6


def write_reports(findings: Findings, arguments: Namespace) -> None:
    # Each of the three is written even if another cannot be.
    try:
        try:
            if arguments.json is not None:
                with open_output(arguments.json, always_utf8=True) as stream:
                    print(json.dumps(findings.as_json(), indent=2), file=stream)
        finally:
            if arguments.html is not None:
                html = import_module(".page", __package__).page(findings)
                with open_output(arguments.html, always_utf8=True) as stream:
                    stream.write(html)
    finally:
        is_taken = {STANDARD_OUTPUT, "/dev/stdout"} & {arguments.json, arguments.html}
        with nullcontext(sys.stderr) if is_taken else open_output(STANDARD_OUTPUT) as stream:
            stream.writelines(f"{line}\n" for line in terminal_lines(findings, stream))


def terminal_lines(findings: Findings, stream: TextIO) -> list[str]:
    width = min(Console(file=stream).width, _WIDTH) if stream.isatty() else _WIDTH

    def prose(texts: list[str], style: str = "") -> list[str]:
        return [line for text in texts if text for line in render(Text(text, style), stream, width)]

    table = _ranking(findings) if len(findings.settings) > 1 else _details(findings)
    errors = prose(error_lines(findings))
    return [
        *prose([findings.verdict.headline], "bold"),
        *prose([findings.verdict.reason]),
        *prose([f"Warning: {text}" for text in findings.warnings], "yellow"),
        "",
        *prose([describe_test(findings)]),
        *render(table, stream, max(width, width_that_loses_nothing(table))),
        *(["", *errors] if errors else []),
    ]


def _details(findings: Findings) -> Table:
    [setting] = findings.settings
    columns = Column(no_wrap=True), Column(setting.label, justify="right", overflow="fold")
    table = Table(*columns, box=None, pad_edge=False, show_header=bool(setting.label))
    for row in detail_rows(setting):
        table.add_row(*row)
    return table


def _ranking(findings: Findings) -> Table:
    options, figures = option_columns(findings), figure_columns(findings)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("rank", justify="right", no_wrap=True)
    for heading, _ in options:
        stacked = heading.replace("_", "_\n") if len(options) > 1 else heading
        table.add_column(stacked, justify="right", overflow="fold")
    for heading, cells in figures:
        room = max(_NARROWEST_HEADING, *map(len, cells))
        stacked = textwrap.fill(heading, room, break_long_words=False)
        table.add_column(stacked, justify="right", no_wrap=True)
    for row, (rank, setting) in enumerate(findings.ranked):
        cells = [column.cells[row] for column in (*options, *figures)]
        table.add_row(str(rank), *cells, style="green" if setting in findings.verdict.best else "")
    return table
