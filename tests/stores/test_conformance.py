"""What every store must do, by itself and under loaders. Two stores stand for two processes."""

import asyncio
import contextlib
import time
from collections import Counter
from math import inf
from uuid import uuid4

import pytest

from dataloader import DataLoader, NotFound
from dataloader.stores import Entry, Lease, Store
from dataloader.stores.registry import open_store
from tests.stores.conftest import SERVER_FIXTURES

V1, V2 = b"", b"\x02"
LONG = 60
PATIENCE = 10
ODD_BYTES = [b"", b"\x00", b"\x00a", b"\xff\xfe", b"{a}", b"}{", b"*", b"a:b", b"a", b"A", b"1"]


@pytest.fixture
def name():
    return f"users-{uuid4().hex}"


@pytest.fixture
async def store(store_url):
    async with contextlib.aclosing(open_store(store_url)) as store:
        yield store


@pytest.fixture
async def other(store_url):
    async with contextlib.aclosing(open_store(store_url)) as store:
        yield store


def numbered(count):
    return [b"k%d" % number for number in range(count)]


async def ask(store, name, key=b"k", version=V1, seconds=LONG, **options):
    [answer] = await store.read(name, version, [key], seconds, **options)
    return answer


async def put(store, name, lease=None, record=b"record", key=b"k", version=V1, expires_at=inf):
    [accepted] = await store.write(name, [Entry(key, version, record, expires_at, lease)])
    return accepted


async def scanned(store, name):
    return {entry async for page in store.scan(name) for entry in page}


async def listed(store, name):
    return [(each.entries, each.bytes) for each in await store.list_caches() if each.name == name]


async def clear(store, name):
    return sum([count async for count in store.clear(name)])


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not await condition():
            await asyncio.sleep(0.01)


async def heard(notices):
    async with asyncio.timeout(PATIENCE):
        return await anext(notices)


# Records and leases


async def test_it_is_a_store(store):
    assert isinstance(store, Store)


async def test_a_miss_takes_a_lease_that_others_find_busy(store, other, name):
    assert isinstance(await ask(store, name), Lease)
    assert await ask(other, name) is None
    assert await ask(store, name) is None


async def test_a_write_needs_its_lease_and_ends_it(store, other, name):
    lease = await ask(store, name)
    assert not await put(other, name, Lease(b"12345678"), b"forged")
    assert await ask(other, name) is None
    assert await put(store, name, lease, b"first")
    assert not await put(store, name, lease, b"second")
    answer = await ask(other, name)
    assert (type(answer), answer) == (bytes, b"first")


async def test_many_keys_are_answered_in_the_order_asked(store, name):
    keys = numbered(1_200)
    await store.write(name, [Entry(key, V1, b"of " + key, inf) for key in keys[0::3]])
    await store.read(name, V1, keys[1::3], LONG)
    answers = list(await store.read(name, V1, keys, LONG))
    assert answers[0::3] == [b"of " + key for key in keys[0::3]]
    assert answers[1::3] == [None] * 400
    await store.invalidate(name, keys[2::6], b"notice")
    leased = zip(keys[2::3], answers[2::3], strict=True)
    accepted = await store.write(name, [Entry(key, V1, b"x", inf, lease) for key, lease in leased])
    assert list(accepted) == [False, True] * 200


async def test_one_write_may_name_a_key_twice(store, name):
    old, new = await ask(store, name), await ask(store, name, force=True)
    entries = [Entry(b"k", V1, b"%d" % n, inf, lease) for n, lease in enumerate([old, new, new])]
    assert list(await store.write(name, entries)) == [False, True, False]
    assert await ask(store, name) == b"1"


async def test_of_readers_that_miss_together_one_gets_each_lease(store, other, name):
    reads = [each.read(name, V1, numbered(50), LONG) for each in (store, other) * 3]
    for answers in zip(*await asyncio.gather(*reads), strict=True):
        assert Counter(map(type, answers)) == {Lease: 1, type(None): 5}


async def test_a_lease_that_is_given_up_is_free_and_void(store, other, name):
    lease = await ask(store, name)
    assert await put(store, name, lease, record=None, expires_at=0)
    second = await ask(other, name)
    assert isinstance(second, Lease)
    assert not await put(store, name, lease)
    assert not await put(store, name, lease, record=None, expires_at=0)
    assert await put(other, name, second)


