"""Which versions a load may return.

A load's *floor* is the oldest version allowed when it starts, and its ceiling is the source's
version when it ends. An item's floor rises:

- in this process, as soon as its `invalidate` or `refresh` has returned;
- for a loader with an empty memory, as soon as any process's has succeeded;
- in every process two seconds after that, whatever has happened to the store or the process;
- in every process soon after the end of an outage, for an `invalidate` that raised.
"""

import asyncio
import time
from collections import deque
from collections.abc import Mapping, MutableSequence

from benchmarks.soak.findings import Findings
from benchmarks.soak.source import CHANGING_ITEMS, Row, is_deleted, shared_array, version_in
from dataloader import DataLoader, NotFound

TRAVEL_SECONDS = 2
RETRY_SECONDS = 1  # How often a sick store is tried again.
STARVED_SECONDS = 0.5  # A process that gets no CPU for this long cannot try again in time.

SHORT_TTL, STALE_WINDOW, CALL_TIMEOUT = 1.0, 0.5, 0.5
OLDEST_SHORT_LIVED = SHORT_TTL + STALE_WINDOW + CALL_TIMEOUT

Floor = tuple[int, str]
"""A version, and the promise that it comes from."""


def is_short_lived(item: int) -> bool:
    """The others outlive the run, so that expiry cannot hide a lost invalidation."""
    return item % 4 == 3


class Board:
    """What the processes tell each other, in shared memory. A lost update only lowers a floor."""

    def __init__(self, workers: int) -> None:
        self.delivered = shared_array("q", CHANGING_ITEMS)
        self.travelled = shared_array("q", CHANGING_ITEMS)
        self.heartbeats = shared_array("d", workers)
        # When each worker last starved or had a store error; the last cell is the server's outage.
        self.troubles = shared_array("d", workers + 1)


def _lift(table: MutableSequence[int], versions: Mapping[int, int]) -> None:
    for item, version in versions.items():
        if item < CHANGING_ITEMS and table[item] < version:
            table[item] = version


class Oracle:
    def __init__(
        self, versions: MutableSequence[int], board: Board, index: int, findings: Findings
    ) -> None:
        self._versions, self._board, self._index, self._findings = versions, board, index, findings
        self._invalidated = [0] * CHANGING_ITEMS
        self._refreshed = [0] * CHANGING_ITEMS
        self._travelling: deque[tuple[float, Mapping[int, int]]] = deque()
        self._undelivered: deque[tuple[float, Mapping[int, int]]] = deque()

    @property
    def unsettled(self) -> int:
        """The changes that the other processes are not yet held to."""
        return len(self._travelling) + len(self._undelivered)

    def invalidated(self, versions: Mapping[int, int], *, delivered: bool) -> None:
        _lift(self._invalidated, versions)
        if delivered:
            self._delivered(versions)
        else:
            self._undelivered.append((time.monotonic(), versions))

    def refreshed(self, versions: Mapping[int, int]) -> None:
        _lift(self._refreshed, versions)
        self._delivered(versions)

    def _delivered(self, versions: Mapping[int, int]) -> None:
        _lift(self._board.delivered, versions)
        self._travelling.append((time.monotonic(), versions))

    def floor(self, item: int) -> Floor:
        floors = (
            (version_in(self._invalidated, item), "own invalidate"),
            (version_in(self._refreshed, item), "own refresh"),
            (version_in(self._board.travelled, item), "another's change"),
        )
        return max(floors, key=lambda floor: floor[0])

    def floor_of_store(self, item: int) -> Floor:
        return version_in(self._board.delivered, item), "a change in the store"

    def check(self, item: int, answer: Row | NotFound, floor: Floor, asked_at: float) -> None:
        findings, (lowest, promise) = self._findings, floor
        highest = version_in(self._versions, item)
        findings.counts["answers"] += 1
        if lowest:
            findings.counts[f"answers after {promise}"] += 1
        if isinstance(answer, NotFound):
            real = answer.item == item and any(is_deleted(item, v) for v in range(highest + 1))
            recent = any(is_deleted(item, v) for v in range(lowest, highest + 1))
        else:
            owner, version, read_at = answer
            real = owner == item and version <= highest and not is_deleted(item, version)
            recent = version >= lowest
            if is_short_lived(item):
                self._check_age(item, read_at, asked_at)
        if not (real and recent):
            kind = f"stale answer after {promise}" if real else "wrong answer"
            findings.fail(kind, f"item {item} gave {answer!r}, not version {lowest} to {highest}")

    def _check_age(self, item: int, read_at: float, asked_at: float) -> None:
        # The `ttl` counts from the emit, which a starved process makes late.
        age = asked_at - read_at
        if age > OLDEST_SHORT_LIVED + STARVED_SECONDS and max(self._board.troubles) < read_at:
            self._findings.fail("expired answer", f"item {item} was read {age:.1f} s earlier")

    async def follow(self, loader: DataLoader[int, Row]) -> None:
        """Hold the other processes to each invalidation once it has had time to reach them."""
        board, index, store_errors, before = self._board, self._index, 0, time.monotonic()
        while True:
            await asyncio.sleep(0.05)
            now, errors = time.monotonic(), loader.stats().store_errors
            if errors > store_errors or now - before > STARVED_SECONDS:
                board.troubles[index] = now
            store_errors, before = errors, now
            board.heartbeats[index] = now
            while self._travelling and self._travelling[0][0] < now - TRAVEL_SECONDS:
                _lift(board.travelled, self._travelling.popleft()[1])
            sent_by = min(board.heartbeats) - TRAVEL_SECONDS
            if max(board.troubles) + RETRY_SECONDS < sent_by:
                while self._undelivered and self._undelivered[0][0] < sent_by:
                    _lift(board.travelled, self._undelivered.popleft()[1])
