"""Paired measurement and Markdown output, shared by the benchmarks.

A machine's speed drifts from second to second. So the candidates take turns within each round,
and a ratio is the median of the ratios within rounds, never a ratio of separate runs.
"""

import asyncio
import gc
import multiprocessing
import os
import platform
import socket
import statistics
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeVar

Result = TypeVar("Result")

Sample = Callable[[], Awaitable[float]]
"""Does the work once and returns its cost; less is better."""


async def quiesce() -> None:
    """Let leftover callbacks run and collect garbage, so nobody pays for an earlier sample."""
    for _ in range(5):
        await asyncio.sleep(0)
    gc.collect()


def freeze_old_objects() -> None:
    """Hide what is alive now from the collector.

    Otherwise each full collection walks everything that was imported, and whoever allocates most
    is charged for the size of the benchmark's own process.
    """
    gc.collect()
    gc.freeze()


async def timed(
    work: Callable[[], Awaitable[Result]],
    *,
    expect: Result,
    clock: Callable[[], float] = time.perf_counter,
) -> float:
    """Return the seconds that `work` takes, with the collector on, then check its answer."""
    await quiesce()
    started = clock()
    result = await work()
    elapsed = clock() - started
    check(result, expect=expect)
    return elapsed


def check(result: object, *, expect: object) -> None:
    if result != expect:
        raise AssertionError(f"wrong answer: got {result!r:.80}, expected {expect!r:.80}")


async def interleave(
    samples: Mapping[str, Sample], *, seconds: float, min_rounds: int = 9
) -> dict[str, list[float]]:
    """Return each candidate's cost in each round, for about `seconds` after a warm-up."""
    names = list(samples)
    for name in names:
        await samples[name]()
    await quiesce()
    freeze_old_objects()

    costs: dict[str, list[float]] = {name: [] for name in names}
    deadline = time.perf_counter() + seconds
    rounds = 0
    while rounds < min_rounds or time.perf_counter() < deadline:
        first = rounds % len(names)  # Rotate, so that nobody always goes first.
        for name in names[first:] + names[:first]:
            costs[name].append(await samples[name]())
        rounds += 1
    return costs


def paired_ratio(numerators: Sequence[float], denominators: Sequence[float]) -> float:
    return statistics.median(n / d for n, d in zip(numerators, denominators, strict=True))


@contextmanager
def server_process(serve: Callable[[socket.socket], None]) -> Iterator[str]:
    """Run `serve` on a free loopback port, in a process of its own, and give its URL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = multiprocessing.Process(target=serve, args=(listener,))
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            process.terminate()
            process.join()


def describe_machine() -> str:
    return (
        f"{platform.python_implementation()} {platform.python_version()} on "
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} CPUs"
    )


def print_header(*titles: str) -> None:
    """Start a Markdown table whose first column is text and whose others are figures."""
    print()
    print_row(*titles)
    print("|---|" + "--:|" * (len(titles) - 1))


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)
