"""What is particular to Redis: its keys, its channels, its connections and its clusters."""

import asyncio
import contextlib
import importlib
import math
import sys
import time

import pytest
import trio
from redis.exceptions import RedisError

from dataloader import DataLoader, StoreError
from dataloader.stores import CacheInfo, Entry, Lease
from dataloader_adapters.redis import RedisStore, _subscription
from tests.stores.servers import HOST, RedisCluster, RedisServer, wait_until

on_each = pytest.mark.parametrize("store_url", ["redis", "rediss", "cluster"], indirect=True)
KEYS = [b"%d" % number for number in range(60)]


@pytest.fixture
def quick_heartbeat(monkeypatch):
    monkeypatch.setattr(_subscription.Subscription, "interval", 0.05)


@contextlib.asynccontextmanager
async def listening(store):
    async with contextlib.aclosing(store.notices()) as notices:
        assert await anext(notices) == b""
        yield notices


async def put(store, name, keys, version=b"", expires_at=math.inf):
    """Store each key as its own record."""
    assert all(await store.write(name, [Entry(key, version, key, expires_at) for key in keys]))


async def echo(items, emit):
    for item in items:
        emit(item, item)


# Keys


async def test_the_layout_is_as_documented(own_redis, connect):
    await put(connect(own_redis.url), "a:b*", [b"{%}:"], version=b"v")
    with own_redis.client() as client:
        assert {key: client.hgetall(key) for key in client.scan_iter()} == {
            b"dataloader:1:a%3Ab%2A:%7B%25}:": {b"rv": b"{%}:", b"sv": b"\x7f\xf0" + bytes(14)}
        }


@on_each
async def test_names_and_keys_mean_nothing_to_redis(store_url, connect):
    names = ["user", "users", "user*", "*", "user:", "user%3A", "{user}", "[u]ser", "\\", "é"]
    names += ["notices", "\ud800"]
    keys = [b"", b"*", b":", b"s:", b"{", b"%7B", b"{a}", b"\xff\r\n\0"]
    store = connect(store_url)
    for name in names:
        await put(store, name, keys)
    for cleared, name in enumerate(names):
        assert {cache.name for cache in await store.list_caches()} == set(names[cleared:])
        assert sorted([e.key async for page in store.scan(name) for e in page]) == sorted(keys)
        assert sum([count async for count in store.clear(name)]) == len(keys)


async def test_a_cluster_spreads_a_name_despite_braces(redis_cluster, connect):
    redis_cluster.flush()
    await put(connect(redis_cluster.url), "{users}", [b"{tag}" + key for key in KEYS])
    assert min(node.command("DBSIZE") for node in redis_cluster.nodes) >= 10


async def test_a_key_expires_with_its_last_record_or_lease(own_redis, connect):
    store, now = connect(own_redis.url), time.time()

    def seconds_left():
        return own_redis.command("TTL", "dataloader:1:users:k")

    [lease] = await store.read("users", b"", [b"k"], 100)
    assert seconds_left() == pytest.approx(700, abs=20)
    await store.write("users", [Entry(b"k", b"", None, 0, lease)])
    assert own_redis.command("DBSIZE") == 0
    await put(store, "users", [b"k"], b"old", now + 200)
    await put(store, "users", [b"k"], b"new", now + 100)
    assert seconds_left() == pytest.approx(200, abs=20)
    await put(store, "users", [b"k"], b"old", 1e300)
    assert seconds_left() == -1
    await put(store, "users", [b"k"], b"old", now - 1)
    assert seconds_left() == pytest.approx(100, abs=20)
    assert own_redis.command("HLEN", "dataloader:1:users:k") == 2
    await store.read("users", b"", [b"k"], math.inf)
    assert seconds_left() > 0


async def test_listing_sends_no_record(own_redis, connect):
    store = connect(own_redis.url)
    await store.write("users", [Entry(b"k", b"", bytes(10**6), math.inf)])
    assert await store.list_caches() == [CacheInfo("users", 1, 10**6)]
    assert own_redis.command("INFO", "stats")["total_net_output_bytes"] < 10**4


