"""Holds new calls back while the values that wait to be written to a store are many."""

from typing import Final

from dataloader._dispatch.gates import Gate
from dataloader._dispatch.job import Job
from dataloader._runtime.grace import call_if_loop_goes_on
from dataloader._runtime.runtime import Runtime

LONG_QUEUE: Final = 10_000
LONG_QUEUE_BYTES: Final = 16 * 2**20
# Calls that had started go on answering. Past this, their values are dropped.
MAX_QUEUED_BYTES: Final = 256 * 2**20


class Brake(Gate):
    """It counts the queued writes of all the loaders on a hub."""

    def __init__(self, runtime: Runtime) -> None:
        super().__init__()
        self._runtime = runtime
        self._count = self._bytes = 0

    @property
    def is_on(self) -> bool:
        return self._count >= LONG_QUEUE or self._bytes >= LONG_QUEUE_BYTES

    @property
    def overflows(self) -> bool:
        return self._bytes >= MAX_QUEUED_BYTES

    def admits(self, job: Job) -> bool:
        return not self.is_on

    def enter(self, job: Job) -> None:
        """It counts answers, not calls."""

    def add(self, size: int) -> None:
        self._count += 1
        self._bytes += size

    def remove(self, count: int, size: int, *, may_be_shutting_down: bool) -> None:
        was_on = self.is_on
        self._count -= count
        self._bytes -= size
        if was_on and not self.is_on:
            if may_be_shutting_down:
                call_if_loop_goes_on(self._runtime, self.serve)
            else:
                self._runtime.call_later(0, self.serve)
