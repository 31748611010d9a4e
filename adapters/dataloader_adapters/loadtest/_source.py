"""A made-up source, for trying the harness and the loader's options without one's own."""

import asyncio
from random import Random
from typing import Any

from dataloader import DataLoader, Emit


def simulated_loader(
    latency: float, capacity: int, failure_rate: float, seed: int, /, **options: Any
) -> DataLoader[Any, Any]:
    """Each call takes `latency` on one of `capacity` connections, and may then fail whole."""
    connections = asyncio.Semaphore(capacity)
    random = Random(f"failures {seed}").random

    async def request_data(items: list[Any], emit: Emit[Any, Any]) -> None:
        async with connections:
            await asyncio.sleep(latency)
        if random() < failure_rate:
            raise ConnectionError("the simulated source failed")
        emit.many(zip(items, items, strict=True))

    return DataLoader(request_data, **options)
