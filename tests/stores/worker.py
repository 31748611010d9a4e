"""A process with one loader, which does what a test sends down its pipe. See `processes.py`."""

import asyncio
import sys
import threading
import time
from multiprocessing.connection import Connection
from pathlib import Path

from dataloader import DataLoader, StoreError, codec, stores
from dataloader.stores.registry import open_store


def deafened(url):
    """The real store, but no notice ever arrives: the worst that a slow one can be."""

    async def notices():
        yield b""
        await asyncio.Event().wait()

    store = type("Deaf", (type(open_store(url)),), {})(url)  # a subclass listens by `notices`
    store.notices = notices
    return store


class Commands:
    def __init__(self, pipe):
        self._pipe = pipe
        self._fetched = []
        self._held, self._released = asyncio.Event(), asyncio.Event()
        self._released.set()
        self._failure = self._own_store = None

    async def open(self, url, source, deaf, options):
        self._source = Path(source)
        self._own_store = deafened(url) if deaf else None
        self._loader = DataLoader(self._request_data, store=self._own_store or url, **options)

    async def close(self):
        """Its writes have then reached the store."""
        await self._loader.aclose()

    async def end(self):
        await self.close()
        if self._own_store is not None:
            await self._own_store.aclose()

    async def _request_data(self, items, emit):
        self._fetched += items
        revision = self._source.read_text()
        self._held.set()
        await self._released.wait()
        if self._failure:
            raise self._failure
        await asyncio.sleep(0.005)  # a source takes time, in which other workers miss too
        emit.many((item, f"{revision} {item}") for item in items)

    async def hold(self):
        """Fetches now stop after they have read the source."""
        self._held.clear()
        self._released.clear()

    async def wait_until_held(self):
        await self._held.wait()

    async def release(self, failure=None):
        self._failure = failure
        self._released.set()

    async def load(self, items):
        return await self._loader.load_many(items, return_exceptions=True)

    async def timed_load(self, items):
        began = time.monotonic()
        return await self.load(items), time.monotonic() - began

    async def invalidate(self, items):
        """Whether the store was told."""
        loader = self._loader
        try:
            await (loader.invalidate_all() if items is None else loader.invalidate(items))
        except StoreError:
            return False
        return True

    async def refresh(self, items):
        await self._loader.refresh(items)

    async def can_encode(self, value):
        try:
            return bool(codec.encode(value))
        except TypeError:
            return False

    async def peek(self, item):
        return self._loader.peek(item)

    async def stats(self):
        return self._loader.stats()

    async def fetched(self):
        return self._fetched

    async def move_one_page(self, source, destination):
        """Begin a move, and stop dead once a page has been copied."""

        def progress(count):
            self._pipe.send(("copying", count))
            threading.Event().wait()

        await stores.move(source, destination, progress=progress)


async def serve(pipe):
    commands = Commands(pipe)

    async def answer(ticket, name, arguments):
        pipe.send((ticket, await getattr(commands, name)(*arguments)))

    inbox, loop = asyncio.Queue(), asyncio.get_running_loop()

    def receive():
        try:
            inbox.put_nowait(pipe.recv())
        except EOFError:  # the test has died
            sys.exit(1)

    loop.add_reader(pipe, receive)
    async with asyncio.TaskGroup() as tasks:
        while (command := await inbox.get()) is not None:
            tasks.create_task(answer(*command))
        await commands.end()


if __name__ == "__main__":
    with Connection(int(sys.argv[1])) as connection:
        asyncio.run(serve(connection))
