"""A process for each core, since the choice between compiled and pure Python is made at import."""

import asyncio
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import get_context
from unittest.mock import patch

import dataloader
from benchmarks.rows import COMPARISONS, SCALINGS, Comparison, Measured, Scaling

_ROWS: tuple[Comparison | Scaling, ...] = (*COMPARISONS, *SCALINGS)


@dataclass(frozen=True)
class Core:
    compiled: bool
    process: ProcessPoolExecutor

    @property
    def name(self) -> str:
        return "compiled" if self.compiled else "pure Python"

    def measure(self, row: Comparison | Scaling, seconds: float) -> Measured:
        return self.process.submit(_measure, _ROWS.index(row), seconds).result()


@contextmanager
def started(*, compiled: bool) -> Iterator[Core | None]:
    """Gives `None` if that core is not installed."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        with patch.dict(os.environ, DATALOADER_NO_EXTENSIONS="1"):
            if compiled:
                del os.environ["DATALOADER_NO_EXTENSIONS"]
            found = process.submit(_is_compiled).result()  # The first job starts the process.
        yield Core(compiled, process) if found == compiled else None


def _is_compiled() -> bool:
    return dataloader.COMPILED


def _measure(row_number: int, seconds: float) -> Measured:
    return asyncio.run(_ROWS[row_number].measure(seconds))
