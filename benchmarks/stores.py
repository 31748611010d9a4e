"""The Redis store against a bare MGET and two caching libraries, on one server in one run.

Run with `python -m benchmarks.stores`. It starts its own `redis-server`, on loopback.
"""

import argparse
import asyncio
import contextlib
import multiprocessing
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import aiocache  # type: ignore[import-untyped]
import cashews
import msgpack
from redis.asyncio import Redis
from redis.utils import HIREDIS_AVAILABLE

from benchmarks.harness import (
    Sample,
    check,
    describe_machine,
    interleave,
    paired_ratio,
    print_header,
    print_row,
    timed,
)
from dataloader import DataLoader, Emit

HOST = "127.0.0.1"
ROWS, BATCH, CONCURRENCY, TTL = 10_000, 64, 16, 3_600
INVALIDATIONS = 500

Row = dict[str, Any]
IDS = list(range(ROWS))
TABLE: list[Row] = [
    {
        "id": n,
        "name": f"User number {n}",
        "email": f"user{n}@example.com",
        "active": n % 2 == 0,
        "score": n / 7,
        "bio": f"{n:05} " * 18,
    }
    for n in IDS
]


@contextlib.contextmanager
def redis_server() -> Iterator[int]:
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", HOST, "--port", str(port), "--save", ""]
    with (
        tempfile.TemporaryDirectory() as directory,
        subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, text=True) as server,
    ):
        try:
            assert server.stdout is not None
            if not any("Ready to accept" in line for line in server.stdout):
                raise RuntimeError("redis-server did not start")
            yield port
        finally:
            server.kill()


