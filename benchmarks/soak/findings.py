"""What one process saw, and the checks on the process itself: hangs, leaks and memory."""

import asyncio
import contextlib
import gc
import logging
import statistics
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from typing import Any

import psutil

from dataloader import DataLoader

HANG_SECONDS = 15  # Several times what the timeouts, retries and lease waits can add up to.
MAX_GROWTH = 0.05
MEMORY_NEEDS_SECONDS = 15  # In a shorter scenario the second half is still warming up.


@dataclass
class Findings:
    counts: Counter[str] = field(default_factory=Counter)
    failures: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    memory: tuple[float, float] | None = None  # resident bytes, halfway and at the end

    def fail(self, kind: str, detail: str) -> None:
        self.failures[kind] += 1
        self.examples.setdefault(kind, detail)

    @contextlib.asynccontextmanager
    async def in_time(self, what: str) -> AsyncIterator[None]:
        """Record a hang or an exception in the block, and carry on."""
        try:
            async with asyncio.timeout(HANG_SECONDS) as deadline:
                yield
        except Exception as error:
            if deadline.expired():
                self.fail("hang", f"{what} took over {HANG_SECONDS} s")
            else:
                self.fail("unexpected exception", f"{what} raised {error!r}")

    async def eventually(self, kind: str, problem: Callable[[], object]) -> None:
        """Fail unless `problem` soon returns something false."""
        deadline = time.monotonic() + HANG_SECONDS
        while (found := problem()) and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        if found:
            self.fail(kind, f"{found!s:.400}")

    async def expect_idle(self, loader: DataLoader[Any, Any]) -> None:
        def unfinished() -> object:
            stats = loader.stats()
            return (stats.pending or stats.running) and stats

        await self.eventually("work that never ends", unfinished)

    @contextlib.asynccontextmanager
    async def nothing_left_behind(self) -> AsyncIterator[None]:
        """The block must leave no task, no open file, and no error for the loop to log."""
        process, loop = psutil.Process(), asyncio.get_running_loop()
        loop.set_exception_handler(lambda _, context: self.fail("loop error", repr(context)))
        logging.getLogger("dataloader").disabled = True  # It reports the faults that we cause.
        tasks, files = asyncio.all_tasks(), process.num_fds()
        yield
        await self.eventually("leaked task", lambda: asyncio.all_tasks() - tasks)
        await self.eventually("leaked socket", lambda: max(0, process.num_fds() - files))
        gc.collect()  # A future reports an exception that nobody retrieved as it is freed.

    async def watch_memory(self, seconds: float) -> None:
        """Compare the tenth of the run before its middle with its last tenth."""
        if seconds < MEMORY_NEEDS_SECONDS:
            return
        process, began, samples = psutil.Process(), time.monotonic(), []
        for step in range(1, 101):
            await asyncio.sleep(began + seconds * step / 100 - time.monotonic())
            samples.append(process.memory_info().rss)
        halfway, end = statistics.median(samples[40:50]), statistics.median(samples[90:])
        self.memory = halfway, end
        if end >= halfway * (1 + MAX_GROWTH):
            self.fail("memory growth", f"from {halfway / 1e6:.1f} MB to {end / 1e6:.1f} MB")
