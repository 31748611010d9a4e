"""Listing, copying, moving, removing and invalidating."""

import asyncio
import contextlib
import inspect
import itertools
import math
import time
import traceback
import tracemalloc
import uuid
from contextlib import aclosing

import anyio
import pytest

from dataloader import DataLoader, StoreError, stores
from dataloader.stores import CacheInfo, Entry, Lease, manage, place, registry
from dataloader.stores.memory import MemoryStore
from dataloader.stores.registry import open_store


@pytest.fixture
def other(tmp_path):
    return f"sqlite:///{tmp_path}/other.db"


@pytest.fixture
def memory():
    return f"memory://{uuid.uuid4().hex}"


async def fill(url, name, count=3, record=b"record"):
    later = float(int(time.time()) + 1000)
    entries = [
        Entry(b"%d" % (n // 2), b"v" * (n % 2), record, later if n % 3 else math.inf)
        for n in range(count)
    ]
    async with aclosing(open_store(url)) as store:
        await store.write(name, entries)
    return set(entries)


async def held(url, name):
    async with aclosing(open_store(url)) as store:
        return {entry async for page in store.scan(name) for entry in page}


async def counts(url):
    return {cache.name: cache.entries for cache in await stores.list_caches(url)}


@pytest.fixture
def faulty(monkeypatch, memory):
    """A URL with a password for the `memory` store, with some methods replaced."""

    def build(**methods):
        kind = type("Faulty", (MemoryStore,), methods)
        monkeypatch.setitem(registry._factories, "faulty", lambda url: kind(memory))
        return "faulty://me:hunter2@nowhere"

    return build


async def test_list(store_url):
    await fill(store_url, "b")
    await fill(store_url, "a #", 1)
    assert await stores.list_caches(store_url) == [CacheInfo("a #", 1, 6), CacheInfo("b", 3, 18)]
    assert await counts(f"{store_url}#a%20%23") == {"a #": 1}


async def test_move_there_and_back(store_url, other):
    entries, pages = await fill(store_url, "users", 1201), []
    await fill(store_url, "user")
    assert await stores.move(f"{store_url}#users", other, progress=pages.append) == 1201
    assert sum(pages) == 1201
    assert await counts(store_url) == {"user": 3}
    await stores.copy(f"{other}#users", f"{store_url}#people")
    assert await held(other, "users") == await held(store_url, "people") == entries


async def test_rename(store_url):
    entries = await fill(store_url, "old", 1201)
    await stores.move(f"{store_url}#old", f"{store_url}#new")
    assert await held(store_url, "new") == entries
    assert await counts(store_url) == {"new": 1201}


async def test_a_whole_store(store_url, other):
    await fill(store_url, "a")
    await fill(store_url, "b")
    await fill(other, "b", 5)
    await fill(other, "c", 1)
    with pytest.raises(StoreError, match="already has a cache named 'b'"):
        await stores.move(store_url, other)
    assert await counts(other) == {"b": 5, "c": 1}
    await stores.copy(store_url, other, overwrite=True)
    assert await counts(other) == {"a": 3, "b": 3, "c": 1}
    await stores.remove(store_url)
    assert await counts(store_url) == {}


@pytest.mark.parametrize("overwrite", [False, True])
async def test_one_store_spelled_two_ways(store_url, overwrite, tmp_path):
    entries = await fill(store_url, "users")
    (tmp_path / "link.db").symlink_to("store.db")
    scheme, rest = store_url.replace("store.db", "link.db").split("://")
    for source in (store_url, f"{store_url}#users"):
        with pytest.raises(ValueError, match="are the same"):
            await stores.move(source, f"{scheme.upper()}://{rest}", overwrite=overwrite)
    assert await held(store_url, "users") == entries


@pytest.mark.parametrize(
    ("answer", "error", "words"), [(None, ValueError, "the same"), (False, StoreError, "evicting")]
)
async def test_a_store_that_is_short_of_room_is_not_taken_for_two(
    memory, faulty, answer, error, words
):
    async def write(self, name, entries):
        return [answer] * len(entries)

    entries, url = await fill(memory, "users"), faulty(write=write)
    with pytest.raises(error, match=words):
        await stores.move(url, f"{url}/", overwrite=True)
    assert await held(memory, "users") == entries


async def test_refusals_change_nothing(memory, other):
    await fill(memory, "users")
    for kind, cause, call in [
        (StoreError, "no cache named 'usres'", stores.copy(f"{other}#usres", f"{memory}#users")),
        (StoreError, "has no caches", stores.move(other, memory, overwrite=True)),
        (ValueError, "name the source", stores.move(memory, f"{other}#users")),
        (ValueError, "is empty", stores.remove(f"{memory}#")),
        (ValueError, "sqlite://", stores.move(memory, "sqlight:///a.db")),
        (ValueError, "whose keys", stores.invalidate(memory, [1])),
        (ValueError, "above zero", stores.remove(memory, timeout=0)),
        (TypeError, "for one key", stores.invalidate(f"{memory}#users", "ada")),
        (TypeError, "object", stores.invalidate(f"{memory}#users", [1, object()])),
        (TypeError, "not NoneType", stores.list_caches(None)),
    ]:
        with pytest.raises(kind, match=cause):
            await call
    assert (await counts(memory), await counts(other)) == ({"users": 3}, {})


async def test_leases_do_not_travel_and_those_at_the_destination_end(memory, other):
    await fill(memory, "n")
    async with aclosing(open_store(memory)) as source, aclosing(open_store(other)) as destination:
        await source.read("n", b"", [b"leased"], 60)
        [lease] = await destination.read("n", b"", [b"k"], 60)
        await stores.copy(memory, other)
        assert await destination.write("n", [Entry(b"k", b"", b"r", math.inf, lease)]) == [False]
        assert isinstance((await destination.read("n", b"", [b"leased"], 60))[0], Lease)


@pytest.mark.parametrize("action", ["invalidate", "remove", "move", "overwrite"])
async def test_running_loaders_forget(action, store_url, other):
    value, url = "old", f"{store_url}#users"

    async def fetch(items, emit):
        emit.many((item, value) for item in items)

    options = {"name": "users", "ttl": 100, "store_timeout": 10}
    async with DataLoader(fetch, store=store_url, **options) as loader:
        await loader.load((1, "a"))
        while not await stores.list_caches(url):
            await asyncio.sleep(0.005)
        value = "new"
        await fill(other, "spare")
        await {
            "invalidate": lambda: stores.invalidate(url, iter([*range(600), (1.0, "a")])),
            "remove": lambda: stores.remove(url),
            "move": lambda: stores.move(url, other),
            "overwrite": lambda: stores.copy(f"{other}#spare", url, overwrite=True),
        }[action]()
        async with asyncio.timeout(10):
            while await loader.load((1, "a")) != "new":
                await asyncio.sleep(0.005)


@pytest.mark.parametrize("hangs", [False, True])
async def test_a_failed_move_is_undone(hangs, faulty, memory, other):
    async def write(self, name, entries):
        if name == "b":
            await asyncio.sleep(math.inf if hangs else 0)
            raise OSError("refused AUTH hunter2")
        return await MemoryStore.write(self, name, entries)

    await fill(other, "a")
    await fill(other, "b")
    with pytest.raises(StoreError, match="no answer in 0.5 s" if hangs else "refused") as raised:
        await stores.move(other, faulty(write=write), timeout=0.5)
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))
    assert raised.value.__context__ is None
    assert (await counts(other), await counts(memory)) == ({"a": 3, "b": 3}, {})


