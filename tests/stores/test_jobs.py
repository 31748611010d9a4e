"""Workers whose loop runs only during a job, and workers on a Redis that holds something back."""

import asyncio
import time

import pytest

from dataloader import DataLoader, Retry, StoreError, stores
from tests.stores.servers import HOST

on_shared_stores = pytest.mark.parametrize(
    "store_url", ["sqlite", "redis", "cluster"], indirect=True
)


class Source:
    def __init__(self, value="old"):
        self.value, self.fetched = value, []

    async def fetch(self, items, emit):
        self.fetched += items
        emit.many((item, self.value) for item in items)

    def loader(self, url, **options):
        usual = {"name": "users", "ttl": 600, "store_timeout": 20, "lease_timeout": 600}
        return DataLoader(self.fetch, store=url, **usual | options)


async def entries(url):
    return sum(cache.entries for cache in await stores.list_caches(url))


def as_user(server, *rules):
    server.command("ACL", "SETUSER", "app", "on", ">pw", "~*", "&*", "+@all", *rules)
    return f"redis://app:pw@{HOST}:{server.port}"


@on_shared_stores
def test_a_loop_that_ends_finishes_its_writes(store_url):
    source = Source()
    loader = source.loader(store_url)

    async def job():
        return await loader.load_many(range(600))

    for _ in range(3):
        assert asyncio.run(job()) == ["old"] * 600
        assert asyncio.run(entries(store_url)) == 600
    assert (len(source.fetched), loader.stats().store_errors) == (600, 0)


@on_shared_stores
def test_a_loop_that_ends_gives_up_the_leases_of_what_it_had_not_fetched(store_url):
    async def job():
        async def fetch(items, emit):
            called.put_nowait(items)
            if items == [1]:
                raise OSError  # it then waits to be sent again, with no task to cancel
            await asyncio.Event().wait()

        options = {"name": "users", "ttl": 600, "store_timeout": 20, "lease_timeout": 600}
        called, retry = asyncio.Queue(), Retry(backoff=600, max_backoff=600)
        loader = DataLoader(fetch, store=store_url, max_batch_size=1, retry=retry, **options)
        loads = [loader.load(1), loader.load(2)]
        assert sorted([await called.get() for _ in loads]) == [[1], [2]]

    async def next_job():
        async with Source().loader(store_url) as loader, asyncio.timeout(30):
            return await loader.load_many([1, 2])

    asyncio.run(job())
    assert asyncio.run(next_job()) == ["old", "old"]


@pytest.mark.parametrize("store_url", ["sqlite", "redis"], indirect=True)
def test_a_loop_that_stands_still_between_jobs_forgets_and_goes_on_using_the_store(store_url):
    source = Source()
    loader = source.loader(store_url, store_timeout=1.5)

    async def job(*items):
        return await loader.load_many(items)

    async def meanwhile():
        source.value = "new"
        await stores.invalidate(f"{store_url}#users", [1])
        async with source.loader(store_url) as other:
            await other.load(3)

    with asyncio.Runner() as runner:
        assert runner.run(job(1, 2)) == ["old", "old"]
        asyncio.run(meanwhile())
        time.sleep(2)
        assert runner.run(job(1, 3)) == ["new", "new"]
        runner.run(loader.aclose())
    assert (source.fetched, loader.stats().store_errors) == ([1, 2, 3, 1], 0)


@pytest.mark.parametrize(("count", "size"), [(80, 2**20), (25_000, 1)])
async def test_a_burst_is_stored_whole(own_redis, count, size):
    async with Source(bytes(size)).loader(own_redis.url, max_batch_size=count // 10) as loader:
        await loader.load_many(range(count))
    assert (await entries(own_redis.url), own_redis.command("DBSIZE")) == (count, count)
    assert loader.stats().store_errors == 0


async def test_a_worker_whose_subscription_is_refused_forgets(own_redis):
    source = Source()
    async with source.loader(as_user(own_redis, "-subscribe")) as deaf:
        await deaf.load(1)
        source.value = "new"
        await stores.invalidate(f"{own_redis.url}#users", [1])
        await asyncio.sleep(2)
        assert await deaf.load(1) == "new"


async def test_a_worker_that_may_not_publish_is_told(own_redis):
    async with Source().loader(as_user(own_redis, "-publish")) as muted:
        for change in (muted.refresh([1]), muted.invalidate([1]), muted.invalidate_all()):
            with pytest.raises(StoreError, match="other processes may serve"):
                await change
        as_user(own_redis)


async def test_a_full_redis_costs_only_the_new_values(own_redis, caplog):
    source = Source()
    async with source.loader(own_redis.url) as loader:
        await loader.load_many(range(50))
    own_redis.command("CONFIG", "SET", "maxmemory", 1)
    async with source.loader(own_redis.url) as loader:
        for number in range(50):
            await loader.load_many([number, -1 - number])
        assert loader.peek(-50) == "old"
        assert (loader.stats().store_hits, loader.stats().store_errors) == (50, 50)
        await loader.refresh([0])
    assert await entries(own_redis.url) == 49
    assert ["is full" in message for message in caplog.messages] == [True]
