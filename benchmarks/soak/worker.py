"""One process of an application: clients that load, cancel, invalidate and refresh at random."""

import asyncio
import contextlib
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.synchronize import Barrier
from typing import Any

from benchmarks.soak.findings import Findings
from benchmarks.soak.oracle import (
    CALL_TIMEOUT,
    SHORT_TTL,
    STALE_WINDOW,
    Board,
    Floor,
    Oracle,
    is_short_lived,
)
from benchmarks.soak.source import CHANGING_ITEMS, Pool, QueryFailed, Row, Source
from dataloader import DataLoader, Emit, NotFound, Retry, StoreError

CLIENTS = 48  # between all the workers
LONGEST_PAUSE = 0.02
CONNECTIONS = 16
SOURCE_FAULTS = (QueryFailed, ConnectionError, TimeoutError)
STORE_TIMEOUT = 1
LONG_TTL = 600


@dataclass(frozen=True)
class Plan:
    source: Source
    store: str | None
    seconds: float
    seed: int
    board: Board
    workers: int
    barrier: Barrier  # for the start, the end of the changes and the end of the last loads


async def work(plan: Plan, index: int) -> Findings:
    findings = Findings()
    async with findings.nothing_left_behind():
        await _Worker(plan, index, findings).run()
    return findings


