"""The highest rate of requests that each loader holds at a p99 of 50 ms, and what stops it there.

Run with `python -m benchmarks.capacity`. It starts the soak's source, without faults, on loopback.
"""

import asyncio
import contextlib
import gc
import selectors
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any, cast

import aiodataloader
import psutil
import strawberry.dataloader
from cachetools import LRUCache

from benchmarks.contenders import BATCH_BOUND, StrawberryLRU
from benchmarks.harness import check, describe_machine, print_header, print_row
from benchmarks.soak.source import Behaviour, Pool, Source, running_source
from dataloader import DataLoader, Emit
from dataloader_adapters import loadtest

LATENCY, CONNECTIONS, CACHE_SIZE = 0.005, 16, 10_000
WORKLOAD = loadtest.Workload(population=1_000_000, zipf=1.0, items_per_request=20)
THRESHOLDS = loadtest.Thresholds(max_p99=0.05, max_error_rate=0)
WARMUP, DURATION, SECONDS_FOR_EACH = 1.5, 3, 45
EXHAUSTED = 0.9  # the share of a resource at which it counts as having run out
STARVED = 0.1  # the share of a trial for which the loop may have had work and no CPU


class Client:
    """The calls to the source that the contenders are built on."""

    def __init__(self, port: int) -> None:
        self.pool = Pool(port, CONNECTIONS)
        self.items_fetched = 0

    async def rows(self, items: list[int]) -> list[Any]:
        """In the order asked, which spares the peers the usual sorting."""
        rows: list[Any] = []
        await self.pool.read(items, rows.extend)
        self.items_fetched += len(items)
        return rows

    async def emit_rows(self, items: list[int], emit: Emit[int, Any]) -> None:
        emit.many(zip(items, await self.rows(items), strict=True))


@dataclass(frozen=True)
class QueryPerRequest:
    client: Client

    async def load_many(self, items: list[int]) -> list[Any]:
        return await self.client.rows(items)


@dataclass(frozen=True)
class QueryPerItem:
    client: Client

    async def load_many(self, items: list[int]) -> list[Any]:
        answers = await asyncio.gather(*(self.client.rows([item]) for item in items))
        return [row for [row] in answers]


@dataclass(frozen=True)
class Contender:
    name: str
    build: Callable[[Client], Any]
    start_rate: float = 1_000


CONTENDERS = (
    Contender(
        "dataloader-engine",
        lambda client: DataLoader(
            client.emit_rows,
            max_batch_size=BATCH_BOUND,
            max_cache_size=CACHE_SIZE,
            max_concurrency=CONNECTIONS,
        ),
    ),
    Contender(
        "aiodataloader",
        lambda client: aiodataloader.DataLoader(
            client.rows, max_batch_size=BATCH_BOUND, cache_map=LRUCache(CACHE_SIZE)
        ),
    ),
    Contender(
        "Strawberry",
        lambda client: strawberry.dataloader.DataLoader(
            client.rows, max_batch_size=BATCH_BOUND, cache_map=cast(Any, StrawberryLRU(CACHE_SIZE))
        ),
    ),
    Contender("no loader, a query a request", QueryPerRequest),
    Contender("no loader, a query an item", QueryPerItem, start_rate=50),
)


class TimedSelector(selectors.DefaultSelector):
    """Counts the time for which the event loop has nothing to do."""

    idle_seconds = 0.0

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        began = time.monotonic()
        events = super().select(timeout)
        if timeout != 0:
            self.idle_seconds += time.monotonic() - began
        return events


@dataclass(frozen=True)
class Usage:
    """Over the measured part of a trial. All but the last are shares of what there is."""

    connections: float
    source_cpu: float
    loop_busy: float
    loop_cpu: float
    items_per_query: float


