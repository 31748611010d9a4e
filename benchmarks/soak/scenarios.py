"""The scenarios. Each loader runs in a new process, so that its memory is its own."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Coroutine, Iterator, Sequence
from functools import partial
from multiprocessing.connection import Connection, wait
from typing import Any

from benchmarks.soak.findings import HANG_SECONDS, Findings
from benchmarks.soak.oracle import Board
from benchmarks.soak.overload import SLOW_SOURCE, overload
from benchmarks.soak.redis_server import RedisServer, WatchedPair
from benchmarks.soak.source import SPAWN, Behaviour, running_source
from benchmarks.soak.worker import STORE_TIMEOUT, Plan, work

FAULTY_SOURCE = Behaviour(fault_share=0.03)
WORKERS = 4
SECONDS_BETWEEN_OUTAGES = 15
GRACE_SECONDS = 8 * HANG_SECONDS  # Every check after the load may use up its own wait.

Job = Callable[[], Coroutine[Any, Any, Findings]]
Outage = Callable[[], None]

# A run that saw none of one of these has shown nothing about it, and fails.
ALONE_MUST_SEE = (
    "answers after own invalidate",
    "answers after own refresh",
    "cancellations",
    "invalidations",
    "refreshes",
    "source faults",
    "retries",
)
SHARED_MUST_SEE = (
    *ALONE_MUST_SEE,
    "answers after another's change",
    "answers after a change in the store",
    "store hits",
    "store errors",
)


def alone(seconds: float, seed: int) -> list[Findings]:
    with running_source(FAULTY_SOURCE) as source:
        plan = Plan(source, None, seconds, seed, Board(1), 1, SPAWN.Barrier(1))
        with _processes([partial(work, plan, 0)]) as pipes:
            return _collect(pipes, seconds, ALONE_MUST_SEE)


def on_redis(seconds: float, seed: int) -> list[Findings]:
    with RedisServer() as redis:
        outages = (
            partial(redis.restart, 0.5),
            partial(redis.hold_writes, 1.5 * STORE_TIMEOUT),
            partial(redis.freeze, 1.5 * STORE_TIMEOUT),
            partial(redis.restart, 0),  # so quick that a worker may see no operation fail
            partial(redis.restart, 3),
        )
        count = max(1, int(seconds / SECONDS_BETWEEN_OUTAGES))
        return _sharing(redis.url, _cycle(outages, count), seconds, seed)


def with_failovers(seconds: float, seed: int) -> list[Findings]:
    with WatchedPair() as pair:
        outages = (partial(pair.refuse_subscriptions, 3.5), pair.fail_over)
        count = max(len(outages), int(seconds / SECONDS_BETWEEN_OUTAGES))
        return _sharing(pair.url, _cycle(outages, count), seconds, seed)


def _cycle(outages: Sequence[Outage], count: int) -> list[Outage]:
    return [outages[number % len(outages)] for number in range(count)]


def _sharing(url: str, outages: list[Outage], seconds: float, seed: int) -> list[Findings]:
    with running_source(FAULTY_SOURCE) as source:
        board = Board(WORKERS)
        plan = Plan(source, url, seconds, seed, board, WORKERS, SPAWN.Barrier(WORKERS))
        with _processes([partial(work, plan, index) for index in range(WORKERS)]) as pipes:
            deadline = time.monotonic() + GRACE_SECONDS
            while not all(board.heartbeats) and time.monotonic() < deadline:
                if wait(pipes, 0.05):
                    break
            _cause_outages(outages, board, seconds)
            return _collect(pipes, seconds, SHARED_MUST_SEE)


def overloaded(seconds: float, seed: int) -> list[Findings]:
    with (
        running_source(SLOW_SOURCE) as source,
        _processes([partial(overload, source, seconds)]) as pipes,
    ):
        return _collect(pipes, seconds, ("answers", "refusals"))


def _cause_outages(outages: list[Outage], board: Board, seconds: float) -> None:
    began = time.monotonic()
    for number, outage in enumerate(outages):
        time.sleep(max(0, began + (number + 0.2) * seconds / len(outages) - time.monotonic()))
        board.troubles[-1] = math.inf
        outage()
        board.troubles[-1] = time.monotonic()


def _run(job: Job, pipe: Connection) -> None:
    pipe.send(asyncio.run(job()))


@contextlib.contextmanager
def _processes(jobs: list[Job]) -> Iterator[list[Connection]]:
    with contextlib.ExitStack() as stack:
        pipes = []
        for job in jobs:
            ours, theirs = SPAWN.Pipe(duplex=False)
            process = SPAWN.Process(target=_run, args=(job, theirs), daemon=True)
            with theirs:
                process.start()
            stack.callback(process.join)
            stack.callback(process.kill)
            pipes.append(stack.enter_context(ours))
        yield pipes


def _collect(pipes: list[Connection], seconds: float, must_see: tuple[str, ...]) -> list[Findings]:
    results: list[Findings] = []
    waiting, deadline = list(pipes), time.monotonic() + seconds + GRACE_SECONDS
    while waiting:
        ready = wait(waiting, deadline - time.monotonic())
        if not ready:
            return [*results, _failure("hang", "a process did not finish")]
        pipe = waiting.pop(waiting.index(ready[0]))  # type: ignore[arg-type]
        try:
            results.append(pipe.recv())
        except EOFError:
            return [*results, _failure("crash", "a process ended without its findings")]
    for event in must_see:
        if not any(findings.counts[event] for findings in results):
            results[0].fail(f"no {event}", "the run must include some")
    return results


def _failure(kind: str, detail: str) -> Findings:
    findings = Findings()
    findings.fail(kind, detail)
    return findings
