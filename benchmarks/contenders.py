"""The loaders that are compared, each on the same source, which does no I/O."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Protocol, cast

import aiodataloader
import strawberry.dataloader
from async_lru import alru_cache
from cachetools import LRUCache

from dataloader import DataLoader, Emit

# Built ahead, so that neither the time nor the memory of items and values is anyone's cost.
ITEMS = list(range(100_000))
VALUES = [f"value {item}" for item in ITEMS]

BATCH_BOUND = 64  # Our default; the peers have no bound unless given one.
TTL = 3600  # Nothing expires during a sample; the cost is in keeping and checking the time.


class Loader(Protocol):
    @property
    def load(self) -> Callable[[int], Awaitable[str]]: ...

    def load_many(self, items: list[int], /) -> Awaitable[list[str]]: ...


@dataclass(frozen=True)
class Contender:
    name: str
    build: Callable[[], Loader]
    build_with_cache_size: Callable[[int], Loader]


async def emit_each(items: list[int], emit: Emit[int, str]) -> None:
    for item in items:
        emit(item, VALUES[item])


async def return_list(items: list[int]) -> list[str]:
    return [VALUES[item] for item in items]


async def return_one(item: int) -> str:
    return VALUES[item]


class StrawberryLRU(LRUCache[int, Any]):
    """Strawberry's cache interface by aliases, which spare it a wrapper's extra call."""

    set = LRUCache.__setitem__
    delete = LRUCache.__delitem__


class AsyncLRU:
    """A function cached by async-lru, with a `ttl`. It has no batches."""

    def __init__(self, size: int = len(ITEMS)) -> None:
        self.load = alru_cache(maxsize=size, ttl=TTL)(return_one)

    def load_many(self, items: list[int]) -> Awaitable[list[str]]:
        return asyncio.gather(*map(self.load, items))


OURS = Contender(
    "dataloader-engine",
    lambda: DataLoader(emit_each),
    lambda size: DataLoader(emit_each, max_cache_size=size),
)

OURS_WITH_TTL = Contender(
    OURS.name,
    lambda: DataLoader(emit_each, ttl=TTL),
    lambda size: DataLoader(emit_each, ttl=TTL, max_cache_size=size),
)

# Options of the kind that most programs set. They change none of the work, so only their
# checking shows.
OURS_WITH_OPTIONS = Contender(
    OURS.name,
    lambda: DataLoader(emit_each, name="users", max_batch_size=BATCH_BOUND, max_concurrency=8),
    OURS.build_with_cache_size,
)

PEERS = (
    Contender(
        "aiodataloader",
        lambda: aiodataloader.DataLoader(return_list, max_batch_size=BATCH_BOUND),
        lambda size: aiodataloader.DataLoader(
            return_list, max_batch_size=BATCH_BOUND, cache_map=LRUCache(size)
        ),
    ),
    Contender(
        "Strawberry",
        lambda: strawberry.dataloader.DataLoader(return_list, max_batch_size=BATCH_BOUND),
        lambda size: strawberry.dataloader.DataLoader(
            return_list, max_batch_size=BATCH_BOUND, cache_map=cast(Any, StrawberryLRU(size))
        ),
    ),
)

ASYNC_LRU = Contender("async-lru", AsyncLRU, AsyncLRU)
