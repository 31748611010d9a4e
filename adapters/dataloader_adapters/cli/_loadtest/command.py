"""`dataloader loadtest [TARGET]`: what a loader holds and saves, and which settings suit it."""

import gc
import os
import sys
from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from itertools import product
from typing import Any

from ... import loadtest
from ..._text import counted, duration, printable, shorten
from ...loadtest import Replay, Thresholds, Workload
from ...loadtest._schedule import schedule_for
from ...loadtest._search import for_search
from .._common.errors import CommandError, UsageError
from .._common.output import STANDARD_OUTPUT, check_output
from .._common.terminal import progress_bar
from .findings import Findings
from .loop import GuestLoop
from .outcomes import Run, Setting
from .ranking import rank
from .report import write_reports
from .targets import Target, find_target, is_url
from .verdict import judge, warnings

_DEFAULT_RATE = 1000
_DEFAULT_DURATION = 10
_INTERRUPTED = 130
_SWEEP_REPEATS = 3
_ITEMS_SHOWN = 3
_LONGEST_ITEM_SHOWN = 60
_FLAGS = {
    "column=": "--column",
    "item_type=": "--item-type ",
    "items_per_request": "--items-per-request",
}


def run(arguments: Namespace) -> None:
    _check_combinations(arguments)
    _check_outputs(arguments)
    test = _LoadTest(arguments)
    status = 1
    try:
        try:
            test.loop.run(test.measure)
        finally:  # a later value of a sweep may fail, and the earlier ones still count
            if findings := test.findings():
                write_reports(findings, arguments)
        if test.loop.stop.is_set():
            status = _INTERRUPTED
            raise KeyboardInterrupt
        if findings and findings.breaches:
            raise CommandError("; ".join(findings.breaches))
        status = 0
    except CommandError as error:
        status = error.exit_status
        raise
    finally:
        test.loop.exit_if_stuck(status)


def _check_combinations(arguments: Namespace) -> None:
    has_file, target = arguments.items is not None, arguments.target
    for names, is_void, reason in [
        (["latency", "capacity", "failure_rate"], target is not None, "is for the built-in source"),
        (["population", "distribution", "zipf"], has_file, "does not go with --items"),
        (["column", "item_type"], not has_file, "needs --items"),
        (["zipf"], arguments.distribution == "uniform", "does not go with a uniform distribution"),
        (["header"], not is_url(target), "needs a URL as TARGET"),
    ]:
        for name in names:
            if is_void and getattr(arguments, name) not in (None, []):
                raise UsageError(f"--{name.replace('_', '-')} {reason}")
    if arguments.find_max and arguments.max_p99 is None:
        raise UsageError("--find-max needs a threshold to hold, such as --max-p99 0.05")
    if len(dict(arguments.sweep)) < len(arguments.sweep):
        raise UsageError("--sweep names an option twice: list its values with commas")


def _check_outputs(arguments: Namespace) -> None:
    outputs = [name for name in (arguments.json, arguments.html) if name is not None]
    files = [*outputs, *filter(None, [arguments.items])]
    paths = [os.path.realpath(os.path.expanduser(name)) for name in files]
    if len(set(paths)) < len(paths):
        raise UsageError("--json, --html and --items must each name a different file")
    try:
        for name, path in zip(outputs, paths, strict=False):
            check_output(name)
            is_file = name != STANDARD_OUTPUT and not name.startswith("/dev/")
            if is_file and not os.access(os.path.dirname(path), os.W_OK):
                raise CommandError(f"cannot write '{name}': its folder is read-only")
        if arguments.html is not None:
            import_module(".page", __package__)
    except (CommandError, ImportError) as error:
        raise UsageError(str(error)) from None  # exit 1 is kept for a threshold


def _workload(arguments: Namespace) -> Workload | Replay:
    mix = {
        name: getattr(arguments, name) for name in ("items_per_request", "invalidations", "seed")
    }
    if arguments.items is not None:
        types: dict[str, type[int] | type[str]] = {"int": int, "str": str}
        item_type = types.get(arguments.item_type)
        return Replay(arguments.items, column=arguments.column, item_type=item_type, **mix)
    zipf = 0 if arguments.distribution == "uniform" else arguments.zipf
    given = {"population": arguments.population, "zipf": zipf}
    return Workload(**{name: value for name, value in given.items() if value is not None}, **mix)


def _settings(arguments: Namespace) -> list[Setting]:
    sweeps = dict(arguments.sweep)
    return [
        Setting(
            {name: shown for name, (shown, _) in zip(sweeps, values, strict=True)},
            {name: value for name, (_, value) in zip(sweeps, values, strict=True)},
        )
        for values in product(*sweeps.values())
    ]


