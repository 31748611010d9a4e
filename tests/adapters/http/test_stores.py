"""A `RemoteLoader` with a store."""

from dataclasses import dataclass
from uuid import uuid4

from dataloader_adapters.http import RemoteLoader

from .servers import table_loader


@dataclass
class User:
    name: str


class UserCodec:
    def encode(self, user):
        return user.name.encode()

    def decode(self, data):
        return User(data.decode())


async def test_one_codec_serves_the_wire_and_the_store(serve, multiplex, caplog):
    table = {1: User("Ada")}
    options = {"name": "users", "store": f"memory://{uuid4()}", "ttl": 60}
    options |= {"codec": UserCodec(), "multiplex": multiplex, "store_timeout": 30}
    async with serve(table_loader(table, max_cache_size=0), codec=UserCodec()) as url:
        async with RemoteLoader(url, **options) as first:
            assert await first.load(1) == User("Ada")
        table[1] = User("Grace")
        async with RemoteLoader(url, **options) as second:
            assert await second.load(1) == User("Ada")
            assert (second.stats().store_hits, second.stats().batches) == (1, 0)
            await second.invalidate([1])
            assert await second.load(1) == User("Grace")
    assert "codec=" not in caplog.text
