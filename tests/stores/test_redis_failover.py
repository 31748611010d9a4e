"""The primary changes, or a cluster changes its shape, under a store that is in use."""

import asyncio
import contextlib

import pytest
from redis.exceptions import ReadOnlyError, RedisError

from dataloader import StoreError
from dataloader.stores import Entry, Lease
from dataloader_adapters.redis._cluster_walk import Nodes
from tests.ports import reserved_port
from tests.stores.servers import (
    HOST,
    SLOTS,
    RedisCluster,
    RedisServer,
    Sentinel,
    wait_until,
)
from tests.stores.test_redis import KEYS, put


@pytest.fixture
def pair(tmp_path):
    with RedisServer(tmp_path / "old") as old, RedisServer(tmp_path / "new") as new:
        new.follow(old)
        yield old, new


@contextlib.asynccontextmanager
async def one_address(server):
    """As a name in DNS: each new connection goes to `front.server`, and the open ones stay."""

    async def pour(reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(2**16):
                writer.write(data)

    async def forward(reader, writer):
        tasks.add(asyncio.current_task())
        with contextlib.suppress(asyncio.CancelledError), contextlib.closing(writer):
            far_reader, far_writer = await asyncio.open_connection(HOST, front.server.port)
            await asyncio.gather(pour(reader, far_writer), pour(far_reader, writer))

    tasks = set()
    front = await asyncio.start_server(forward, HOST, 0)
    front.server, front.url = server, f"redis://{HOST}:{front.sockets[0].getsockname()[1]}"
    try:
        yield front
    finally:
        front.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks)


def swap(old, new):
    """The old primary is demoted, and hears nothing from the new one."""
    wait_until(lambda: new.command("DBSIZE") == old.command("DBSIZE"), "the replica")
    new.command("REPLICAOF", "NO", "ONE")
    old.command("REPLICAOF", HOST, reserved_port())


async def cleared(store):
    return sum([count async for count in store.clear("users")])


async def eventually(operation):
    async with asyncio.timeout(30):
        while True:
            with contextlib.suppress(TimeoutError, RedisError, StoreError):
                return await asyncio.wait_for(operation(), 0.25)
            await asyncio.sleep(0.05)


# Behind one address


@pytest.mark.parametrize("whole", [False, True], ids=["invalidate", "clear"])
async def test_the_first_write_after_a_failover_reaches_the_new_primary(whole, pair, connect):
    old, new = pair
    async with one_address(old) as front:
        store = connect(front.url)
        await asyncio.gather(*(put(store, "users", [key]) for key in KEYS))
        swap(old, new)
        front.server = new
        await put(connect(new.url), "users", [b"later"])
        await (cleared(store) if whole else store.invalidate("users", [*KEYS, b"later"], b""))
    assert new.command("DBSIZE") == 0


@pytest.mark.parametrize("whole", [False, True], ids=["notice", "clear"])
async def test_a_change_with_nothing_to_delete_on_a_demoted_node_leaves_it(whole, pair, connect):
    (old, new), notices = pair, []
    async with one_address(old) as front:
        store, other = connect(front.url), connect(new.url)
        await store.list_caches()
        swap(old, new)
        front.server = new
        await put(other, "users", KEYS)
        async with contextlib.aclosing(other.subscribe_to_notices(notices.append)) as subscription:
            await subscription.catch_up(["users"])
            assert not whole or await cleared(store) == len(KEYS)
            await store.invalidate("users", [], b"notice")
            await subscription.catch_up(["users"])
    assert notices == [b"notice"]


async def test_a_process_that_only_reads_leaves_a_demoted_node(pair, connect):
    old, new = pair
    async with one_address(old) as front:
        store = connect(front.url)
        await put(store, "users", KEYS)
        async with contextlib.aclosing(store.subscribe_to_notices(print)) as subscription:
            await subscription.catch_up(["users"])
            swap(old, new)
            front.server = new
            new.flush()
            with pytest.raises(ReadOnlyError):
                await subscription.catch_up(["users"])
        assert {type(answer) for answer in await store.read("users", b"", KEYS, 5)} == {Lease}