async def test_an_overdue_lease_is_handed_out_again_and_the_first_write_wins(store, other, name):
    lease = await ask(store, name, seconds=0.03)
    await asyncio.sleep(0.06)
    assert await ask(other, name) == lease
    assert await ask(other, name) is None
    assert await put(store, name, lease, b"slow")
    assert not await put(other, name, lease, b"slower")
    assert await ask(other, name) == b"slow"


async def test_force_voids_the_lease_and_keeps_the_record(store, other, name):
    await put(store, name, record=b"old")
    first, second = await ask(store, name, force=True), await ask(other, name, force=True)
    assert await ask(store, name) == b"old"
    assert not await put(store, name, first, b"overtaken")
    assert await put(other, name, second, b"new")
    assert await ask(store, name) == b"new"


async def test_force_deletes_the_other_versions(store, name):
    await put(store, name, version=V2)
    await put(store, name, key=b"spared", version=V2)
    lease = await ask(store, name, version=b"third")
    await ask(store, name, force=True)
    assert not await put(store, name, lease, version=b"third")
    assert await scanned(store, name) == {Entry(b"spared", V2, b"record", inf)}


async def test_giving_up_a_forced_lease_keeps_the_record_and_its_expiry(store, name):
    expires_at = float(int(time.time()) + LONG)
    await put(store, name, expires_at=expires_at)
    assert await put(store, name, await ask(store, name, force=True), record=None, expires_at=0)
    assert await scanned(store, name) == {Entry(b"k", V1, b"record", expires_at)}


async def test_a_write_with_no_lease_is_accepted_and_ends_the_lease(store, name):
    lease = await ask(store, name)
    assert await put(store, name, None, b"copied")
    assert not await put(store, name, lease)
    assert await ask(store, name) == b"copied"


async def test_an_expired_record_is_gone_and_takes_nothing_with_it(store, name):
    await put(store, name, version=V2, record=b"lasting")
    await put(store, name, key=b"leased", expires_at=time.time() + 0.1)
    lease = await ask(store, name, b"leased", force=True)
    await put(store, name, expires_at=time.time() + 0.1)
    assert await put(store, name, key=b"late", expires_at=time.time() - 1)
    await asyncio.sleep(0.15)
    assert await scanned(store, name) == {Entry(b"k", V2, b"lasting", inf)}
    assert await listed(store, name) == [(1, 7)]
    assert isinstance(await ask(store, name), Lease)
    assert isinstance(await ask(store, name, b"late"), Lease)
    assert await put(store, name, lease, key=b"leased")


async def test_a_write_replaces_the_expiry(store, name):
    await put(store, name, expires_at=time.time() + 0.05)
    await put(store, name, record=b"lasting")
    await put(store, name, key=b"distant", expires_at=1e300)
    await asyncio.sleep(0.1)
    assert list(await store.read(name, V1, [b"k", b"distant"], LONG)) == [b"lasting", b"record"]


async def test_keys_versions_and_records_are_any_bytes(store, name):
    entries = [Entry(k, v, k + b"|" + v, inf) for k in ODD_BYTES for v in ODD_BYTES]
    entries += [Entry(b"empty", V1, b"", inf), Entry(b"k" * 5_000, V1, b"\x00" * 2**20, inf)]
    await store.write(name, entries)
    assert await scanned(store, name) == set(entries)
    for version in ODD_BYTES:
        answers = await store.read(name, version, ODD_BYTES, LONG)
        assert list(answers) == [key + b"|" + version for key in ODD_BYTES]
    assert await ask(store, name, b"empty") == b""


async def test_versions_have_their_own_records_and_leases(store, name):
    first, second = await ask(store, name), await ask(store, name, version=V2)
    assert await put(store, name, first, b"one")
    assert await ask(store, name, version=V2) is None
    assert await put(store, name, second, b"two", version=V2)
    assert [await ask(store, name, version=version) for version in (V1, V2)] == [b"one", b"two"]


# Invalidating and clearing


