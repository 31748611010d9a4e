"""A store that records, holds and fails operations, and loaders that stand for workers."""

import contextlib
from math import inf
from types import SimpleNamespace
from uuid import uuid4

import anyio
import pytest

from dataloader import codec
from dataloader._tier import lookup, write_back
from dataloader.stores import Entry, memory
from dataloader.stores.memory import MemoryStore
from dataloader.stores.records import unpack_record
from tests.engine.kit import settle

NAME = "users"
RELEASED, MISSING = "released", "missing"
EVERYTHING = {"read", "force", "write", "invalidate", "notify", "clear", "listen"}


def _item(key):
    with contextlib.suppress(ValueError):
        return codec.decode_key(key)
    return key


def _items(keys):
    return [_item(key) for key in keys]


def _content(record):
    if record is None:
        return RELEASED
    payload, _ = unpack_record(record)
    with contextlib.suppress(ValueError):
        return MISSING if payload is None else codec.decode(payload)
    return payload


class Spy(MemoryStore):
    """Loaders that share one are in one process. An operation is held before it acts."""

    def __init__(self, url):
        super().__init__(url)
        self.url = url
        self.failing = set()
        self.subscriptions = self.listeners = self.closings = 0
        self._operations, self._gates = [], {}

    def hold(self, *operations):
        """Also "answer", which holds a read after it has acted, and "hear" for notices."""
        self._gates.update({operation: anyio.Event() for operation in operations})

    def stop_holding(self):
        """Those that are being held stay so."""
        self._gates.clear()

    async def release(self):
        while self._gates:
            self._gates.popitem()[1].set()
        await settle()

    async def operations(self):
        """Those since this was last asked."""
        await settle()
        operations, self._operations = self._operations, []
        return operations

    @property
    def reads(self):
        """Those since `operations` was last asked, without letting the loop run."""
        return [details for operation, *details in self._operations if operation == "read"]

    async def contents(self):
        await settle()
        entries = [entry async for page in self.scan(NAME) for entry in page]
        return {_item(entry.key): _content(entry.record) for entry in entries}

    async def plant(self, item, record):
        await super().write(NAME, [Entry(codec.encode_key(item), b"", record, inf)])

    async def _pass(self, operation, *details):
        if details:
            self._operations.append((operation, *details))
        if operation in self._gates:
            await self._gates[operation].wait()
        if operation in self.failing:
            raise ConnectionError(f"cannot reach {self.url}")

    async def read(self, name, version, keys, lease_seconds, *, force=False):
        await self._pass("force" if force else "read", _items(keys))
        answers = await super().read(name, version, keys, lease_seconds, force=force)
        await self._pass("answer")
        return answers

    async def write(self, name, entries):
        await self._pass("write", {_item(e.key): _content(e.record) for e in entries})
        return await super().write(name, entries)

    async def invalidate(self, name, keys, notice):
        await self._pass("invalidate" if keys else "notify", _items(keys))
        await super().invalidate(name, keys, notice)

    async def clear(self, name):
        await self._pass("clear", name)
        async for count in super().clear(name):
            yield count

    async def notices(self):
        self.subscriptions += 1
        await self._pass("listen")
        self.listeners += 1
        try:
            async with contextlib.aclosing(super().notices()) as notices:
                async for notice in notices:
                    await self._pass("hear")
                    yield notice
        finally:
            self.listeners -= 1

    async def aclose(self):
        self.closings += 1


def new_url():
    return f"memory://{uuid4().hex}"


def options_for(store, **options):
    return {"name": NAME, "store": store, "ttl": 60, "store_timeout": 10} | options


class World:
    """One store, and two processes' views of it: `here` and `there`."""

    def __init__(self, open_loader):
        self._open_loader = open_loader
        url = new_url()
        self.here, self.there = Spy(url), Spy(url)

    async def local(self, callback, **options):
        return await self._open(callback, options_for(self.here, **options))

    async def remote(self, callback, **options):
        return await self._open(callback, options_for(self.there, **options))

    async def _open(self, callback, options):
        loader = await self._open_loader(callback, **options)
        await settle()
        return loader


@pytest.fixture(name="world")
def world_fixture(open_loader, clock, monkeypatch):
    """The virtual clock is also the wall clock, and times the engine's sleeps."""

    async def sleep(seconds):
        woken = anyio.Event()
        clock.call_later(seconds, woken.set)
        await woken.wait()

    monkeypatch.setattr(anyio, "sleep", sleep)
    for module in (lookup, memory, write_back):
        monkeypatch.setattr(module, "time", SimpleNamespace(time=clock.now))
    return World(open_loader)


async def load(loader, *items):
    """The values or errors, once they have also been written back."""
    values = await loader.load_many(items, return_exceptions=True)
    await settle()
    return values


def change(source):
    source.value_of = lambda item: f"new{item}"