class Trials:
    """Builds a contender for each trial, on new connections, and measures what it uses."""

    def __init__(self, contender: Contender, source: Source, selector: TimedSelector) -> None:
        self.usages: list[Usage | None] = []
        self._contender, self._source, self._selector = contender, source, selector

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[Any]:
        client, tasks = Client(self._source.port), asyncio.all_tasks()
        loader = self._contender.build(client)
        rows = await loader.load_many([3, 1, 3, 2])
        check([row[0] for row in rows], expect=[3, 1, 3, 2])
        measuring = asyncio.create_task(self._measure(client))
        try:
            yield loader
            await asyncio.wait([measuring], timeout=0.1)
        finally:
            self.usages.append(measuring.result() if measuring.done() else None)
            # The peers cannot be closed, and their backlog must not slow the next trial.
            while left := asyncio.all_tasks() - tasks:
                for task in left:
                    task.cancel()
                await asyncio.gather(*left, return_exceptions=True)
            client.pool.close()

    async def _measure(self, client: Client) -> Usage:
        source = psutil.Process(self._source.pid)

        def totals() -> tuple[float, ...]:
            return (
                time.monotonic(),
                client.pool.busy_seconds / CONNECTIONS,
                sum(source.cpu_times()[:2]),
                self._selector.idle_seconds,
                time.thread_time(),
                client.items_fetched,
                client.pool.queries,
            )

        end = time.monotonic() + WARMUP + DURATION
        await asyncio.sleep(WARMUP)
        before = totals()
        await asyncio.sleep(end - time.monotonic())
        seconds, held, source_cpu, idle, cpu, items, queries = (
            after - start for after, start in zip(totals(), before, strict=True)
        )
        return Usage(
            connections=held / seconds,
            source_cpu=source_cpu / seconds,
            loop_busy=1 - idle / seconds,
            loop_cpu=cpu / seconds,
            items_per_query=items / max(queries, 1),
        )


def what_ran_out(report: loadtest.Report, usage: Usage) -> str:
    # The loop comes first: one that is behind also holds its connections for longer.
    if usage.loop_busy - usage.loop_cpu > STARVED:
        return "unclear: the machine was busy"
    if usage.loop_busy >= EXHAUSTED:
        return "driver" if report.driver.own_cpu > usage.loop_cpu / 2 else "loader's CPU"
    if usage.source_cpu >= EXHAUSTED:
        return "source's CPU"
    if usage.connections >= EXHAUSTED:
        return "source's connections"
    return "nothing: a pause broke the p99"


def describe_limit(report: loadtest.Report, usage: Usage) -> list[str]:
    own = report.driver.own_cpu
    shares = usage.connections, usage.source_cpu, max(0, usage.loop_cpu - own), own
    return [
        f"{report.rate:,.0f}",
        f"{usage.items_per_query:.1f}",
        *(f"{share:.0%}" for share in shares),
        what_ran_out(report, usage),
    ]


async def search(contender: Contender, source: Source, selector: TimedSelector) -> list[str]:
    """A row of the table. If time runs out, the rates held and failed are further apart."""
    trials, stop = Trials(contender, source, selector), asyncio.Event()
    timer = asyncio.get_running_loop().call_later(SECONDS_FOR_EACH, stop.set)
    capacity = await loadtest.find_max_rate(
        trials.opened,
        WORKLOAD,
        THRESHOLDS,
        start_rate=contender.start_rate,
        warmup=WARMUP,
        duration=DURATION,
        grace=0.25,
        stop=stop,
    )
    timer.cancel()
    p99 = f"{capacity.held.latency.p99 * 1000:.0f} ms" if capacity.held else ""
    row = [contender.name, f"{capacity.rate:,.0f}", p99]
    for report, usage in zip(capacity.trials, trials.usages, strict=True):
        if report is capacity.failed and usage is not None:
            return row + describe_limit(report, usage)
    return row + [""] * 6 + ["not measured"]


def main() -> None:
    print(f"{describe_machine()}. The columns after 'failed at' describe that trial.")
    print_header(
        *("requests a second", "held", "p99", "failed at", "items a query", "connections busy"),
        *("source CPU", "loader and client CPU", "driver CPU", "what ran out"),
    )
    gc.freeze()  # Nobody's collections should pay for the others' imports.
    with running_source(Behaviour(latency=LATENCY)) as source:
        for contender in CONTENDERS:
            print_row(*measure(contender, source))


def measure(contender: Contender, source: Source) -> list[str]:
    selector = TimedSelector()
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selector)) as runner:
        return runner.run(search(contender, source, selector))


if __name__ == "__main__":
    main()
