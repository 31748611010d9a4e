"""`dataloader scalars URL`: show or export a TensorBoard's scalar series."""

import asyncio
import sys
from argparse import Namespace
from contextlib import AbstractAsyncContextManager, aclosing
from functools import partial
from pathlib import PurePath
from time import perf_counter

from dataloader import NotFound

from ...tensorboard import Point, Series
from .._common.connection import Connection, connect
from .._common.errors import CommandError, UsageError
from .._common.output import STANDARD_OUTPUT, check_output, open_output
from .._common.terminal import progress_bar
from .._common.text import counted, duration, printable, some
from .choice import select
from .displays import can_redraw, redraw, write_snapshots
from .formats import WRITERS, Curve
from .watch import watch


def run(arguments: Namespace) -> None:
    format_name = arguments.format or _format_for(arguments.output)
    check_output(arguments.output)
    if arguments.watch is not None:
        asyncio.run(_keep_current(arguments, format_name))
        return
    # Everything is loaded before anything is written, so a failure leaves no partial data.
    curves, summary = asyncio.run(_fetch(arguments))
    with open_output(arguments.output, always_utf8=format_name != "table") as stream:
        WRITERS[format_name](curves, stream)
    for line in summary:
        print(printable(line), file=sys.stderr)


def _format_for(output: str) -> str:
    extension = PurePath(output).suffix.lower().removeprefix(".")
    return extension if extension in WRITERS else "table"


def _connect(arguments: Namespace) -> AbstractAsyncContextManager[Connection]:
    multiplex = False if arguments.no_multiplex else None
    return connect(arguments.url, arguments.header, arguments.timeout, multiplex=multiplex)


async def _keep_current(arguments: Namespace, format_name: str) -> None:
    to_file = arguments.output != STANDARD_OUTPUT
    if format_name == "csv" and not to_file:
        raise UsageError("--watch writes CSV only to a file, which it keeps current: add -o FILE")
    async with _connect(arguments) as connection:
        if format_name == "table" and not to_file and can_redraw():
            display = partial(redraw, str(connection.address))
        else:
            display = partial(write_snapshots, arguments.output, format_name)
        await watch(connection, arguments, display)


async def _fetch(arguments: Namespace) -> tuple[list[Curve], list[str]]:
    async with _connect(arguments) as connection:
        with progress_bar() as progress:
            task = progress.add_task("Loading series", total=None)
            wanted = select(await connection.all_series(), arguments.run, arguments.tag)
            limit = await connection.routes.sample_limit()
            progress.update(task, total=len(wanted))

            connection.requests.clear()
            started = perf_counter()
            loaded: dict[Series, list[Point]] = {}
            arrivals = connection.board.scalars.stream(wanted, return_exceptions=True)
            async with aclosing(arrivals):
                async for series, outcome in arrivals:
                    if not isinstance(outcome, BaseException):
                        loaded[series] = outcome
                    elif not isinstance(outcome, NotFound):
                        raise outcome
                    progress.advance(task)
            elapsed = perf_counter() - started

        if not loaded:
            raise CommandError(f"{connection.address} lists these series but has no data for them")
        curves = [Curve(s, loaded[s], len(loaded[s]) == limit) for s in wanted if s in loaded]
        return curves, [
            _describe_load(curves, connection, elapsed),
            *_warn_of_sampling(curves, limit),
            *_warn_of_missing([series for series in wanted if series not in loaded]),
        ]


def _describe_load(curves: list[Curve], connection: Connection, elapsed: float) -> str:
    points = counted(sum(len(curve.points) for curve in curves), "point")
    cost = f"{connection.describe_requests()}, {duration(elapsed)}"
    was_refused = connection.requests["POST"] and connection.requests["GET"]
    remark = " (the server refused the POST)" if was_refused else ""
    return f"{len(curves):,} series, {points} in {cost}{remark}"


def _warn_of_sampling(curves: list[Curve], limit: int) -> list[str]:
    sampled = [curve.series for curve in curves if curve.maybe_sampled]
    if not sampled:
        return []
    return [
        f"{len(sampled):,} series may have been sampled to the server's limit of"
        f" {counted(limit, 'point')}: {_some_series(sampled)}. To keep more, start TensorBoard"
        f" with --samples_per_plugin scalars={max(1_000_000, 10 * limit)}"
    ]


def _warn_of_missing(missing: list[Series]) -> list[str]:
    if not missing:
        return []
    return [f"{len(missing):,} series listed but gone when asked for: {_some_series(missing)}"]


def _some_series(series: list[Series]) -> str:
    return some([f"{tag} of {run}" for run, tag in series])
