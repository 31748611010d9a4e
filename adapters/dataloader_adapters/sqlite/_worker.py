"""The thread that uses one store's connection, so that no event loop waits for the disk."""

import asyncio
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Final, TypeVar

import anyio

from dataloader import StoreError

from ._file import File

Result = TypeVar("Result")

IDLE_SECONDS: Final = 5.0
# While another process has the lock, a job is tried again after a twentieth of its wait so far.
SHORTEST_PAUSE: Final = 0.001
LONGEST_PAUSE: Final = 0.025


@dataclass(eq=False, slots=True)
class _Job:
    work: Callable[[], Any]
    outcome: Future[Any] = field(default_factory=Future)
    since: float = field(default_factory=time.monotonic)
    blocked: bool = False


class Worker:
    """Runs one job at a time. One that finds the file locked steps aside, so reads go on."""

    def __init__(self, file: File) -> None:
        self._file = file
        self._using_file = threading.Lock()
        self._reset()
        with _workers_lock:
            _workers.add(self)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._jobs: dict[_Job, None] = {}
        self._current: _Job | None = None
        self._has_thread = self._closing = False
        # One pause for all blocked jobs: if each polled, they would starve the lock's holder.
        self._retry_at = 0.0

    async def run(self, work: Callable[[], Result]) -> Result:
        """If cancelled it returns at once, and work that has not begun never does."""
        job, done, call_on_loop = _Job(work), anyio.Event(), _loop_caller()

        def wake(outcome: object) -> None:
            with suppress(RuntimeError):  # the loop has closed
                call_on_loop(done.set)

        job.outcome.add_done_callback(wake)
        try:
            with self._changed:
                self._jobs[job] = None
                self._changed.notify()
                if not self._has_thread:
                    name = "dataloader-sqlite"
                    threading.Thread(target=self._serve, name=name, daemon=True).start()
                    self._has_thread = True
            await done.wait()
        finally:
            with self._changed:
                self._jobs.pop(job, None)
        result: Result = job.outcome.result()
        return result

    def is_abandoned(self) -> bool:
        """Whether the caller of the running job has left."""
        return self._current not in self._jobs

    async def aclose(self) -> None:
        with self._changed:
            if not self._has_thread:
                return
            self._closing = True
            self._changed.notify()
        await self.run(self._file.close)

    def _serve(self) -> None:
        while True:
            self._current = self._next_job()
            with self._using_file:
                if self._current is not None:
                    self._try(self._current)
                    continue
                self._file.close()
            with self._changed:
                if not self._jobs:
                    self._has_thread = self._closing = False
                    return

    def _next_job(self) -> _Job | None:
        with self._changed:
            while self._changed.wait_for(lambda: self._jobs or self._closing, IDLE_SECONDS):
                if not self._jobs:
                    break
                now = time.monotonic()
                for job in self._jobs:
                    if not job.blocked or self._retry_at <= now:
                        return job
                self._changed.wait(self._retry_at - now)
        return None

    def _try(self, job: _Job) -> None:
        try:
            job.outcome.set_result(job.work())
        except (sqlite3.Error, OSError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL):
                now = time.monotonic()
                pause = min(max(SHORTEST_PAUSE, (now - job.since) / 20), LONGEST_PAUSE)
                job.blocked, self._retry_at = True, now + pause
                return
            self._file.close()
            cause = getattr(error, "strerror", None) or error
            job.outcome.set_exception(StoreError(f"cannot use {self._file.path}: {cause}"))
        except Exception as error:
            job.outcome.set_exception(error)
        with self._changed:
            self._jobs.pop(job, None)


def _loop_caller() -> Callable[[Callable[[], None]], object]:
    try:
        return asyncio.get_running_loop().call_soon_threadsafe
    except RuntimeError:
        import trio

        return trio.lowlevel.current_trio_token().run_sync_soon


_workers: Final[weakref.WeakSet[Worker]] = weakref.WeakSet()
_workers_lock: Final = threading.Lock()
_paused: Final[list[Worker]] = []


def _before_fork() -> None:
    """Close every connection; the next job opens it again.

    A child would inherit SQLite's belief that it holds the file's locks, but not the locks. Even
    its new connections to that file would then be unsafe.
    """
    _workers_lock.acquire()
    for worker in list(_workers):
        worker._using_file.acquire()
        _paused.append(worker)
        worker._file.close()


def _after_fork() -> None:
    while _paused:
        _paused.pop()._using_file.release()
    _workers_lock.release()


def _after_fork_in_child() -> None:
    for worker in _paused:
        worker._reset()
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child
    )