async def test_a_copy_that_cannot_be_undone_says_so(faulty, other, monkeypatch):
    async def hang(self, *arguments):
        await asyncio.Event().wait()

    async def write(self, name, entries):
        self.invalidate = self.aclose = hang.__get__(self)
        raise OSError

    monkeypatch.setattr(place, "TIDYING_TIMEOUT", 0.01)
    await fill(other, "a")
    with pytest.raises(StoreError, match="may hold part of a copy"):
        await stores.copy(other, faulty(write=write))


class Killed(BaseException):
    """From here on, the process does nothing."""


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("what", ["#a", ""])
async def test_a_move_that_is_killed_at_any_step_can_be_run_again(what, overwrite, monkeypatch):
    attempt, steps_left = place.Place.attempt, math.inf

    async def until_killed(self, operation):
        nonlocal steps_left
        if (steps_left := steps_left - 1) < 0:
            if inspect.iscoroutine(operation):
                operation.close()
            raise Killed
        return await attempt(self, operation)

    async def clear_one_at_a_time(self, name):
        cache = self._data.caches.get(name, {})
        while cache:
            del cache[next(iter(cache))]
            yield 1

    monkeypatch.setattr(place.Place, "attempt", until_killed)
    monkeypatch.setattr(MemoryStore, "clear", clear_one_at_a_time)
    monkeypatch.setattr(manage, "PAGE_BYTES", 12)
    for steps in itertools.count():
        source, destination = (f"memory://{uuid.uuid4().hex}" for _ in range(2))
        entries = {name: await fill(source, name, 6) for name in ("a" if what else "ab")}
        steps_left = steps
        with contextlib.suppress(Killed):
            await stores.move(source + what, destination, overwrite=overwrite)
        finished, steps_left = steps_left >= 0, math.inf
        if await counts(source):
            await stores.move(source + what, destination, overwrite=overwrite)
        assert await counts(source) == {}
        assert {name: await held(destination, name) for name in entries} == entries
        if finished:
            break
    assert steps > 20
    await fill(source, "a")
    with pytest.raises(StoreError, match="give overwrite"):  # an ended move leaves no mark
        await stores.move(source + what, destination)


