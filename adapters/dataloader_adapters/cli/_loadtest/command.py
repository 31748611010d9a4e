"""`dataloader loadtest [TARGET]`: what a loader holds and saves, and which settings suit it."""

import gc
import json
import os
import sys
from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from importlib import import_module
from itertools import product
from typing import Any

from rich.table import Column, Table

from ... import loadtest
from ..._text import counted, printable
from ...loadtest import Replay, Thresholds, Workload
from ...loadtest._schedule import schedule_for
from ...loadtest._search import for_search
from .._common.errors import CommandError, UsageError
from .._common.output import STANDARD_OUTPUT, check_output, open_output
from .._common.terminal import draw, progress_bar
from .loop import GuestLoop
from .results import Outcome, as_json, breaches, notes, table_rows
from .targets import Target, find_target, is_url

_DEFAULT_RATE = 1000
_DEFAULT_DURATION = 10
_INTERRUPTED = 130
# Wide enough for any name: the terminal wraps a long one, where rich would cut it.
_TABLE_WIDTH = 100_000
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
            if test.outcomes:
                _report(arguments, test.label, test.outcomes)
        if test.loop.stop.is_set():
            status = _INTERRUPTED
            raise KeyboardInterrupt
        if passed := breaches(test.outcomes):
            raise CommandError("; ".join(passed))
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


class _LoadTest:
    def __init__(self, arguments: Namespace) -> None:
        self.loop = GuestLoop()
        self.label = ""
        self.outcomes: list[Outcome] = []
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

    async def measure(self) -> None:
        sweeps = dict(self._arguments.sweep)
        variants = [dict(zip(sweeps, values, strict=True)) for values in product(*sweeps.values())]
        options = [{name: value for name, (_, value) in each.items()} for each in variants]
        _, items, _ = next(self._workload._requests())
        target = await find_target(self._arguments, options, items[0])
        self.label = target.label
        with self._bar:
            for variant, keywords in zip(variants, options, strict=True):
                typed = {name: text for name, (text, _) in variant.items()}
                gc.collect()  # or this run would pay for the last one's garbage
                await self._measure_one(target, typed, keywords)
                if self.loop.stop.is_set():
                    break

    async def _measure_one(
        self, target: Target, typed: dict[str, str], keywords: dict[str, Any]
    ) -> None:
        heading = [printable(f"{name}={text}") for name, text in typed.items()]
        trials = 0

        @asynccontextmanager
        async def open_loader() -> AsyncIterator[Any]:
            nonlocal trials
            trials += 1
            async with target.open(keywords) as loader:
                self.loop.is_measuring = True
                yield loader

        def show(seconds: float, requests: int, errors: int) -> None:
            trial = [f"trial {trials}"] if self._arguments.find_max else []
            counts = [counted(requests, "request"), counted(errors, "error")]
            description = ", ".join([*heading, *trial, *counts])
            self._bar.update(self._task, completed=seconds, description=description)

        settings = {
            "duration": self._duration,
            "warmup": self._arguments.warmup,
            "grace": self._arguments.grace,
            "max_in_flight": self._arguments.max_in_flight,
            "stop": self.loop.stop,
            "progress": show,
        }
        if self._arguments.find_max:
            capacity = await loadtest.find_max_rate(
                open_loader, self._workload, self._thresholds, start_rate=self._rate, **settings
            )
            report = capacity.held or capacity.failed or capacity.trials[-1]
            passed = [f"no rate held: {b}" for b in for_search(self._thresholds).breaches(report)]
            self.outcomes.append(Outcome(typed, report, passed, capacity))
        else:
            async with open_loader() as loader:
                report = await loadtest.run(loader, self._workload, rate=self._rate, **settings)
                self.outcomes.append(Outcome(typed, report, self._thresholds.breaches(report)))


def _report(arguments: Namespace, target: str, outcomes: list[Outcome]) -> None:
    title = f"Load test of {printable(target)}"
    columns = [Column(outcome.label, justify="right") for outcome in outcomes]
    table = Table("", *columns, box=None, pad_edge=False, show_header=bool(arguments.sweep))
    for row in table_rows(outcomes):
        table.add_row(*row)
    # Each of the three is written even if another cannot be.
    try:
        try:
            if arguments.json is not None:
                with open_output(arguments.json, always_utf8=True) as stream:
                    print(json.dumps(as_json(target, outcomes), indent=2), file=stream)
        finally:
            if arguments.html is not None:
                html = import_module(".page", __package__).page(title, outcomes)
                with open_output(arguments.html, always_utf8=True) as stream:
                    stream.write(html)
    finally:
        is_taken = {STANDARD_OUTPUT, "/dev/stdout"} & {arguments.json, arguments.html}
        with nullcontext(sys.stderr) if is_taken else open_output(STANDARD_OUTPUT) as stream:
            print(title, file=stream)
            draw(table, stream, min_width=_TABLE_WIDTH)
        for note in notes(outcomes):
            print(f"note: {note}", file=sys.stderr)
