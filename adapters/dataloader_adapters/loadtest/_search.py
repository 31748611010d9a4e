"""The search for the highest rate that holds the thresholds."""

import asyncio
import gc
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ._checks import check_number
from ._driver import Progress, run
from ._replay import Replay
from ._report import Report, Thresholds
from ._target import opened
from ._workload import Workload

_LOWEST_RATE = 1
_HIGHEST_RATE = 10_000_000
_DEFAULT_ERROR_RATE = 0.01


@dataclass(frozen=True)
class Capacity:
    """`held` is the fastest trial that held the thresholds, `failed` the slowest that did not."""

    rate: float
    """That of `held`, or 0 if no trial held."""
    held: Report | None
    failed: Report | None
    trials: list[Report]


def for_search(thresholds: Thresholds) -> Thresholds:
    """A loader that refuses everything is quick, so a search always limits errors."""
    if thresholds.max_error_rate is None:
        return replace(thresholds, max_error_rate=_DEFAULT_ERROR_RATE)
    return thresholds


async def find_max_rate(
    factory: Callable[[], Any],
    workload: Workload | Replay,
    thresholds: Thresholds,
    *,
    duration: float,
    start_rate: float = 100,
    precision: float = 0.05,
    warmup: float = 0,
    grace: float = 5,
    max_in_flight: int = 100_000,
    stop: asyncio.Event | None = None,
    progress: Progress | None = None,
) -> Capacity:
    """Double or halve the rate until the outcome changes, then bisect to within `precision`.

    A rate that fails is tried once more, since one pause of the machine can spoil a trial.
    Each trial is a `run` on a new loader from `factory`, which is plain or async and returns a
    loader or an async context manager of one. `max_error_rate` is 0.01 unless it is given.

    Cancelling this closes the current trial's loader and gives no result; set `stop` to get one.
    """
    check_number("start_rate", start_rate)
    check_number("precision", precision)
    thresholds = for_search(thresholds)
    held: Report | None = None
    failed: Report | None = None
    trials: list[Report] = []
    rate: float | None = start_rate
    while rate is not None:
        gc.collect()  # or this trial would pay for the last one's garbage
        async with opened(factory) as loader:
            trial = await run(
                loader,
                workload,
                rate=rate,
                duration=duration,
                warmup=warmup,
                grace=grace,
                max_in_flight=max_in_flight,
                stop=stop,
                progress=progress,
            )
        del loader
        trials.append(trial)
        if trial.interrupted:
            break
        if not thresholds.breaches(trial):
            held = trial
        elif len(trials) > 1 and trials[-2].rate == rate:
            failed = trial
        else:
            continue
        rate = _next_rate(rate, held, failed, precision)
    return Capacity(held.rate if held else 0, held, failed, trials)


def _next_rate(
    last: float, held: Report | None, failed: Report | None, precision: float
) -> float | None:
    if failed is None:
        return last * 2 if last * 2 <= _HIGHEST_RATE else None
    if held is None:
        return max(last / 2, _LOWEST_RATE) if last > _LOWEST_RATE else None
    middle = math.sqrt(held.rate * failed.rate)
    is_close = failed.rate <= held.rate * (1 + precision) or not held.rate < middle < failed.rate
    return None if is_close else middle
