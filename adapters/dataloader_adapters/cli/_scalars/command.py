"""`dataloader scalars URL`: show or export a TensorBoard's scalar series."""

import asyncio
import sys
from argparse import Namespace
from collections import Counter
from contextlib import AbstractAsyncContextManager
from functools import partial
from time import perf_counter

from ..._text import counted, duration, printable
from ...tensorboard._reader import EXPORT_ATTEMPTS, Curve, Reader, describe_vanished, some_series
from ...tensorboard._transport import Sending
from .._common.connection import connect, describe_requests
from .._common.errors import UsageError
from .._common.output import STANDARD_OUTPUT, check_output, open_output
from .._common.terminal import progress_bar
from .displays import can_redraw, redraw, write_snapshots
from .formats import Format, choose_format
from .watch import watch


def run(arguments: Namespace) -> None:
    form = choose_format(arguments.format, arguments.output, raw_names=arguments.raw_names)
    check_output(arguments.output)
    if arguments.watch is not None:
        asyncio.run(_keep_current(arguments, form))
        return
    # Everything is loaded before anything is written, so a failure leaves no partial data.
    curves, summary = asyncio.run(_fetch(arguments))
    with open_output(arguments.output, always_utf8=form.has_points) as stream:
        form.write(curves, stream)
    if arguments.output != STANDARD_OUTPUT:
        summary[0] += f", written to {arguments.output}"
        if not (form.has_points or arguments.format):
            summary.append("that is the table of last values; for the points, name a .csv file")
    for line in summary:
        print(printable(line), file=sys.stderr)


def _connect(arguments: Namespace, attempts: int) -> AbstractAsyncContextManager[Reader]:
    multiplex = False if arguments.no_multiplex else None
    sending = Sending(arguments.timeout, attempts)
    return connect(arguments.url, arguments.header, sending, multiplex=multiplex)


async def _keep_current(arguments: Namespace, form: Format) -> None:
    to_file = arguments.output != STANDARD_OUTPUT
    if form.is_rows and not to_file:
        raise UsageError(
            f"--watch writes {arguments.format.upper()} only to a file, which it keeps current:"
            " add -o FILE"
        )
    async with _connect(arguments, attempts=1) as reader:  # the next round tries again
        if not form.has_points and not to_file and can_redraw():
            display = partial(redraw, str(reader.address))
        else:
            display = partial(write_snapshots, arguments.output, form)
        await watch(reader, arguments, display)


async def _fetch(arguments: Namespace) -> tuple[list[Curve], list[str]]:
    async with _connect(arguments, EXPORT_ATTEMPTS) as reader:
        with progress_bar() as progress:
            task = progress.add_task("Loading series", total=None)
            wanted = await reader.find(arguments.run, arguments.tag)
            limit = await reader.sample_limit()
            progress.update(task, total=len(wanted))

            reader.requests.clear()
            started = perf_counter()
            curves = await reader.read(wanted, limit, partial(progress.advance, task))
            elapsed = perf_counter() - started

    summary = [
        _describe_load(curves, reader.requests, elapsed),
        _warn_of_sampling(curves, limit),
        describe_vanished(wanted, curves),
    ]
    return curves, [line for line in summary if line]


def _describe_load(curves: list[Curve], requests: Counter[str], elapsed: float) -> str:
    points = counted(sum(len(curve.points) for curve in curves), "point")
    cost = f"{describe_requests(requests)}, {duration(elapsed)}"
    remark = " (the server refused the POST)" if requests["POST"] and requests["GET"] else ""
    return f"{len(curves):,} series, {points} in {cost}{remark}"


def _warn_of_sampling(curves: list[Curve], limit: int) -> str | None:
    sampled = [curve.series for curve in curves if curve.maybe_sampled]
    if not sampled:
        return None
    return (
        f"{len(sampled):,} series may have been sampled to the server's limit of"
        f" {counted(limit, 'point')}: {some_series(sampled)}. To keep more, start TensorBoard"
        f" with --samples_per_plugin scalars={max(1_000_000, 10 * limit)}"
    )
