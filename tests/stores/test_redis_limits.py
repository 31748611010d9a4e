"""A Redis that is full, or that allows only what the documentation asks for."""

import contextlib
import math
import re

import pytest
from redis.exceptions import OutOfMemoryError

from dataloader import DataLoader, StoreError, stores
from dataloader.stores import Entry, Lease
from tests.commands import ROOT
from tests.stores.servers import RedisCluster
from tests.stores.test_redis import KEYS, echo, put


async def test_a_full_redis_gives_its_hits_and_takes_nothing_more(own_redis, connect):
    store = connect(own_redis.url)
    await put(store, "users", KEYS)
    leases = await store.read("users", b"", [b"a", b"b", KEYS[0]], 60, force=True)
    own_redis.command("CONFIG", "SET", "maxmemory", 1)
    assert await store.read("users", b"", [b"x", *KEYS], 60) == [Lease(b""), *KEYS]
    entries = [
        Entry(key, b"", record, math.inf, lease)
        for key, record, lease in zip(
            [b"a", b"b", KEYS[0]], [b"a", None, b"new"], leases, strict=True
        )
    ]
    assert await store.write("users", entries) == [None] * 3
    assert own_redis.command("DBSIZE") == len(KEYS) - 1
    with pytest.raises(OutOfMemoryError):
        await put(store, "users", [b"copied"])
    await store.invalidate("users", KEYS, b"notice")
    assert own_redis.command("DBSIZE") == 0


@pytest.mark.parametrize("kind", ["server", "cluster"])
async def test_the_documented_acl_is_enough(kind, own_redis, tmp_path):
    page = (ROOT / "docs" / "redis.md").read_text(encoding="utf-8")
    rules = [line.split() for line in re.findall(r"^ACL SETUSER .*", page, re.MULTILINE)]
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(RedisCluster(tmp_path)) if kind == "cluster" else None
        nodes = cluster.nodes if cluster else [own_redis]
        for node in nodes:
            for rule in rules if cluster else rules[:-1]:
                node.command(*rule)
        url = cluster.url if cluster else f"{own_redis.url}/3"
        url = url.replace("//", "//cache:PASSWORD@") + "?client_name=worker"
        async with DataLoader(echo, name="users", store=url, ttl=60, store_timeout=10) as loader:
            await loader.load_many(range(20))
            await loader.invalidate_all()
            await loader.refresh(range(20))
            await loader.invalidate([1])
        assert loader.stats().store_errors == 0
        assert await stores.move(f"{url}#users", f"{url}#people") == 19
        assert [cache.entries for cache in await stores.list_caches(url)] == [19]
        refused = {each["object"] for node in nodes for each in node.command("ACL LOG")}
        assert refused <= {"client|setinfo"}


async def test_a_full_redis_is_not_mistaken_for_another_store(own_redis, connect):
    await put(connect(own_redis.url), "users", KEYS)
    own_redis.command("CONFIG", "SET", "maxmemory", 1)
    with pytest.raises(StoreError, match="is full"):
        await stores.move(f"{own_redis.url}#users", f"{own_redis.url}/0#users", overwrite=True)
    assert own_redis.command("DBSIZE") == len(KEYS)
