"""Twice what the source can bear, and then a quarter: refuse, stay bounded, and recover."""

import asyncio
import itertools
import time
from functools import partial
from typing import Any

from benchmarks.soak.findings import Findings
from benchmarks.soak.source import CHANGING_ITEMS, Behaviour, Pool, Row, Source
from dataloader import DataLoader, Emit, Overloaded

SLOW_SOURCE = Behaviour(latency=0.05)
CONNECTIONS, BATCH, ITEMS_PER_REQUEST, MAX_PENDING = 4, 16, 4, 512
ITEMS_PER_SECOND = CONNECTIONS * BATCH / SLOW_SOURCE.latency
# A full queue takes 0.4 s to drain. The rest is for a busy machine.
LONGEST_WAIT = MAX_PENDING / ITEMS_PER_SECOND + 3
# Callers hear of an answer a turn of the loop after the loader stops counting it.
MOST_UNANSWERED = MAX_PENDING + CONNECTIONS * BATCH


async def overload(source: Source, seconds: float) -> Findings:
    findings = Findings()
    async with findings.nothing_left_behind():
        flood = _Flood(source, findings)
        flooding = max(1.5, 0.9 * seconds)
        refused, _ = await asyncio.gather(flood.offer(2, flooding), findings.watch_memory(flooding))
        findings.counts["refusals"] = refused
        # With no pause: the queue has to drain while requests keep coming.
        await flood.offer(0.25, 0.5)
        if refused := await flood.offer(0.25, max(0.5, 0.1 * seconds)):
            findings.fail("no recovery", f"{refused} refused at a quarter of the source's capacity")
        await findings.expect_idle(flood.loader)
        await findings.eventually("hang", lambda: flood.unanswered)
        flood.pool.close()
    return findings


class _Flood:
    def __init__(self, source: Source, findings: Findings) -> None:
        self.pool = Pool(source.port, CONNECTIONS)
        self.loader = DataLoader(
            self._request_rows,
            max_batch_size=BATCH,
            max_concurrency=CONNECTIONS,
            max_pending=MAX_PENDING,
            max_cache_size=1_000,
        )
        self.unanswered = 0
        self._findings = findings
        self._new_items = itertools.count(CHANGING_ITEMS)

    async def _request_rows(self, items: list[int], emit: Emit[int, Row]) -> None:
        await self.pool.read(items, lambda rows: emit.many((row[0], tuple(row)) for row in rows))

    async def offer(self, times_capacity: float, seconds: float) -> int:
        """Send requests whether or not they are answered, and return how many were refused."""
        gap, due, refused = ITEMS_PER_REQUEST / ITEMS_PER_SECOND / times_capacity, 0.0, 0
        for _ in range(round(seconds / gap)):
            now = time.monotonic()
            due = max(due + gap, now - 0.1)  # Making up for a long pause would be another flood.
            if due > now:
                await asyncio.sleep(due - now)
            try:
                self._request()
            except Overloaded:
                refused += 1
        return refused

    def _request(self) -> None:
        items = list(itertools.islice(self._new_items, ITEMS_PER_REQUEST))
        future = asyncio.ensure_future(self.loader.load_many(items))
        future.add_done_callback(partial(self._answered, items, time.monotonic()))
        self.unanswered += len(items)
        pending = self.loader.stats().pending
        if pending > MAX_PENDING or self.unanswered > MOST_UNANSWERED:
            self._findings.fail("unbounded queue", f"{pending} pending, {self.unanswered} waiting")

    def _answered(self, items: list[int], asked_at: float, future: asyncio.Future[Any]) -> None:
        self.unanswered -= len(items)
        self._findings.counts["answers"] += len(items)
        if [row[:2] for row in future.result()] != [(item, 0) for item in items]:
            self._findings.fail("wrong answer", f"{items} gave {future.result()}")
        if (waited := time.monotonic() - asked_at) > LONGEST_WAIT:
            self._findings.fail("unbounded wait", f"an accepted request took {waited:.1f} s")