@pytest.mark.parametrize("whole", [False, True], ids=["invalidate", "clear"])
async def test_deleting_voids_records_and_leases_in_every_version(store, other, name, whole):
    await put(store, name, version=V2)
    lease, alone = await ask(store, name), await ask(store, name, b"alone")
    if whole:
        await clear(other, name)
    else:
        await other.invalidate(name, [b"k", b"alone", b"unknown"], b"notice")
    assert not await put(store, name, alone, key=b"alone")
    assert isinstance(await ask(other, name, version=V2), Lease)
    fresh = await ask(other, name)
    assert not await put(store, name, lease)
    assert await put(other, name, fresh)


async def test_invalidating_leaves_other_keys_and_names(store, name):
    await put(store, name, key=b"k2")
    await put(store, f"{name}s")
    await store.invalidate(name, [b"k"], b"notice")
    await store.invalidate(name, [], b"notice")
    assert [await ask(store, name, b"k2"), await ask(store, f"{name}s")] == [b"record"] * 2


async def test_names_never_overlap(store, name):
    endings = ["*", "", "s", "S", "?", "[s]", "%", "_", ":", ":k", "{a}", "{", "\\", "'", " é\n"]
    names = [name + ending for ending in endings]
    for each in names:
        await put(store, each, record=each.encode())
    for each in names:
        assert await scanned(store, each) == {Entry(b"k", V1, each.encode(), inf)}
        assert await listed(store, each) == [(1, len(each.encode()))]
        assert await clear(store, each) == 1
        assert await listed(store, each) == []


async def test_a_large_cache_is_scanned_listed_and_cleared_whole(store, name):
    entries = [
        Entry(key, version, b"12345", inf) for key in numbered(2_500) for version in (V1, V2)
    ]
    await store.write(name, entries)
    pages = [page async for page in store.scan(name)]
    assert sorted(entry for page in pages for entry in page) == sorted(entries)
    assert max(map(len, pages)) < len(entries)
    assert await listed(store, name) == [(5_000, 25_000)]
    assert await clear(store, name) >= 2_500
    assert await scanned(store, name) == set()


async def test_a_lease_is_no_entry(store, name):
    assert (await scanned(store, name), await clear(store, name)) == (set(), 0)
    await ask(store, name)
    assert (await scanned(store, name), await listed(store, name)) == (set(), [])


# Notices


async def test_every_listener_hears_each_later_notice_once(store, other, name):
    await store.invalidate(name, [], b"too early")
    sent = [b"one", b"\x00\xff", b"one", b"x" * 100_000]
    async with (
        contextlib.aclosing(store.notices()) as own,
        contextlib.aclosing(other.notices()) as others,
    ):
        assert [await heard(own), await heard(others)] == [b"", b""]
        for number, notice in enumerate(sent):
            await store.invalidate(f"{name}{number}", numbered(number), notice)
        for notices in (own, others):
            assert Counter([await heard(notices) for _ in sent]) == Counter(sent)


@pytest.mark.parametrize("store_url", ["sqlite", *SERVER_FIXTURES], indirect=True)
async def test_a_subscription_has_heard_every_earlier_notice_when_it_has_caught_up(
    store, other, name
):
    notices = []
    async with contextlib.aclosing(store.subscribe_to_notices(notices.append)) as subscription:
        for names in ([name], [name, "a:*é"], ["a:*é"]):
            await subscription.catch_up(names)
            sent = [b"%d" % number for number in range(30)]
            for number, notice in enumerate(sent):
                await other.invalidate(names[number % len(names)], [], notice)
            await subscription.catch_up(names)
            assert notices == sent
            notices.clear()


async def test_a_notice_follows_its_deletion(store, other, name):
    keys = numbered(300)
    await store.write(name, [Entry(key, V1, b"old", inf) for key in keys])
    async with contextlib.aclosing(other.notices()) as notices:
        await heard(notices)
        invalidating = asyncio.create_task(store.invalidate(name, keys, b"notice"))
        assert await heard(notices) == b"notice"
        assert b"old" not in await other.read(name, V1, keys, LONG)
        await invalidating


async def test_cancelled_operations_leave_the_store_usable(store, name):
    await put(store, name, key=b"mine", record=b"mine")
    await put(store, name, key=b"theirs", record=b"theirs")
    for turns in range(12):
        task = asyncio.create_task(ask(store, name, b"theirs"))
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        assert await ask(store, name, b"mine") == b"mine"


