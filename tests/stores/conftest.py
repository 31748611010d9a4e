import uuid

import pytest

from tests.stores.servers import RedisCluster, RedisServer

SERVER_FIXTURES = {"redis": "redis_server", "rediss": "secure_redis", "cluster": "redis_cluster"}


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