class _Worker:
    def __init__(self, plan: Plan, index: int, findings: Findings) -> None:
        self._plan, self._index, self._findings = plan, index, findings
        self._random = random.Random(f"{plan.seed} {index}")
        self._oracle = Oracle(plan.source.versions, plan.board, index, findings)
        self._readers = Pool(plan.source.port, CONNECTIONS)
        self._writers = Pool(plan.source.port, 2)
        self._loader = self._build_loader()

    def _build_loader(self) -> DataLoader[int, Row]:
        return DataLoader(
            self._request_rows,
            name="rows",
            store=self._plan.store,
            store_timeout=STORE_TIMEOUT,
            ttl=LONG_TTL,
            stale_while_revalidate=STALE_WINDOW,
            stale_if_error=STALE_WINDOW,
            max_cache_size=CHANGING_ITEMS // 2,
            max_batch_size=16,
            max_concurrency=CONNECTIONS // 2,
            cancel_abandoned=self._index % 2 == 1,
            timeout=CALL_TIMEOUT,
            retry=Retry(attempts=2, backoff=0.02),
        )

    async def _request_rows(self, items: list[int], emit: Emit[int, Row]) -> None:
        def receive(rows: list[Any]) -> None:
            for row in rows:
                if is_short_lived(row[0]):
                    emit(row[0], tuple(row), ttl=SHORT_TTL)
                else:
                    emit(row[0], tuple(row))

        await self._readers.read(items, receive)

    async def run(self) -> None:
        plan, findings, loader = self._plan, self._findings, self._loader
        await self._meet()
        follower = asyncio.create_task(self._oracle.follow(loader))
        end = time.monotonic() + plan.seconds
        clients = [self._client(end) for _ in range(CLIENTS // plan.workers)]
        await asyncio.gather(findings.watch_memory(plan.seconds), *clients)
        if plan.store is not None:
            await findings.eventually("store never recovers", lambda: self._oracle.unsettled)
        await self._meet()
        await self._load_everything()
        await self._meet()
        follower.cancel()
        await findings.expect_idle(loader)
        stats = loader.stats()
        findings.counts["retries"] = stats.retries
        findings.counts["store hits"] = stats.store_hits
        findings.counts["store errors"] = stats.store_errors
        if plan.store is not None:  # Without a store, an idle loader must hold no task as it is.
            async with findings.in_time("aclose"):
                await loader.aclose()
        self._readers.close()
        self._writers.close()

    async def _meet(self) -> None:
        await asyncio.to_thread(self._plan.barrier.wait)

    async def _client(self, end: float) -> None:
        shares = {
            self._load: 25,
            self._load_many: 30,
            self._stream: 10,
            self._cancel: 15,
            self._invalidate: 10,
            self._refresh: 5,
            self._load_from_new_loader: 5,
            self._invalidate_all: 0.002,
        }
        while time.monotonic() < end:
            [action] = self._random.choices(list(shares), list(shares.values()))
            async with self._findings.in_time(action.__name__.lstrip("_")):
                try:
                    await action()
                except SOURCE_FAULTS:
                    self._findings.counts["source faults"] += 1
            await asyncio.sleep(self._random.uniform(0, LONGEST_PAUSE))

    async def _load_everything(self) -> None:
        """All invalidations have had their time, so nothing old may be left anywhere."""
        async with self._findings.in_time("the last loads"):
            held = [item for item in range(CHANGING_ITEMS) if self._loader.peek(item)]
            await self._checked(self._loader, held, self._oracle.floor)
            await self._checked(self._loader, list(range(CHANGING_ITEMS)), self._oracle.floor)

    # Choosing items

    def _changing_item(self) -> int:
        return int((CHANGING_ITEMS + 1) ** self._random.random()) - 1  # about Zipf

    def _items(self) -> list[int]:
        """One in ten is never seen again, which shows anything that is kept for each item."""
        rng = self._random
        return [
            rng.randrange(CHANGING_ITEMS, 2**40) if rng.random() < 0.1 else self._changing_item()
            for _ in range(rng.randint(1, 20))
        ]

    def _items_to_change(self) -> list[int]:
        return list({self._changing_item() for _ in range(self._random.randint(1, 4))})

    # Reading

    def _check(self, item: int, answer: Any, floor: Floor, asked_at: float) -> None:
        if isinstance(answer, SOURCE_FAULTS):
            self._findings.counts["source faults"] += 1
        elif isinstance(answer, BaseException) and not isinstance(answer, NotFound):
            self._findings.fail("unexpected exception", f"item {item} gave {answer!r}")
        else:
            self._oracle.check(item, answer, floor, asked_at)

    async def _checked(
        self, loader: DataLoader[int, Row], items: list[int], floor_of: Callable[[int], Floor]
    ) -> None:
        floors, now = list(map(floor_of, items)), time.monotonic()
        answers = await loader.load_many(items, return_exceptions=True)
        for item, answer, floor in zip(items, answers, floors, strict=True):
            self._check(item, answer, floor, now)

    async def _load(self, item: int | None = None) -> None:
        item = self._changing_item() if item is None else item
        floor, now = self._oracle.floor(item), time.monotonic()
        try:
            self._check(item, await self._loader.load(item), floor, now)
        except (NotFound, *SOURCE_FAULTS) as error:
            self._check(item, error, floor, now)

    async def _load_many(self) -> None:
        await self._checked(self._loader, self._items(), self._oracle.floor)

    async def _stream(self) -> None:
        items = self._items()
        floors, now = {item: self._oracle.floor(item) for item in items}, time.monotonic()
        async for item, answer in self._loader.stream(items, return_exceptions=True):
            self._check(item, answer, floors.pop(item), now)
        if floors:
            self._findings.fail("wrong answer", f"a stream left out {list(floors)}")

    async def _load_from_new_loader(self) -> None:
        floor_of = self._oracle.floor_of_store if self._plan.store else self._oracle.floor
        async with self._build_loader() as loader:
            await self._checked(loader, self._items(), floor_of)

    async def _cancel(self) -> None:
        """Leave while the items are queued, being read from the store, or being fetched."""
        read = self._random.choice((self._load, self._load_many, self._stream))
        task = asyncio.ensure_future(read())
        await asyncio.sleep(self._random.choice((0, self._random.uniform(0, 0.01))))
        self._findings.counts["cancellations"] += task.cancel()
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    # Changing

    async def _invalidate(self, *, everything: bool = False) -> None:
        versions = await self._writers.commit(self._items_to_change())
        try:
            await (
                self._loader.invalidate_all() if everything else self._loader.invalidate(versions)
            )
        except StoreError:
            self._oracle.invalidated(versions, delivered=False)
        else:
            self._oracle.invalidated(versions, delivered=True)
        self._findings.counts["invalidations"] += 1
        await self._load(next(iter(versions)))

    async def _invalidate_all(self) -> None:
        await self._invalidate(everything=True)

    async def _refresh(self) -> None:
        versions = await self._writers.commit(self._items_to_change())
        with contextlib.suppress(StoreError):
            await self._loader.refresh(versions)
            self._oracle.refreshed(versions)
            self._findings.counts["refreshes"] += 1
            await self._load(next(iter(versions)))