async def test_damaged_keys_are_misses_and_others_keys_are_left(own_redis, connect):
    own_redis.command("SET", "dataloader:1:users:a", "text")
    own_redis.command("HSET", "dataloader:1:users:b", "s", "short", "r", "record")
    own_redis.command("MSET", "users:a", "theirs", "dataloader:2:users:a", "later")
    store = connect(own_redis.url)
    assert await store.list_caches() == []
    assert [type(x) for x in await store.read("users", b"", [b"a", b"b"], 5)] == [Lease, Lease]
    assert sum([count async for count in store.clear("users")]) == 2
    assert own_redis.command("DBSIZE") == 2


# Notices


async def test_databases_do_not_hear_each_other(own_redis, connect):
    first, tenth = connect(f"{own_redis.url}/1"), connect(f"{own_redis.url}?db=10")
    async with listening(first) as notices:
        await tenth.invalidate("users", [], b"tenth")
        await first.invalidate("users", [], b"first")
        assert await anext(notices) == b"first"


@pytest.mark.parametrize("kind", ["redis_server", "secure_redis", "redis_cluster"])
async def test_a_quiet_subscription_lasts_and_a_cut_one_raises(
    kind, request, connect, quick_heartbeat
):
    server = request.getfixturevalue(kind)
    store = connect(server.url)
    async with listening(store) as notices:
        heard = asyncio.ensure_future(anext(notices))
        assert not (await asyncio.wait([heard], timeout=0.4))[0]
        await store.invalidate("users", [], b"notice")
        assert await heard == b"notice"
        assert server.cut_subscriptions() >= 1
        with pytest.raises(RedisError):
            await anext(notices)


async def test_a_silent_subscription_raises(own_redis, connect, quick_heartbeat, monkeypatch):
    async with listening(connect(own_redis.url)) as notices:
        monkeypatch.setattr(_subscription, "SILENT_SECONDS", 0.1)
        own_redis.freeze()
        with pytest.raises(StoreError, match="silent"):
            await anext(notices)


# Connections


async def test_the_first_call_after_a_restart_works(own_redis, connect):
    store = connect(own_redis.url)
    await put(store, "users", KEYS)
    await asyncio.to_thread(own_redis.restart)
    await put(store, "users", KEYS)
    assert await store.read("users", b"", KEYS, 5) == KEYS


async def test_one_node_may_forget_the_scripts(redis_cluster, connect):
    store = connect(redis_cluster.url)
    await put(store, "users", KEYS)
    await store.read("users", b"", KEYS, 5)
    redis_cluster.nodes[1].command("SCRIPT", "FLUSH")
    assert await store.read("users", b"", KEYS, 5) == KEYS


@on_each
async def test_a_cancellation_at_any_step_leaves_no_answer_behind(store_url, connect):
    store = connect(store_url + ("&" if "?" in store_url else "?") + "max_connections=1")
    await put(store, "users", KEYS)
    for steps in range(40):
        reading = asyncio.ensure_future(store.read("users", b"", KEYS[:30], 5))
        for _ in range(steps):
            await asyncio.sleep(0)
        reading.cancel()
        await asyncio.wait([reading])
        assert await store.read("users", b"", KEYS[30:], 5) == KEYS[30:]


async def test_callers_queue_for_a_bounded_pool_which_closes(own_redis, connect):
    def connections():
        return own_redis.command("INFO", "clients")["connected_clients"] - 1

    store = connect(f"{own_redis.url}?max_connections=3")
    await put(store, "users", KEYS)
    own_redis.freeze()
    stuck = [asyncio.wait_for(store.read("users", b"", KEYS, 5), 0.05) for _ in range(50)]
    assert {type(x) for x in await asyncio.gather(*stuck, return_exceptions=True)} == {TimeoutError}
    own_redis.thaw()
    answers = await asyncio.gather(*(store.read("users", b"", [key], 5) for key in KEYS))
    assert answers == [[key] for key in KEYS]
    wait_until(lambda: connections() == 3, "the cancelled connections to close")
    await store.aclose()
    wait_until(lambda: connections() == 0, "the pool to close")


