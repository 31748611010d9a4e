"""`dataloader demo [URL]`: what batching and caching save, counted and timed."""

import asyncio
import shlex
from argparse import Namespace
from collections import Counter
from collections.abc import Awaitable, Callable
from time import perf_counter
from typing import NamedTuple

from rich import box
from rich.table import Table

from ..._demo_source import DemoSource
from ..._text import counted, duration, printable
from ...tensorboard import Series
from ...tensorboard._reader import Reader
from ...tensorboard._transport import Sending
from .._common.connection import connect, describe_requests
from .._common.output import STANDARD_OUTPUT, open_output
from .._common.terminal import draw, progress_bar
from .._common.version import describe_version

# A demo should not pull everything from a large server, twice, one request at a time.
_MAX_TAGS = 4
_MAX_RUNS = 60
_MIN_TABLE_WIDTH = 72
_NEXT = """
Try next:
  See which batch size suits a source:
    dataloader loadtest --duration 1 --items-per-request 20 --sweep max_batch_size=1,16,64
  Export the curves of your own TensorBoard:
    dataloader scalars {url} -o scalars.csv
  Write a loader of your own, with the tutorial in the project's source:
    docs/tutorial.md
"""


class _Selection(NamedTuple):
    first: list[Series]
    wider: list[Series]


class _Step(NamedTuple):
    name: str
    series: int
    requests: str
    sent: int
    seconds: float


def run(arguments: Namespace) -> None:
    asyncio.run(_demonstrate(arguments))


async def _demonstrate(arguments: Namespace) -> None:
    if arguments.url is not None:
        await _compare(arguments.url, arguments, "the TensorBoard at {}")
        return
    async with DemoSource(runs=_MAX_RUNS) as source:
        adds = f"which imitates TensorBoard and adds {duration(source.latency)} to each request"
        await _compare(source.url, arguments, "a built-in loopback source at {}, " + adds)


async def _compare(url: str, arguments: Namespace, source_template: str) -> None:
    sending = Sending(arguments.timeout, direct=arguments.url is None)
    async with (
        connect(url, arguments.header, sending, multiplex=None) as batching,
        connect(url, arguments.header, sending, multiplex=False) as single,
    ):
        with progress_bar() as progress:
            task = progress.add_task("Measuring", total=2)
            selection = _select(await batching.find())
            with_batches = await _walk_through(batching, selection)
            progress.advance(task)
            without = await _walk_through(single, selection)
        could_batch = batching.scalars.stats().multiplexing

    runs, tags = (len(set(names)) for names in zip(*selection.wider, strict=True))
    with open_output(STANDARD_OUTPUT) as stream:
        draw(f"Engine: {describe_version()}.", stream)
        draw(printable(f"Source: {source_template.format(batching.address)}."), stream)
        size = f"{counted(tags, 'tag')} of {counted(runs, 'run')}"
        draw(f"Loading {size}. An item is a series: one metric (tag) of one training run.", stream)
        stream.write("\n")
        draw(_table(with_batches, without), stream, min_width=_MIN_TABLE_WIDTH)
        stream.write("\n")
        draw(_conclusion(with_batches[0], without[0], could_batch), stream)
        board = "localhost:6006" if arguments.url is None else printable(str(batching.address))
        stream.write(_NEXT.format(url=shlex.quote(board)))


def _select(found: list[Series]) -> _Selection:
    """The commonest tags; the first selection leaves out a sixth of the runs, to widen into."""
    tags = dict(Counter(series.tag for series in found).most_common(_MAX_TAGS))
    runs = sorted({series.run for series in found if series.tag in tags})[:_MAX_RUNS]
    wider = [series for series in found if series.tag in tags and series.run <= runs[-1]]
    if len(runs) == 1:
        return _Selection(wider[:-1] or wider, wider)
    first_runs = runs[: len(runs) * 5 // 6]
    return _Selection([series for series in wider if series.run in first_runs], wider)


async def _walk_through(reader: Reader, selection: _Selection) -> list[_Step]:
    scalars = reader.scalars
    first, wider = selection

    async def measure(
        name: str, action: Callable[[list[Series]], Awaitable[object]], series: list[Series]
    ) -> _Step:
        reader.requests.clear()
        started = perf_counter()
        await action(series)
        seconds = perf_counter() - started
        sent = reader.requests
        return _Step(name, len(series), describe_requests(sent), sent.total(), seconds)

    return [
        await measure("cold load", scalars.load_many, first),
        await measure("warm load", scalars.load_many, first),
        await measure("wider selection", scalars.load_many, wider),
        await measure("refresh", scalars.refresh, wider),
    ]


def _table(with_batches: list[_Step], without: list[_Step]) -> Table:
    table = Table("step", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column("series", justify="right")
    for heading, style in (("in batches", "green"), ("one by one", "")):
        table.add_column(heading, justify="right", style=style)
        table.add_column("time", justify="right", style=style)
    for batched, single in zip(with_batches, without, strict=True):
        table.add_row(
            batched.name,
            str(batched.series),
            batched.requests,
            duration(batched.seconds),
            single.requests,
            duration(single.seconds),
        )
    return table


def _conclusion(batched: _Step, single: _Step, could_batch: bool) -> str:
    if could_batch and batched.sent == single.sent:
        cold = "The cold load had too few runs to batch: a batch holds one tag of several runs."
    elif could_batch:
        cold = (
            f"The cold load took {batched.requests} in place of {single.requests},"
            f" at {single.seconds / batched.seconds:.1f}x the speed."
        )
    else:
        cold = (
            "Both columns used single GETs: the server refuses POSTs,"
            " or the URL or DATALOADER_MULTIPLEX turns multiplexing off."
        )
    return (
        f"{cold}\nThe warm load came from the cache, and the wider one fetched only what was new."
        "\nThe refresh fetched everything again, while readers kept the old values."
    )
