"""200 GETs against 4 POSTs on a real TensorBoard: `python -m benchmarks.tensorboard_batching`."""

import argparse
import asyncio
import gc
import math
import platform
import tempfile
from importlib.metadata import version
from pathlib import Path
from statistics import median
from time import perf_counter, process_time
from typing import NamedTuple

import aiohttp

from dataloader_adapters.tensorboard import Series, TensorBoard

from .tensorboard_server import serve, write_run

RUNS = [f"run-{number:02}" for number in range(50)]
TAGS = [f"metric-{number}" for number in range(4)]
SERIES = [Series(run, tag) for run in RUNS for tag in TAGS]
LOADING_DEADLINE = 120


class Cost(NamedTuple):
    seconds: float
    collecting: float
    """The share of the client's CPU time that went on garbage collection."""


class CollectorClock:
    def __init__(self) -> None:
        self.seconds = 0.0

    def __call__(self, phase: str, details: object) -> None:
        self.seconds += process_time() if phase == "stop" else -process_time()


def write_logs(logdir: Path, points: int) -> None:
    for number, run in enumerate(RUNS):
        curve = [(step, math.sin(number + step / 50)) for step in range(points)]
        write_run(logdir / run, dict.fromkeys(TAGS, curve))


async def wait_until_loaded(url: str, points: int) -> None:
    """TensorBoard's default loader serves while it is still reading the logs."""
    async with asyncio.timeout(LOADING_DEADLINE), TensorBoard(url, max_cache_size=0) as board:
        while True:
            curves = await board.scalars.load_many(SERIES, return_exceptions=True)
            if all(isinstance(curve, list) and len(curve) == points for curve in curves):
                return
            await asyncio.sleep(0.5)


async def time_cold_load(url: str, latency: float, *, multiplex: bool) -> Cost:
    methods = []

    async def delay(_: object, __: object, request: aiohttp.TraceRequestStartParams) -> None:
        methods.append(request.method)
        await asyncio.sleep(latency)

    trace = aiohttp.TraceConfig()
    trace.on_request_start.append(delay)
    async with (
        aiohttp.ClientSession(trace_configs=[trace]) as session,
        TensorBoard(url, session=session, multiplex=multiplex) as board,
    ):
        gc.collect()
        gc.callbacks.append(collector := CollectorClock())
        started, cpu_before = perf_counter(), process_time()
        await board.scalars.load_many(SERIES)
        cost = Cost(perf_counter() - started, collector.seconds / (process_time() - cpu_before))
        gc.callbacks.remove(collector)
    assert methods == (["POST"] * len(TAGS) if multiplex else ["GET"] * len(SERIES))
    return cost


async def print_rows(url: str, points: int, latencies_ms: list[float], rounds: int) -> None:
    await wait_until_loaded(url, points)
    for latency_ms in latencies_ms:
        gets, posts, collecting = [], [], []
        for _ in range(rounds):
            gets.append((await time_cold_load(url, latency_ms / 1000, multiplex=False)).seconds)
            batched = await time_cold_load(url, latency_ms / 1000, multiplex=True)
            posts.append(batched.seconds)
            collecting.append(batched.collecting)
        ratio = median(get / post for get, post in zip(gets, posts, strict=True))
        print(
            f"| {points:,} | {latency_ms:g} ms | {median(gets) * 1000:,.0f} ms"
            f" | {median(posts) * 1000:,.0f} ms | {ratio:.1f}x | {median(collecting):.0%} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, nargs="+", default=[10, 1000], help="series lengths")
    parser.add_argument("--latency", type=float, nargs="+", default=[0, 20], help="added, in ms")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    print(
        f"TensorBoard {version('tensorboard')}, Python {platform.python_version()},"
        f" {len(TAGS)} tags by {len(RUNS)} runs, medians of {arguments.rounds} paired rounds.\n"
    )
    print(
        f"| points a series | added latency | {len(SERIES)} GETs | {len(TAGS)} POSTs | ratio"
        " | garbage collection |"
    )
    print("|--:|--:|--:|--:|--:|--:|")
    for points in arguments.points:
        with tempfile.TemporaryDirectory() as logdir:
            write_logs(Path(logdir), points)
            with serve(Path(logdir), f"--samples_per_plugin=scalars={points}") as url:
                asyncio.run(print_rows(url, points, arguments.latency, arguments.rounds))


if __name__ == "__main__":
    main()
