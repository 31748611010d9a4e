"""What is particular to a store in a file."""

import asyncio
import math
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import aclosing, closing

import anyio
import pytest

from dataloader import StoreError, stores
from dataloader.stores import CacheInfo, Entry, Lease
from dataloader_adapters.sqlite import SQLiteStore, _log, _rows
from tests.commands import run_python


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cache.db"


@pytest.fixture
async def store(path):
    async with opened(path) as store:
        yield store


def opened(path):
    return aclosing(SQLiteStore(f"sqlite:///{path}"))


def connect(path):
    return closing(sqlite3.connect(path, isolation_level=None))


def rows(path, table):
    with connect(path) as connection:
        return connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def entry(key, record=b"record", expires_at=math.inf):
    return Entry(key, b"", record, expires_at)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize(
    ("written", "file"),
    [
        ("a b.db", "a b.db"),
        ("a%20b.db", "a b.db"),
        ("what?.db", "what?.db"),
        ("a%3Fmode=ro", "a?mode=ro"),
        ("100%.db", "100%.db"),
        ("%2541.db", "%41.db"),
        ("no%231.db", "no#1.db"),
        ("é@~.db", "é@~.db"),
        ("file:x", "file:x"),
        ("%7E", "~"),
        ("~/a.db", "home/a.db"),
    ],
)
async def test_paths(written, file, tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    async with opened(written) as store:
        monkeypatch.chdir("home")
        await store.write("n", [entry(b"k")])
    assert [p for p in tmp_path.rglob("*") if p.is_file()] == [tmp_path / file]


@pytest.mark.parametrize(
    ("url", "cure"),
    [
        ("sqlite://", "sqlite:///relative"),
        ("sqlite://cache.db", "sqlite:///relative"),
        ("sqlite:///:memory:", "memory://"),
        ("sqlite:///cache.db?timeout=5", "no options"),
        ("sqlite:///folder/", "not a folder"),
        ("sqlite:///a%00b", "null"),
    ],
)
def test_bad_urls(url, cure):
    with pytest.raises(ValueError, match=cure):
        SQLiteStore(url)


@pytest.mark.parametrize("name", ["cache.db", "absent/cache.db", "empty.db"])
async def test_managing_creates_nothing(name, tmp_path):
    (tmp_path / "empty.db").touch()
    url = f"sqlite:///{tmp_path / name}#users"
    assert await stores.list_caches(url) == []
    await stores.remove(url)
    await stores.invalidate(url, [1])
    with pytest.raises(StoreError, match="no cache named 'users'"):
        await stores.move(url, f"sqlite:///{tmp_path}/other.db")
    assert contents(tmp_path) == {"empty.db": b""}


async def test_a_missing_folder_or_a_pipe_is_named(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, cause in [("absent/a.db", "absent does not exist"), ("pipe", "is not a file")]:
        async with opened(tmp_path / name) as store:
            with pytest.raises(StoreError, match=cause):
                await store.read("n", b"", [b"k"], 5)


@pytest.mark.parametrize("kind", ["text", "one byte", "database", "crashed database", "newer"])
async def test_other_files_are_left_untouched(kind, path, tmp_path, tmp_path_factory):
    if kind == "newer":
        async with opened(path) as store:
            await store.write("n", [entry(b"k")])
        with connect(path) as connection:
            connection.execute("PRAGMA user_version = 2")
    elif kind == "database":
        with connect(path) as connection:
            connection.execute("CREATE TABLE entries (x)")
    elif kind == "crashed database":
        live = tmp_path_factory.mktemp("live")
        with connect(live / path.name) as connection:
            connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE orders (x)")
            shutil.copytree(live, tmp_path, dirs_exist_ok=True)
    else:
        path.write_text("\n" if kind == "one byte" else "Dear diary,\n" * 100)
    before = contents(tmp_path)
    async with opened(path) as store:
        for operation in [
            lambda: store.read("n", b"", [b"k"], 5),
            lambda: store.write("n", [entry(b"k")]),
            lambda: store.invalidate("n", [b"k"], b"notice"),
            lambda: anext(store.clear("n")),
            lambda: anext(store.scan("n")),
            lambda: anext(store.notices()),
            store.list_caches,
        ]:
            with pytest.raises(StoreError, match="format 2" if kind == "newer" else "not a data"):
                await operation()
    assert contents(tmp_path) == before


async def test_an_upgrade_under_an_open_store_is_noticed(store, path):
    await store.write("n", [entry(b"k")])
    with connect(path) as connection:
        connection.execute("PRAGMA user_version = 2")
    with pytest.raises(StoreError, match="format 2"):
        await store.write("n", [entry(b"other")])
    assert rows(path, "entries") == 1


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_operations_that_time_out_on_a_lock_leave_nothing(backend, path):
    async def main():
        async with opened(path) as store, anyio.create_task_group() as tasks:
            await store.write("n", [entry(b"kept")])
            threads = set(threading.enumerate())
            with connect(path) as blocker:
                blocker.execute("BEGIN IMMEDIATE")
                tasks.start_soon(store.write, "n", [entry(b"patient")])
                for number in range(50):
                    with anyio.move_on_after(0.002) as scope:
                        await store.write("n", [entry(b"%d" % number)])
                    assert scope.cancelled_caught
                assert await store.read("n", b"", [b"kept"], 5) == [b"record"]
                assert set(threading.enumerate()) <= threads
                assert len(store._worker._jobs) <= 1
        async with opened(path) as store:
            return [each.key async for page in store.scan("n") for each in page]

    assert anyio.run(main, backend=backend) == [b"kept", b"patient"]


RACER = """
import asyncio, contextlib, math, sys
from dataloader.stores import Entry
from dataloader_adapters.sqlite import SQLiteStore

async def race(path):
    async with contextlib.aclosing(SQLiteStore(f"sqlite:///{path}")) as store:
        await store.write("n", [Entry(sys.argv[1].encode(), b"", b"r", math.inf)])

for line in sys.stdin:
    asyncio.run(race(line.strip()))
    print("done", flush=True)
"""


def test_eight_processes_create_one_file(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    racers = [subprocess.Popen([sys.executable, "-c", RACER, str(n)], **pipes) for n in range(8)]
    try:
        for number in range(20):
            path = tmp_path / f"{number}.db"
            for racer in racers:
                print(path, file=racer.stdin)
            assert [racer.stdout.readline() for racer in racers] == ["done\n"] * 8
            assert rows(path, "entries") == 8
    finally:
        for racer in racers:
            racer.communicate()
    with connect(path) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)


FORKER = """
import asyncio, math, os, warnings
from dataloader.stores import Entry
from dataloader_adapters.sqlite import SQLiteStore

warnings.simplefilter("ignore", DeprecationWarning)
store = SQLiteStore("sqlite:///cache.db")

def write(key):
    asyncio.run(store.write("n", [Entry(key, b"", b"r", math.inf)]))

write(b"before")
(child_wrote, tell_parent), (parent_closed, tell_child) = os.pipe(), os.pipe()
if not (child := os.fork()):
    write(b"child")
    os.write(tell_parent, b".")
    os.read(parent_closed, 1)
    write(b"child, alone")
    os._exit(0)
os.close(tell_parent)
os.read(child_wrote, 1)
write(b"parent")
asyncio.run(store.aclose())  # would delete the log, if the child held no lock
os.write(tell_child, b".")
assert os.waitpid(child, 0)[1] == 0
"""


def test_a_forked_child_loses_no_write(path):
    run_python("-c", FORKER, cwd=path.parent)
    assert rows(path, "entries") == 4


async def test_a_pruned_log_is_a_gap_only_for_who_missed_something(store, path, monkeypatch):
    monkeypatch.setattr(_log, "KEPT_SECONDS", -1)
    async with aclosing(store.notices()) as notices:
        assert await anext(notices) == b""
        for sent, heard in [([b"1"], b"1"), ([b"2", b"3"], b""), ([b"4"], b"4")]:
            for notice in sent:
                await store.invalidate("n", [], notice)
            assert await anext(notices) == heard
    assert rows(path, "notices") == 1


@pytest.mark.parametrize("pattern", ["cache.db", "cache.db*"])
async def test_a_replaced_file_is_a_gap(pattern, store, path):
    async with aclosing(store.notices()) as notices, opened(path) as other:
        assert await anext(notices) == b""
        await store.write("n", [entry(b"old")])
        for file in path.parent.glob(pattern):
            file.unlink()
        await other.write("n", [entry(b"new")])
        await other.invalidate("n", [], b"in the place of the next")
        assert await anext(notices) == b""
        await other.invalidate("n", [], b"later")
        assert await anext(notices) == b"later"
        old, new = await store.read("n", b"", [b"old", b"new"], 5)
        assert (type(old), new) == (Lease, b"record")


async def test_a_listener_does_not_bring_a_deleted_file_back(store, path):
    async with aclosing(store.notices()) as notices:
        await anext(notices)
        shutil.rmtree(path.parent)
        assert await anext(notices) == b""
    assert not path.parent.exists()


async def test_dead_rows_are_reclaimed(store, path, monkeypatch):
    monkeypatch.setattr(_rows, "LEASE_KEPT_SECONDS", 0)
    monkeypatch.setattr(_log, "MAX_KEPT", 5)
    await store.write("lasting", [entry(b"k")])
    for turn in range(40):
        keys = [os.urandom(8) for _ in range(300)]
        await store.read(f"abandoned {turn}", b"", keys, 0)
        await store.write(f"expired {turn}", [entry(k, bytes(500), time.time()) for k in keys])
        await store.invalidate("n", [], bytes(5000))
    await store.aclose()
    assert [rows(path, table) for table in ("entries", "leases", "notices")] == [1, 0, 5]
    assert path.stat().st_size < 500_000


async def test_pages_are_bounded_in_bytes(store):
    await store.write("n", [entry(bytes([n]), bytes(600_000)) for n in range(5)])
    assert [len(page) async for page in store.scan("n")] == [2, 2, 1]
    assert await store.list_caches() == [CacheInfo("n", 5, 3_000_000)]


async def test_closing_ends_the_thread_and_leaves_one_file(path):
    before = set(threading.enumerate())
    async with opened(path) as store:
        await store.write("n", [entry(b"k")])
        [thread] = set(threading.enumerate()) - before
    assert list(path.parent.iterdir()) == [path]
    await asyncio.to_thread(thread.join, 4)
    assert not thread.is_alive()


def limit_connections(monkeypatch, limit):
    def connect(*arguments, connect=sqlite3.connect, **options):
        connection = connect(*arguments, **options)
        limit(connection)
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect)


async def test_statements_fit_the_999_parameters_of_older_builds(store, monkeypatch):
    limit_connections(monkeypatch, lambda c: c.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999))
    keys = [b"%d" % number for number in range(1_100)]
    leases = zip(keys, await store.read("n", b"", keys, 60, force=True), strict=True)
    assert all(await store.write("n", [Entry(k, b"", k, math.inf, lease) for k, lease in leases]))
    assert await store.read("n", b"", keys, 60) == keys
    await store.invalidate("n", keys, b"notice")
    assert await store.list_caches() == []


async def test_a_full_disk_still_gives_its_hits(store, monkeypatch):
    await store.write("n", [entry(b"k")])
    await store.aclose()
    limit_connections(monkeypatch, lambda connection: connection.execute("PRAGMA max_page_count=1"))
    assert await store.read("n", b"", [bytes(10_000), b"k"], 60) == [Lease(b""), b"record"]