@pytest.mark.parametrize("failure", ["stop", "freeze"])
async def test_a_cluster_is_followed_through_a_failover(failure, tmp_path, connect):
    with RedisCluster(tmp_path) as cluster, RedisServer(tmp_path / "3", cluster=True) as replica:
        store = connect(cluster.url)
        await put(store, "users", KEYS)
        slot = cluster.nodes[0].command("CLUSTER", "KEYSLOT", "dataloader:1:notices")
        primary = cluster.nodes.pop(slot * 3 // 16_384)
        primary_id = primary.command("CLUSTER", "MYID")
        for node in primary, *cluster.nodes:
            node.command("CLUSTER", "MEET", HOST, replica.port, replica.bus_port)
        cluster.nodes.append(replica)
        cluster.wait_until_ready()
        replica.command("CLUSTER", "REPLICATE", primary_id)
        getattr(primary, failure)()
        replica.command("CLUSTER", "FAILOVER", "TAKEOVER")

        async with asyncio.timeout(20):
            while True:
                with contextlib.suppress(TimeoutError, RedisError):
                    await asyncio.wait_for(put(store, "users", KEYS), 0.25)
                    break
                await asyncio.sleep(0.05)
        assert replica.command("DBSIZE") > 0
        async with listening(store) as notices:
            await store.invalidate("users", [], b"notice")
            assert await anext(notices) == b"notice"


# Mistakes


@pytest.mark.parametrize(
    ("rest", "problem"),
    [
        ("://host/users", "the database must be a whole number"),
        ("://host/1?db=2", "different databases"),
        ("+cluster://host/1", "only database 0"),
        ("+sentinel://one,two", "name the service"),
        ("+sentinel://one,,two/cache", "the host or the port is not valid"),
        ("+sentinel://:secret@one:1,two:port/cache", "the host or the port is not valid"),
        ("+sentinel://one/cache/users", "the database must be a whole number"),
        ("://one:1,two:2", r"are for redis\+sentinel://"),
        ("://host?sentinel_password=secret", r"are for redis\+sentinel://"),
        ("://host:port", "the port is not valid"),
        ("://host?decode_responses=true", "'decode_responses' is not an option"),
        ("://host?max_connections=0", "1 or more"),
        ("://host?ssl_ca_certs=ca.pem", "use rediss://"),
        ("s://host?ssl=false", "always uses TLS"),
        ("s://host?ssl_cert_reqs=never", "none, optional or required"),
        ("s://host?ssl_check_hostname=perhaps", "true or false"),
        ("://:secret/secret@host", "write / as %2F"),
        ("://me:12/secret@host", "write / as %2F"),
        ("://me:12?secret=secret@host", "write / as %2F"),
        ("://me:12#secret@host", "write / as %2F"),
        ("://:[secret]@host", "write / as %2F"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(rest, problem):
    with pytest.raises(ValueError, match=problem) as caught:
        RedisStore(f"redis{rest}")
    assert "secret" not in str(caught.value)
    assert caught.value.__context__ is None


async def test_mistaken_servers_are_explained(secure_redis, redis_server, redis_cluster, caplog):
    problems = {
        secure_redis.url.replace("s3cr", "wrong-s3cr"): "invalid username-password",
        secure_redis.url.partition("?")[0]: "certificate verify failed",
        secure_redis.url.replace(HOST, "localhost"): "Hostname mismatch",
        redis_cluster.nodes[0].url: r"use redis\+cluster://",
        redis_server.url.replace("redis", "redis+cluster"): "Cluster mode is not enabled",
    }
    for url, problem in problems.items():
        async with DataLoader(echo, name="users", store=url, ttl=5, store_timeout=10) as loader:
            assert await loader.load_many([1, 2, 3]) == [1, 2, 3]
            with pytest.raises(StoreError, match=problem) as caught:
                await loader.invalidate([1, 2, 3])
        assert "s3cr" not in f"{caught.value}{caplog.text}"


def test_trio_is_told_what_to_use(redis_server, caplog):
    async def main():
        async with DataLoader(echo, name="users", store=redis_server.url, ttl=5) as loader:
            assert await loader.load(1) == 1
            with pytest.raises(StoreError, match="need asyncio; on Trio, use sqlite://"):
                await loader.invalidate([1])

    trio.run(main)
    assert "need asyncio" in caplog.text


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "redis.asyncio", None)
    monkeypatch.delitem(sys.modules, "dataloader_adapters.redis")
    with pytest.raises(ImportError, match=r"dataloader-engine\[redis\]"):
        importlib.import_module("dataloader_adapters.redis")
