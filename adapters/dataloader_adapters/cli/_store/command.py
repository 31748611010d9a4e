"""`dataloader store`: list, copy, move and remove the caches in a shared store."""

import argparse
import asyncio
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from rich.table import Column, Table

from dataloader import StoreError, stores
from dataloader.stores import CacheInfo

from ..._text import printable, some
from .._common.errors import CommandError, UsageError
from .._common.output import STANDARD_OUTPUT, open_output
from .._common.terminal import draw, progress_bar

# Wide enough for any name: the terminal wraps a long one, where rich would cut it.
_TABLE_WIDTH = 100_000


def run(arguments: argparse.Namespace) -> None:
    action = {"ls": _list, "cp": _transfer, "mv": _transfer, "rm": _remove}[arguments.action]
    try:
        action(arguments, asyncio.run(stores.list_caches(arguments.url, timeout=arguments.timeout)))
    except ValueError as error:
        raise UsageError(str(error)) from None
    except (StoreError, ImportError) as error:
        message = str(error).replace("give overwrite=True", "give --overwrite")
        raise CommandError(message) from None


def _list(arguments: argparse.Namespace, caches: list[CacheInfo]) -> None:
    if not caches:
        print("no caches", file=sys.stderr)
        return
    numbers = Column("entries", justify="right"), Column("bytes", justify="right")
    table = Table("name", *numbers, box=None, pad_edge=False)
    for cache in caches:
        table.add_row(printable(cache.name), f"{cache.entries:,}", f"{cache.bytes:,}")
    with open_output(STANDARD_OUTPUT) as stream:
        draw(table, stream, min_width=_TABLE_WIDTH)


def _transfer(arguments: argparse.Namespace, caches: list[CacheInfo]) -> None:
    if urlsplit(arguments.destination.strip()).scheme == "memory":
        raise UsageError("memory:// would end with this command, and the entries with it")
    transfer, doing, done = {
        "cp": (stores.copy, "copying", "copied"),
        "mv": (stores.move, "moving", "moved"),
    }[arguments.action]
    with _progress(doing, caches) as advance:
        work = transfer(
            arguments.url,
            arguments.destination,
            overwrite=arguments.overwrite,
            progress=advance,
            timeout=arguments.timeout,
        )
        count = asyncio.run(work)
    print(f"{done} {_describe(count, caches)}", file=sys.stderr)


def _remove(arguments: argparse.Namespace, caches: list[CacheInfo]) -> None:
    what = _describe(sum(cache.entries for cache in caches), caches)
    if not arguments.yes:
        if not caches:
            raise CommandError("there is nothing to remove")
        _confirm(f"remove {what}?")
    # Even with no entries: there may be leases to void, and loaders to tell.
    with _progress("removing", caches) as advance:
        asyncio.run(stores.remove(arguments.url, progress=advance, timeout=arguments.timeout))
    print(f"removed {what}", file=sys.stderr)


def _confirm(question: str) -> None:
    if sys.stdin is None or not sys.stdin.isatty():
        raise UsageError(f"give --yes, as there is no terminal on which to ask: {question}")
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise CommandError("nothing was removed")


@contextmanager
def _progress(doing: str, caches: list[CacheInfo]) -> Iterator[Callable[[int], None]]:
    with progress_bar() as bar:
        task = bar.add_task(doing, total=sum(cache.entries for cache in caches))
        yield lambda count: bar.advance(task, count)


def _describe(count: int, caches: list[CacheInfo]) -> str:
    entries = f"{count:,} {'entry' if count == 1 else 'entries'}"
    return f"{entries} of {printable(some([c.name for c in caches]))}" if caches else entries
