"""One loader with its loop, source and callers, and what must hold among them at any time."""

import asyncio
import logging

from dataloader import DataLoader, SourceDown, State
from tests.model.callers import Faults, Refresh
from tests.model.history import ITEMS, History
from tests.model.loop import HandLoop
from tests.model.source import Source

MAX_ROUNDS_TO_DRAIN = 200
EXPECTED_LOGS = (
    "keeps the old",
    "with no item left to fail",
    "now sends one item a call",
    "sends nothing for now",
)


class Log(logging.Handler):
    def __init__(self):
        super().__init__()
        self.unexpected = []

    def emit(self, record):
        if not any(words in record.getMessage() for words in EXPECTED_LOGS):
            self.unexpected.append(self.format(record))


class World:
    def __init__(self, options, *, stubborn=False):
        self.options = options
        self.faults = Faults()
        self.history = History(options, lambda: self.loop.now)
        self.source = Source(
            self.history, stubborn=stubborn, is_wanted=self._is_wanted, faults=self.faults
        )
        self.loader = DataLoader(
            self.source.request_data, observers=[self.source.observe], **options
        )
        self.callers = []
        self.screens = []
        # Items that may be fetched although no caller is left waiting for them.
        self.unattended = set()
        self._errors_seen = 0
        self._log = Log()
        logging.getLogger("dataloader").addHandler(self._log)
        self.loop = HandLoop(after_callback=self.notice)
        # Only once it is bound does a loader read this loop's clock.
        self.loop.create_task(self.loader.__aenter__())
        self.loop.settle()

    def notice(self):
        """Take note of what has ended, before the clock or anything else can move."""
        self.source.notice_interruptions()
        self._notice_refusals()
        for caller in [caller for caller in self.callers if caller.future.done()]:
            self.callers.remove(caller)
            with self.faults:
                caller.judge()
        self.screens = [screen for screen in self.screens if not screen.task.done()]

    def _notice_refusals(self):
        """Items can fail with no call. The model knows which may have, but not which did."""
        history, meter, errors = self.history, self.source.meter, self.loader.stats().errors
        for item in ITEMS if errors > self._errors_seen else ():
            if meter.never_allows(item):
                history.record(item, "error", history.now().order, error=ValueError)
            if meter.has_been_down:
                history.record(item, "error", history.now().order, error=SourceDown)
        self._errors_seen = errors

    def has_room_for(self, value):
        most_bytes = self.options["max_cache_bytes"]
        return self.options["max_cache_size"] and (most_bytes is None or value.item <= most_bytes)

    def _is_wanted(self, item):
        return (
            item in self.unattended
            or any(item in caller.items for caller in self.callers)
            or any(item in screen.selected and not screen.paused for screen in self.screens)
        )

    def check(self):
        self.notice()
        if self.faults:
            raise self.faults[0]
        assert not self.loop.errors
        assert not self._log.unexpected
        assert self.loader.stats().breaker == self.source.meter.breaker
        self._check_cache()
        if self.loop.is_idle:
            self._check_at_rest()

    def _check_cache(self):
        history, now = self.history, self.loop.now
        assert self.loader.stats().size <= self.options["max_cache_size"]
        if (most_bytes := self.options["max_cache_bytes"]) is not None:
            holding = (State.LOADED, State.STALE)
            sizes = [item for item in ITEMS if self.loader.state(item) in holding]
            assert self.loader.stats().bytes == sum(sizes) <= most_bytes
        for item in ITEMS:
            held, kept = self.loader.peek(item), history.kept.get(item)
            if held is not None:
                history.check_answer(history.question(), item, held)
            if self.loader.state(item) is State.LOADED:
                assert now < held.expires
            evicts = self.options["max_cache_size"] < len(ITEMS) or most_bytes is not None
            if kept is not None and now < history.servable_until(kept):
                assert held is kept or (evicts and held is None), f"{kept} gave way to {held}"

    def _check_at_rest(self):
        """Whoever still waits has a reason: a running call, a taken slot or a timer."""
        source, stats = self.source, self.loader.stats()
        assert stats.running == source.slots_taken
        source.meter.note_rest()
        deadlines = 0
        if (timeout := self.options["timeout"]) is not None:
            deadlines = source.slots_taken
            assert all(self.loop.now < call.started.time + timeout for call in source.live)
        held_up = (
            source.slots_taken == self.options["max_concurrency"]
            or len(self.loop.timers) > deadlines
        )
        for caller in self.callers:
            assert held_up or any(map(caller.waits_for, source.live)), (
                f"a {type(caller).__name__} of {caller.items} hangs"
            )
        for screen in self.screens:
            if screen.reading.is_set():
                screen.check_caught_up()
            if screen.view.loading and not screen.paused and not held_up:
                awaited = [call.unsettled for call in source.live]
                awaited += [caller.items for caller in self.callers if type(caller) is Refresh]
                assert any(screen.selected.keys() & items for items in awaited), "a view hangs"
        if not held_up:
            assert stats.pending == sum(len(call.unsettled) for call in source.live)
        if not stats.pending:
            self.unattended.clear()
            source.failed.clear()

    def drain(self):
        """With a source that answers, everything ends and nothing is left behind."""
        for screen in self.screens:
            screen.reading.set()
            if screen.paused:
                screen.toggle_pause()
        for _ in range(MAX_ROUNDS_TO_DRAIN):
            self.loop.settle()
            self.check()
            if not self.source.calls:
                if not self.loop.timers:
                    break
                self.loop.now = min(timer.when() for timer in self.loop.timers)
            for call in self.source.calls:
                for item in call.unanswered:
                    call.emit(item)
                call.end()
        else:
            raise AssertionError("the loader never comes to rest")
        assert not self.callers
        for screen in self.screens:
            assert not screen.view.loading
            screen.task.cancel()
        self.loop.settle()
        self.check()
        assert self.loader.stats().pending == self.loader.stats().running == 0
        assert not asyncio.all_tasks(self.loop)
        assert not self.loop.timers

    def close(self):
        """After a failure too, leave no task that would raise a warning in another test."""
        try:
            asyncio.ensure_future(self.loader.aclose()).add_done_callback(_ignore)
            for _ in range(10):
                self.loop.turn()
                for task in asyncio.all_tasks(self.loop):
                    task.cancel()
        finally:
            self.loop.close()
            logging.getLogger("dataloader").removeHandler(self._log)


def _ignore(task):
    return task.cancelled() or task.exception()