# Loaders


class Table:
    def __init__(self):
        self.rows = {number: f"v{number}" for number in range(200)}
        self.fetched = []
        self.open = asyncio.Event()
        self.open.set()
        self.was_read = asyncio.Event()

    async def __call__(self, items, emit):
        self.fetched += items
        rows = {item: self.rows[item] for item in items if item in self.rows}
        self.was_read.set()
        await self.open.wait()
        emit.many(rows)


@pytest.fixture
def table():
    return Table()


@pytest.fixture
async def worker(store_url, name, table):
    """`await worker()`: a loader with connections of its own, as in another process."""
    async with contextlib.AsyncExitStack() as stack:

        async def worker(callback=table, **options):
            store = open_store(store_url)
            stack.push_async_callback(store.aclose)
            usual = {"name": name, "store": store, "ttl": LONG, "store_timeout": PATIENCE}
            return await stack.enter_async_context(DataLoader(callback, **usual | options))

        before = asyncio.all_tasks()
        yield worker
        # Subscriptions outlive their loaders, and must end before their stores are closed.
        for task in (lingering := asyncio.all_tasks() - before - {asyncio.current_task()}):
            task.cancel()
        await asyncio.gather(*lingering, return_exceptions=True)


async def becomes(loader, item, value):
    async def has_it():
        return await loader.load(item) == value

    await until(has_it)


async def test_a_url_is_all_that_a_loader_needs(store_url, name, table):
    for hits in (0, 2):
        options = {"name": name, "store": store_url, "ttl": LONG, "store_timeout": PATIENCE}
        async with DataLoader(table, **options) as loader:
            found, missing = await loader.load_many([1, -1], return_exceptions=True)
        assert (found, type(missing)) == ("v1", NotFound)
        assert (loader.stats().store_hits, loader.stats().store_errors) == (hits, 0)
    assert table.fetched == [1, -1]


async def test_workers_that_miss_together_fetch_once(worker, table):
    loaders = [await worker() for _ in range(4)]
    answers = await asyncio.gather(*(loader.load_many(range(200)) for loader in loaders))
    assert answers == [list(table.rows.values())] * 4
    assert sorted(table.fetched) == list(range(200))


@pytest.mark.parametrize("change", ["invalidate", "invalidate_all", "refresh"])
async def test_a_change_reaches_another_worker(worker, table, change):
    reader, writer = await worker(), await worker()
    assert [await reader.load(1), await writer.load(1)] == ["v1", "v1"]
    table.rows[1] = "new"
    await (writer.invalidate_all() if change == "invalidate_all" else getattr(writer, change)([1]))
    await becomes(reader, 1, "new")
    assert await writer.load(1) == "new"
    assert table.fetched == [1, 1]


async def test_an_invalidation_reaches_every_version(worker, table):
    old, new = await worker(version=1), await worker(version=2)
    assert [await old.load(1), await new.load(1)] == ["v1", "v1"]
    assert table.fetched == [1, 1]
    table.rows[1] = "new"
    await new.invalidate([1])
    await becomes(old, 1, "new")


async def test_a_slow_reader_cannot_undo_an_invalidation(worker, table):
    reader, writer = await worker(), await worker()
    table.open.clear()
    slow = reader.load(1)
    await table.was_read.wait()
    table.rows[1] = "new"
    await writer.invalidate([1])
    table.open.set()
    assert await slow == "v1"
    assert await writer.load(1) == "new"
    await becomes(reader, 1, "new")


async def test_a_holder_that_fails_releases_its_lease(worker):
    async def fail(items, emit):
        raise OSError("down")

    with pytest.raises(OSError, match="down"):
        await (await worker(fail, lease_timeout=LONG)).load(1)
    async with asyncio.timeout(PATIENCE):
        assert await (await worker(lease_timeout=LONG)).load(1) == "v1"


async def test_a_stuck_holder_is_waited_for_only_so_long(worker):
    stuck = Table()
    stuck.open.clear()
    waiting = (await worker(stuck, lease_timeout=0.1)).load(1)
    await stuck.was_read.wait()
    async with asyncio.timeout(PATIENCE):
        assert await (await worker(lease_timeout=0.1)).load(1) == "v1"
    assert not waiting.done()