async def test_reads_leave_a_demoted_node_although_the_address_was_slow_to_follow(pair, connect):
    old, new = pair
    async with one_address(old) as front:
        store = connect(front.url)
        await put(store, "users", KEYS)
        swap(old, new)
        new.flush()
        async with contextlib.aclosing(store.subscribe_to_notices(print)) as subscription:
            with pytest.raises(ReadOnlyError):
                await subscription.catch_up(["users"])
        assert await store.read("users", b"", KEYS, 5) == KEYS
        front.server = new
        async with contextlib.aclosing(store.subscribe_to_notices(print)) as subscription:
            await subscription.catch_up(["users"])
            assert {type(answer) for answer in await store.read("users", b"", KEYS, 5)} == {Lease}


# Sentinel


@pytest.mark.parametrize("failure", ["stop", "freeze", "none"])
async def test_sentinel_is_followed_through_a_failover(failure, pair, tmp_path, connect):
    (old, new), notices = pair, []
    with Sentinel(tmp_path / "sentinel", old) as sentinel:
        url = f"redis+sentinel://{HOST}:{sentinel.port}/cache"
        reader, writer = connect(url), connect(url)
        await put(writer, "users", KEYS)
        assert await reader.read("users", b"", KEYS, 5) == KEYS
        sentinel.wait_for_replica()
        wait_until(lambda: new.command("DBSIZE") == len(KEYS), "the replica")
        async with contextlib.aclosing(reader.subscribe_to_notices(notices.append)) as subscription:
            await subscription.catch_up(["users"])
            if failure == "none":  # the old primary goes on as one, for some seconds
                sentinel.command("SENTINEL", "FAILOVER", "cache")
            else:
                getattr(old, failure)()
            wait_until(lambda: sentinel.primary_port() == new.port, "the failover")
            with pytest.raises((StoreError, RedisError, TimeoutError)):
                await asyncio.wait_for(subscription.catch_up(["users"]), 0.5)
        async with contextlib.aclosing(reader.subscribe_to_notices(notices.append)) as subscription:
            await subscription.catch_up(["users"])
            await eventually(lambda: writer.invalidate("users", KEYS, b"notice"))
            await subscription.catch_up(["users"])
        assert (new.command("DBSIZE"), notices) == (0, [b"notice"])
        assert {type(answer) for answer in await reader.read("users", b"", KEYS, 5)} == {Lease}


async def test_sentinels_that_are_down_or_silent_are_passed_over(own_redis, tmp_path, connect):
    with Sentinel(tmp_path / "1", own_redis) as silent, Sentinel(tmp_path / "2", own_redis) as well:
        silent.freeze()
        hosts = ", ".join(f"{HOST}:{port}" for port in (reserved_port(), silent.port, well.port))
        store = connect(f"redis+sentinel://{hosts}/cache")
        await eventually(lambda: put(store, "users", KEYS))
        assert own_redis.command("DBSIZE") == len(KEYS)
        with pytest.raises(StoreError, match=r"'cahce' .*watches no service of that name"):
            await connect(f"redis+sentinel://{HOST}:{well.port}/cahce").list_caches()


# Cluster


@pytest.mark.parametrize("finish", [True, False], ids=["moved", "still moving"])
@pytest.mark.parametrize("when", ["before", "during"])
async def test_clearing_finds_keys_on_a_node_that_has_joined(when, finish, tmp_path, connect):
    with RedisCluster(tmp_path) as cluster:
        store = connect(cluster.url)
        await put(store, "users", KEYS[:24])
        founders = list(cluster.nodes)
        async with contextlib.aclosing(store.clear("users")) as steps:
            count = await anext(steps) if when == "during" else 0
            joiner = cluster.add_node()
            for node in founders:
                cluster.migrate(node, joiner, finish=finish)
            assert joiner.command("DBSIZE") == 24 - count > 0
            count += sum([step async for step in steps])
        assert (count, [node.command("DBSIZE") for node in cluster.nodes]) == (24, [0] * 4)