async def test_a_remnant_cannot_replace_the_only_whole_copy(faulty, memory, store_url):
    async def clear(self, name):
        await self.invalidate(name, [b"0"], b"")
        raise OSError
        yield

    entries = await fill(memory, "a", 6)
    with pytest.raises(StoreError, match="run the move again"):
        await stores.move(faulty(clear=clear), store_url)
    for transfer in (stores.move, stores.copy):  # under another of the source's URLs
        with pytest.raises(StoreError, match="may be the only whole copy"):
            await transfer(memory, store_url, overwrite=True)
    assert await stores.move(faulty(), store_url) == 6
    assert (await counts(memory), await held(store_url, "a")) == ({}, entries)


async def test_pages_are_bounded_in_bytes(store_url, memory):
    await fill(store_url, "a", 12, bytes(2**19))
    pages = []
    assert await stores.copy(store_url, memory, progress=pages.append) == 12
    assert max(pages) == 2
    if not store_url.startswith("memory"):  # whose pages copy nothing
        async with aclosing(open_store(store_url)) as store:
            assert max([len(page) async for page in store.scan("a")]) == 2


async def test_a_move_that_cannot_remove_keeps_the_copy(faulty, memory, other):
    async def clear(self, name):
        yield 0
        raise OSError

    entries = await fill(memory, "a")
    with pytest.raises(StoreError, match="copy is whole"):
        await stores.move(faulty(clear=clear), other)
    assert await held(other, "a") == entries


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_cancelled_move_is_undone(backend, memory, other):
    async def main():
        await fill(memory, "a", 5000)
        with anyio.CancelScope() as scope:
            await stores.move(memory, other, progress=lambda count: scope.cancel())
        return scope.cancelled_caught, await counts(memory), await counts(other)

    assert anyio.run(main, backend=backend) == (True, {"a": 5000}, {})


async def test_a_cancelled_task_is_undone(memory, other):
    await fill(other, "a", 5000)
    task = asyncio.create_task(stores.move(other, memory, progress=lambda count: task.cancel()))
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (await counts(other), await counts(memory)) == ({"a": 5000}, {})


async def test_memory_does_not_grow_with_the_cache(other):
    await fill(other, "a", 20_000, bytes(1000))
    tracemalloc.start()
    try:
        await stores.move(f"{other}#a", f"{other}#b")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 5_000_000
