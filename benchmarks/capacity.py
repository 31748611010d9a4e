"""The highest rate of requests that each loader holds at a p99 of 50 ms, and what stops it there.

Run with `python -m benchmarks.capacity`. It starts the soak's source, without faults, on loopback.
"""

import argparse
import asyncio
import gc
import math
import selectors
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, cast

import aiodataloader
import psutil
import strawberry.dataloader
from cachetools import LRUCache

from benchmarks.contenders import BATCH_BOUND, Loader, StrawberryLRU
from benchmarks.harness import check, describe_machine, freeze_old_objects, print_header, print_row
from benchmarks.soak.source import Behaviour, Pool, Source, running_source
from dataloader import COMPILED, DataLoader, Emit
from dataloader_adapters import loadtest

LATENCY, CONNECTIONS, CACHE_SIZE = 0.005, 16, 10_000
WORKLOAD = loadtest.Workload(population=1_000_000, zipf=1.0, items_per_request=20)
THRESHOLDS = loadtest.Thresholds(max_p99=0.05, max_error_rate=0)
WARMUP, DURATION, GRACE, SECONDS_FOR_EACH = 1, 2.5, 0.25, 45
PRECISION, TRIES = 0.05, 3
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
class SingleLoads:
    """Asks for a request's items one `load` at a time, as GraphQL resolvers do."""

    loader: Loader

    def load_many(self, items: list[int]) -> Awaitable[list[Any]]:
        return asyncio.gather(*map(self.loader.load, items))


@dataclass(frozen=True)
class Contender:
    name: str
    build: Callable[[Client], Any]
    start_rate: float = 2_000

    def with_single_loads(self) -> "Contender":
        return Contender(self.name, lambda client: SingleLoads(self.build(client)))


LOADERS = (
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
)
NO_LOADER = (
    Contender("no loader, a query a request", QueryPerRequest),
    Contender("no loader, a query an item", QueryPerItem, start_rate=100),
)
VARIANTS = {
    "one `load_many` each": (*LOADERS, *NO_LOADER),
    "single loads, gathered": tuple(loader.with_single_loads() for loader in LOADERS),
}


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


@dataclass(frozen=True)
class Trial:
    report: loadtest.Report
    usage: Usage

    @property
    def starved(self) -> bool:
        return self.usage.loop_busy - self.usage.loop_cpu > STARVED

    @property
    def exhausted(self) -> str | None:
        usage = self.usage
        # The loop comes first: one that is behind also holds its connections for longer.
        if usage.loop_busy >= EXHAUSTED:
            if self.starved:
                return None
            return "driver" if self.report.driver.own_cpu > usage.loop_cpu / 2 else "loader's CPU"
        if usage.source_cpu >= EXHAUSTED:
            return "source's CPU"
        return "source's connections" if usage.connections >= EXHAUSTED else None

    def describe_limit(self) -> list[str]:
        usage, own = self.usage, self.report.driver.own_cpu
        shares = usage.connections, usage.source_cpu, max(0, usage.loop_cpu - own), own
        otherwise = "unclear: a busy machine" if self.starved else "nothing: pauses broke the p99"
        return [
            f"{self.report.rate:,.0f}",
            f"{usage.items_per_query:.1f}",
            *(f"{share:.0%}" for share in shares),
            self.exhausted or otherwise,
        ]


@dataclass(frozen=True)
class Search:
    contender: Contender
    source: Source
    selector: TimedSelector

    async def row(self) -> list[str]:
        """Double the rate until it fails, then bisect, for as long as the time lasts.

        Unlike `find_max_rate`, this repeats a trial that failed with nothing exhausted: one pause
        of the machine would otherwise set the result.
        """
        held: Trial | None = None
        failed: Trial | None = None
        rate, tries = self.contender.start_rate, 0
        last_start = time.monotonic() + SECONDS_FOR_EACH - WARMUP - DURATION - GRACE
        while time.monotonic() < last_start:
            trial, tries = await self._trial(rate), tries + 1
            if not THRESHOLDS.breaches(trial.report):
                held = trial
            elif trial.exhausted or tries == TRIES or failed is None:
                failed = trial
            if trial is not held and not trial.exhausted and tries < TRIES:
                continue
            if failed is not None and held is not None and failed.report.rate <= held.report.rate:
                failed = None
            tries = 0
            if held is None or failed is None:
                rate *= 0.5 if held is None else 2
            elif failed.report.rate > held.report.rate * (1 + PRECISION):
                rate = math.sqrt(held.report.rate * failed.report.rate)
            else:
                break
        best = ["none", ""]
        if held is not None:
            best = [f"{held.report.rate:,.0f}", f"{held.report.latency.p99 * 1000:.0f} ms"]
        return [self.contender.name, *best, *(failed.describe_limit() if failed else [""] * 7)]

    async def _trial(self, rate: float) -> Trial:
        """On a new loader and new connections."""
        gc.collect()
        client, tasks = Client(self.source.port), asyncio.all_tasks()
        loader = self.contender.build(client)
        rows = await loader.load_many([3, 1, 3, 2])
        check([row[0] for row in rows], expect=[3, 1, 3, 2])
        report, usage = await asyncio.gather(
            loadtest.run(
                loader, WORKLOAD, rate=rate, duration=DURATION, warmup=WARMUP, grace=GRACE
            ),
            self._measure(client),
        )
        # The peers cannot be closed, and their backlog must not slow the next trial.
        while left := asyncio.all_tasks() - tasks:
            for task in left:
                task.cancel()
            await asyncio.gather(*left, return_exceptions=True)
        client.pool.close()
        return Trial(report, usage)

    async def _measure(self, client: Client) -> Usage:
        source = psutil.Process(self.source.pid)

        def totals() -> tuple[float, ...]:
            return (
                time.monotonic(),
                client.pool.busy_seconds / CONNECTIONS,
                sum(source.cpu_times()[:2]),
                self.selector.idle_seconds,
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


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.capacity", description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="run the variants with this text")
    wanted = parser.parse_args().filter
    variants = [variant for variant in VARIANTS if wanted in variant]
    if not variants:
        parser.error(f"no variant contains {wanted!r}; there are {' and '.join(VARIANTS)}")

    core = "compiled" if COMPILED else "pure Python"
    print(f"{describe_machine()}; {core}. The columns after 'failed at' describe that trial.")
    freeze_old_objects()
    with running_source(Behaviour(latency=LATENCY)) as source:
        for variant in variants:
            print_header(
                f"requests a second, {variant}",
                *("held", "p99", "failed at", "items a query", "connections busy", "source CPU"),
                *("loader and client CPU", "driver CPU", "what ran out"),
            )
            for contender in VARIANTS[variant]:
                print_row(*measure(contender, source))


def measure(contender: Contender, source: Source) -> list[str]:
    selector = TimedSelector()
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selector)) as runner:
        return runner.run(Search(contender, source, selector).row())


if __name__ == "__main__":
    main()