async def test_keys_are_followed_as_they_migrate_and_no_node_is_passed_over(tmp_path, connect):
    with RedisCluster(tmp_path) as cluster:
        store, keys = connect(cluster.url), KEYS[:12]
        await put(store, "users", keys)
        joiner = cluster.add_node()
        for node, finish in zip(cluster.nodes, [False, True], strict=False):
            cluster.migrate(node, joiner, finish=finish)
            assert await store.read("users", b"", keys, 5) == keys
        cluster.nodes[2].stop()
        with pytest.raises(RedisError):
            await cleared(store)


async def test_a_lease_is_given_up_while_its_slot_migrates(tmp_path, connect):
    with RedisCluster(tmp_path) as cluster:
        store = connect(cluster.url)
        [lease] = await store.read("users", b"", [b"key"], 5)
        slot = cluster.nodes[0].command("CLUSTER", "KEYSLOT", "dataloader:1:users:key")
        source, target = cluster.nodes[slot * 3 // SLOTS], cluster.nodes[slot * 3 // SLOTS - 1]
        target.command("CLUSTER", "SETSLOT", slot, "IMPORTING", source.command("CLUSTER", "MYID"))
        source.command("CLUSTER", "SETSLOT", slot, "MIGRATING", target.command("CLUSTER", "MYID"))
        assert await store.write("users", [Entry(b"key", b"", None, 0, lease)]) == [True]


async def test_a_cluster_outlives_the_node_that_its_url_names(tmp_path, connect):
    with RedisCluster(tmp_path) as cluster:
        named = cluster.add_node()
        store = connect(f"redis+cluster://{HOST}:{named.port}")
        await put(store, "users", KEYS)
        named.command("CLUSTER", "RESET")  # as `redis-cli --cluster del-node` leaves it
        for _ in range(40):
            await store._server().reconnect()
            await put(store, "users", KEYS[:1])
        named.stop()
        await store._server().reconnect()
        assert await store.read("users", b"", KEYS, 5) == KEYS


async def test_a_cluster_is_found_by_any_of_several_nodes(redis_cluster, own_redis, connect):
    redis_cluster.flush()
    ports = own_redis.port, redis_cluster.nodes[1].port
    own_redis.stop()
    store = connect("redis+cluster://" + ",".join(f"{HOST}:{port}" for port in ports))
    await put(store, "users", KEYS)
    assert await cleared(store) == len(KEYS)


@pytest.mark.parametrize(("preferred", "host"), [("ip", HOST), ("hostname", "localhost")])
async def test_a_joining_node_is_named_as_the_others_are(preferred, host, tmp_path, connect):
    """Clients may be able to resolve only that name, and a certificate may have only that."""

    def is_named_to(node):
        with node.client(protocol=2) as client:
            return client.execute_command("CLUSTER", "NODES").count(b",localhost") == 4

    with RedisCluster(tmp_path) as cluster:
        cluster.add_node()
        for node in cluster.nodes:
            node.command("CONFIG", "SET", "cluster-announce-hostname", "localhost")
            node.command("CONFIG", "SET", "cluster-preferred-endpoint-type", preferred)
            node.command("CONFIG", "SET", "cluster-node-timeout", 1000)  # to spread it sooner
        wait_until(lambda: all(map(is_named_to, cluster.nodes)), "the names to spread")
        store = connect(cluster.url.replace(HOST, host))
        await put(store, "users", KEYS)
        assert await cleared(store) == len(KEYS)
        assert set(store._server()._nodes) == {(host, node.port) for node in cluster.nodes}


async def test_clearing_finds_an_importer_that_only_its_source_has_heard_of(
    tmp_path, connect, monkeypatch
):
    async def behind_on_gossip(nodes, node):
        knows = node.port in (source.port, joiner.port)
        return [each for each in await members(nodes, node) if knows or each.port != joiner.port]

    with RedisCluster(tmp_path) as cluster:
        store, joiner, members = connect(cluster.url), cluster.add_node(), Nodes._members
        await put(store, "users", KEYS[:12])
        guide = joiner.command("CLUSTER", "KEYSLOT", "dataloader:1:notices") * 3 // SLOTS
        source = cluster.nodes[(guide + 1) % 3]
        cluster.migrate(source, joiner, finish=False)
        assert joiner.command("DBSIZE") > 0
        monkeypatch.setattr(Nodes, "_members", behind_on_gossip)
        assert await cleared(store) == 12