@contextlib.contextmanager
def kept_apart(server: int) -> Iterator[None]:
    """As on two machines. Linux would otherwise have them share a core in some runs only."""
    if sys.platform != "linux" or len(cores := os.sched_getaffinity(0)) < 2:
        yield
        return
    os.sched_setaffinity(server, {min(cores)})
    os.sched_setaffinity(0, cores - {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(server, cores)
        os.sched_setaffinity(0, cores)


async def source(ids: Sequence[int], emit: Emit[int, Row]) -> None:
    for n in ids:
        emit(n, TABLE[n])


def stored_loader(url: str, name: str) -> DataLoader[int, Row]:
    return DataLoader(
        source,
        name=name,
        store=url,
        ttl=TTL,
        store_timeout=10,
        max_batch_size=BATCH,
        max_concurrency=CONCURRENCY,
    )


async def load_all(url: str, name: str, *, hits: int) -> list[Row]:
    """Into an empty loader. Closing it waits for what it writes back."""
    async with stored_loader(url, name) as loader:
        rows = await loader.load_many(IDS)
    check((loader.stats().store_hits, loader.stats().store_errors), expect=(hits, 0))
    return rows


async def in_batches(read: Callable[[list[int]], Awaitable[Sequence[Any]]]) -> list[Row]:
    rows: list[Any] = [None] * ROWS
    starts = iter(range(0, ROWS, BATCH))

    async def work() -> None:
        for start in starts:
            rows[start : start + BATCH] = await read(IDS[start : start + BATCH])

    await asyncio.gather(*(work() for _ in range(CONCURRENCY)))
    return rows


async def compare(title: str, samples: dict[str, Sample], seconds: float) -> None:
    costs = await interleave(samples, seconds=seconds)
    baseline = next(iter(costs))
    print_header(title, "ms", "µs a row", f"time against {baseline}")
    for name, cost in costs.items():
        median, ratio = statistics.median(cost), paired_ratio(cost, costs[baseline])
        print_row(name, f"{median * 1e3:.0f}", f"{median / ROWS * 1e6:.1f}", f"{ratio:.2f}")


async def server_time(client: Redis, work: Callable[[], Awaitable[list[Row]]]) -> float:
    before = await client.info("cpu")
    check(await work(), expect=TABLE)
    after = await client.info("cpu")
    return float(sum(after[part] - before[part] for part in ("used_cpu_user", "used_cpu_sys")))


async def measure_hits(url: str, port: int, client: Redis, seconds: float) -> None:
    async def mget(ids: list[int]) -> list[Row]:
        records: Any = await client.mget([f"bare:{n}" for n in ids])
        return [msgpack.unpackb(record) for record in records]

    fetched: list[int] = []

    @aiocache.multi_cached(  # type: ignore[untyped-decorator]
        "ids",
        cache=aiocache.RedisCache,
        endpoint=HOST,
        port=port,
        namespace="aiocache",
        serializer=aiocache.serializers.PickleSerializer(),  # as cashews does by default
        ttl=TTL,
    )
    async def decorated(ids: list[int]) -> dict[int, Row]:
        fetched.extend(ids)
        return {n: TABLE[n] for n in ids}

    async def multi_cached(ids: list[int]) -> list[Row]:
        found = await decorated(ids=ids)
        return [found[n] for n in ids]

    cache = cashews.Cache()
    cache.setup(url, suppress=False, max_connections=CONCURRENCY, socket_timeout=10)

    async def get_many(ids: list[int]) -> Sequence[Any]:
        return await cache.get_many(*[f"cashews:{n}" for n in ids])

    await client.mset({f"bare:{n}": msgpack.packb(TABLE[n]) for n in IDS})
    await cache.set_many({f"cashews:{n}": TABLE[n] for n in IDS}, expire=TTL)
    await in_batches(multi_cached)
    await load_all(url, "hits", hits=0)
    readers: dict[str, Callable[[], Awaitable[list[Row]]]] = {
        "bare `MGET`": partial(in_batches, mget),
        "`DataLoader`": partial(load_all, url, "hits", hits=ROWS),
        "aiocache `multi_cached`": partial(in_batches, multi_cached),
        "cashews `get_many`": partial(in_batches, get_many),
    }
    samples: dict[str, Sample] = {k: partial(timed, f, expect=TABLE) for k, f in readers.items()}
    await compare(f"{ROWS:,} stored rows", samples, seconds)
    samples = {name: partial(server_time, client, read) for name, read in readers.items()}
    await compare("the same, in the server's CPU time", samples, seconds)
    check(len(fetched), expect=ROWS)
    await decorated.cache.close()
    await cache.close()


async def measure_misses(url: str, client: Redis, seconds: float) -> None:
    async def mget_then_set(ids: list[int]) -> list[Row]:
        await client.mget([f"bare:{n}" for n in ids])
        pipeline = client.pipeline(transaction=False)
        for n in ids:
            pipeline.set(f"bare:{n}", msgpack.packb(TABLE[n]), ex=TTL)
        await pipeline.execute()
        return [TABLE[n] for n in ids]

    async def when_empty(work: Callable[[], Awaitable[list[Row]]]) -> float:
        await client.flushall()
        cost = await timed(work, expect=TABLE)
        check(await client.dbsize(), expect=ROWS)
        return cost

    samples: dict[str, Sample] = {
        "bare `MGET` and `SET`": partial(when_empty, partial(in_batches, mget_then_set)),
        "`DataLoader`, with leases": partial(when_empty, partial(load_all, url, "misses", hits=0)),
    }
    await compare(f"{ROWS:,} misses, written back", samples, seconds)


def other_process(url: str, pipe: Connection) -> None:
    """Load each item, say so, and report the instant at which it leaves memory."""

    async def run() -> None:
        async with stored_loader(url, "notices") as loader:
            for n in range(INVALIDATIONS):
                await loader.load(n)
                pipe.send(None)
                while loader.peek(n) is not None:
                    await asyncio.sleep(0)
                pipe.send(time.monotonic())

    asyncio.run(run())


async def measure_invalidations(url: str) -> None:
    await load_all(url, "notices", hits=0)
    context = multiprocessing.get_context("spawn")
    pipe, other_end = context.Pipe()
    process = context.Process(target=other_process, args=(url, other_end), daemon=True)
    process.start()
    other_end.close()
    delays = []
    async with stored_loader(url, "notices") as loader:
        for n in range(INVALIDATIONS):
            await asyncio.to_thread(pipe.recv)
            began = time.monotonic()  # a clock that the processes of one machine share
            await loader.invalidate([n])
            delays.append((await asyncio.to_thread(pipe.recv) - began) * 1e3)
    await asyncio.to_thread(process.join)
    cuts = statistics.quantiles(delays, n=100)
    print_header("an invalidation", "median ms", "99th percentile ms")
    print_row("from the call to another process's memory", f"{cuts[49]:.2f}", f"{cuts[98]:.2f}")


async def measure(port: int, seconds: float) -> None:
    url = f"redis://{HOST}:{port}"
    # Set up as the store sets it up, which is faster than the defaults.
    async with Redis.from_url(url, protocol=2, socket_timeout=None) as client:
        server = await client.info("server")
        version = server["redis_version"]
        parser = "hiredis" if HIREDIS_AVAILABLE else "redis-py's own parser"
        size = statistics.mean(len(msgpack.packb(row)) for row in TABLE)
        print(f"{describe_machine()}; Redis {version}, {parser}; rows of {size:.0f} bytes")
        with kept_apart(server["process_id"]):
            await measure_hits(url, port, client, seconds)
            await measure_misses(url, client, seconds)
    await measure_invalidations(url)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="for each comparison")
    seconds = parser.parse_args().seconds
    with redis_server() as port:
        asyncio.run(measure(port, seconds))


if __name__ == "__main__":
    main()
