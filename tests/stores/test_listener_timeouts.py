"""A store may use timeouts while it listens. Each cancels the listening task for a moment."""

import asyncio
import contextlib
import math
import uuid

from dataloader import DataLoader
from dataloader.stores.memory import MemoryStore


class PollingStore(MemoryStore):
    async def notices(self):
        yield b""
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0):
                    await asyncio.Event().wait()


async def test_a_timeout_in_notices_is_not_taken_for_the_end_of_the_loop():
    async def echo(items, emit):
        for item in items:
            emit(item, item)

    store = PollingStore(f"memory://{uuid.uuid4().hex}")
    async with DataLoader(echo, name="numbers", store=store, ttl=math.inf) as loader:
        for item in range(20):
            for _ in range(item):  # so that batches start at every step of the polling
                await asyncio.sleep(0)
            await loader.load(item)
    assert [cache.entries for cache in await store.list_caches()] == [20]
