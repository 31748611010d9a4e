"""A store under `@loader` and under `@batched`."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from dataloader import DataLoader, batched
from dataloader_adapters.scope import Loaders, loader

SHARED = {"ttl": 60, "store_timeout": 30}


class Request(Loaders):
    def __init__(self, url, fetched):
        self.url, self.fetched = url, fetched

    @loader
    def squares(self):
        async def request_data(items, emit):
            self.fetched.extend(items)
            emit.many((item, item**2) for item in items)

        return DataLoader(request_data, name="squares", store=self.url, **SHARED)


async def handle(url, fetched, item):
    async with Request(url, fetched) as request:
        return await request.squares.load(item)


async def test_requests_share_what_they_fetch(store_url):
    fetched = []
    answers = await asyncio.gather(*(handle(store_url, fetched, n % 5) for n in range(20)))
    assert answers == [(n % 5) ** 2 for n in range(20)]
    assert await handle(store_url, fetched, 3) == 9
    assert sorted(fetched) == [0, 1, 2, 3, 4]


async def test_a_request_opens_no_connection(own_redis):
    fetched = []
    with own_redis.client() as client:
        await handle(own_redis.url, fetched, 0)
        opened = client.info("stats")["total_connections_received"]
        for n in range(100):
            assert await handle(own_redis.url, fetched, n // 2) == (n // 2) ** 2
        assert client.info("stats")["total_connections_received"] == opened
    assert fetched == list(range(50))


async def test_batched_opens_its_resource_only_for_what_the_store_lacks(store_url):
    openings = []

    @asynccontextmanager
    async def connect():
        openings.append(1)
        yield {7: "Ada"}

    for _ in range(2):

        @batched(name="users", store=store_url, item_type=int, resource=connect, **SHARED)
        async def users(user_ids, emit, database):
            emit.many((user_id, database[user_id]) for user_id in user_ids)

        async with users:
            assert await users(7) == "Ada"
    assert (len(openings), users.stats().store_hits) == (1, 1)


@pytest.mark.parametrize("store_url", ["memory"], indirect=True)
async def test_batched_stores_only_under_a_name_that_was_given(store_url):
    with pytest.raises(ValueError, match="needs a name"):  # two functions may have the same
        batched(store=store_url, **SHARED)

    @batched(name="squares", store=store_url, **SHARED)
    async def squares(items, emit):
        emit.many((item, item**2) for item in items)

    async with squares:
        assert await squares(3) == 9
    fetched = []
    assert await handle(store_url, fetched, 3) == 9
    assert fetched == []