def _show_first_items(replay: Replay) -> None:
    """So that a header taken for an item, or a number taken for text, is seen at once."""
    items = [shorten(repr(item), _LONGEST_ITEM_SHOWN) for item in replay._first_items(_ITEMS_SHOWN)]
    trace = "" if replay.duration is None else f" (a trace of {duration(replay.duration)})"
    line = f"First items, from line {replay._first_line}: {', '.join(items)}{trace}"
    print(printable(line), file=sys.stderr)


class _LoadTest:
    def __init__(self, arguments: Namespace) -> None:
        self.loop = GuestLoop()
        self._label = ""
        self._settings = _settings(arguments)
        self._repeats = arguments.repeat or (_SWEEP_REPEATS if len(self._settings) > 1 else 1)
        self._arguments = arguments
        self._rate, self._duration = arguments.rate, arguments.duration
        try:
            self._workload = workload = _workload(arguments)
            is_trace = isinstance(workload, Replay) and workload.duration is not None
            if not is_trace or self._rate or arguments.find_max:
                self._rate = self._rate or _DEFAULT_RATE
                self._duration = self._duration or _DEFAULT_DURATION
            schedule = schedule_for(workload, self._rate, self._duration, arguments.warmup)
        except OSError as error:
            raise UsageError(f"cannot read '{arguments.items}': {error.strerror}") from None
        except ValueError as error:
            message = str(error)
            for keyword, flag in _FLAGS.items():
                message = message.replace(keyword, flag)
            raise UsageError(message) from None
        self._thresholds = Thresholds(
            max_p99=arguments.max_p99, max_error_rate=arguments.max_error_rate
        )
        self._bar = progress_bar()
        self._task = self._bar.add_task("", total=max(round(schedule.duration), 1))

    def findings(self) -> Findings | None:
        if not (measured := [setting for setting in self._settings if setting.runs]):
            return None
        places = rank(measured)
        cautions = warnings(self._settings, is_served=is_url(self._arguments.target))
        if self.loop.stop.is_set():
            cautions.insert(0, "The test was interrupted; these are the figures so far.")
        return Findings(self._label, measured, places, judge(places, self._thresholds), cautions)

    async def measure(self) -> None:
        settings = self._settings
        _, items, _ = next(self._workload._requests())
        target = await find_target(self._arguments, [each.keywords for each in settings], items[0])
        self._label = target.label
        if isinstance(self._workload, Replay):
            _show_first_items(self._workload)
        total = len(settings) * self._repeats
        with self._bar:
            for number in range(total):
                # The settings take turns, and each round starts one later, so that neither a
                # drifting machine nor going first favours one of them.
                setting = settings[(number + number // len(settings)) % len(settings)]
                heading = [f"run {number + 1} of {total}"] if total > 1 else []
                gc.collect()  # or this run would pay for the last one's garbage
                setting.add(await self._run(target, setting, heading))
                if self.loop.stop.is_set():
                    break

    async def _run(self, target: Target, setting: Setting, heading: list[str]) -> Run:
        trials = 0

        @asynccontextmanager
        async def open_loader() -> AsyncIterator[Any]:
            nonlocal trials
            trials += 1
            async with target.open(setting.keywords) as loader:
                self.loop.is_measuring = True
                yield loader

        def show(seconds: float, requests: int, errors: int) -> None:
            trial = [f"trial {trials}"] if self._arguments.find_max else []
            counts = [counted(requests, "request"), counted(errors, "error")]
            description = ", ".join(filter(None, [*heading, setting.label, *trial, *counts]))
            self._bar.update(self._task, completed=seconds, description=description)

        options = {
            "duration": self._duration,
            "warmup": self._arguments.warmup,
            "grace": self._arguments.grace,
            "max_in_flight": self._arguments.max_in_flight,
            "stop": self.loop.stop,
            "progress": show,
        }
        if self._arguments.find_max:
            capacity = await loadtest.find_max_rate(
                open_loader, self._workload, self._thresholds, start_rate=self._rate, **options
            )
            report = capacity.held or capacity.failed or capacity.trials[-1]
            breaches = for_search(self._thresholds).breaches(report)
            passed = [f"no rate held: {breach}" for breach in breaches]
            return Run(report, passed, capacity)
        async with open_loader() as loader:
            report = await loadtest.run(loader, self._workload, rate=self._rate, **options)
        return Run(report, self._thresholds.breaches(report))
