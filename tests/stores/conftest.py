import contextlib
import uuid
from types import SimpleNamespace

import pytest

from dataloader.stores.registry import open_store
from tests.stores.servers import HOST, RedisCluster, RedisServer, Sentinel

SERVER_FIXTURES = {"redis": "redis_server", "rediss": "secure_redis", "cluster": "redis_cluster"}
SERVER_FIXTURES |= {"secure cluster": "secure_cluster", "sentinel": "watched_redis"}


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    """Shared by every test: one that stops or freezes its server takes `own_redis`."""
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def secure_redis(tmp_path_factory):
    """With TLS, and a password that a URL has to escape."""
    with RedisServer(tmp_path_factory.mktemp("rediss"), password="s3cr@t/#pw", tls=True) as server:
        yield server


@pytest.fixture(scope="session")
def redis_cluster(tmp_path_factory):
    with RedisCluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def secure_cluster(tmp_path_factory):
    with RedisCluster(tmp_path_factory.mktemp("cluster"), tls=True) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def watched_redis(tmp_path_factory):
    """Reached through a sentinel, which has a password of its own."""
    folder = tmp_path_factory.mktemp("watched")
    with (
        RedisServer(folder / "primary", password="s3cret") as primary,
        Sentinel(folder / "sentinel", primary, password="0ther") as sentinel,
    ):
        url = f"redis+sentinel://:s3cret@{HOST}:{sentinel.port}/cache/2?sentinel_password=0ther"
        yield SimpleNamespace(
            url=url, flush=primary.flush, cut_subscriptions=primary.cut_subscriptions
        )


@pytest.fixture
async def connect():
    """`connect(url)` opens a store, which is closed after the test."""
    async with contextlib.AsyncExitStack() as stack:

        def connect(url):
            store = open_store(url)
            stack.push_async_callback(store.aclose)
            return store

        yield connect


@pytest.fixture
def own_redis(tmp_path):
    with RedisServer(tmp_path / "redis") as server:
        yield server


@pytest.fixture(params=["memory", "sqlite", *SERVER_FIXTURES])
def store_url(request, tmp_path):
    """An empty store of each kind. Choose some with `parametrize(..., indirect=True)`."""
    if request.param == "memory":
        return f"memory://{uuid.uuid4().hex}"
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'store.db'}"
    server = request.getfixturevalue(SERVER_FIXTURES[request.param])
    server.flush()
    return server.url
