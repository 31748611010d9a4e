"""Start two workers on one database and one store, and show what they share.

python -m examples.two_workers [--store URL]
"""

import argparse
import asyncio
import multiprocessing
import signal
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import aiohttp

from dataloader import StoreError, stores

from . import worker


def create_database(path: str) -> None:
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("CREATE TABLE prices (product TEXT PRIMARY KEY, cents INTEGER)")
        connection.execute("INSERT INTO prices VALUES ('tea', 300), ('jam', 450)")


@contextmanager
def start_worker(database: str, store: str) -> Iterator[str]:
    """Each has its own port here, so that you can choose which one to ask."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=worker.run, args=(database, store, theirs))
    with theirs:
        process.start()
    try:
        yield f"http://127.0.0.1:{ours.recv()}/prices/tea"
    finally:
        ours.close()
        process.join()


async def report(first: str, second: str) -> None:
    async with aiohttp.ClientSession(raise_for_status=True) as client, asyncio.timeout(30):

        async def get(url: str) -> dict[str, int]:
            async with client.get(url) as response:
                return dict(await response.json())

        async def ask_both() -> None:
            answers = await asyncio.gather(get(first), get(second))
            prices = " and ".join(str(answer["cents"]) for answer in answers)
            fetched = sum(answer["fetched"] for answer in answers)
            print(f"The workers say tea costs {prices}. Database reads so far: {fetched}")

        await ask_both()
        async with client.put(first, data="350"):
            print("The first commits a price of 350, then invalidates it.")
        while (await get(second))["cents"] != 350:  # the news takes a moment to arrive
            await asyncio.sleep(0.01)
        await ask_both()


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m examples.two_workers", description=__doc__.split("\n")[0]
    )
    parser.add_argument("--store", metavar="URL", help="default: a temporary SQLite file")
    parser.add_argument("--once", action="store_true", help="stop after the report")
    arguments = parser.parse_args()
    if (arguments.store or "").lower().startswith("memory:"):
        parser.error("memory:// is not shared between processes")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        database = str(folder / "shop.db")
        create_database(database)
        store = arguments.store or f"sqlite:///{folder / 'cache.db'}"
        if arguments.store:
            try:  # the database is new, so an earlier run's prices are wrong
                asyncio.run(stores.remove(f"{store}#{worker.CACHE_NAME}"))
            except (StoreError, ValueError, ImportError) as error:
                parser.error(str(error))
        first, second = (stack.enter_context(start_worker(database, store)) for _ in range(2))
        asyncio.run(report(first, second))
        if not arguments.once:
            print(f"Try these. Ctrl-C stops.\n  curl -X PUT -d 400 {first}")
            print(f"  curl {second}", flush=True)
            threading.Event().wait()


if __name__ == "__main__":
    main()
