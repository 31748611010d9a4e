"""A state machine that does everything to one loader, in any order, and checks after each step.

It is seeded, and takes a few seconds. For a long run, set the number of examples:

    DATALOADER_MODEL_EXAMPLES=2500 pytest tests/model --timeout=0
"""

import asyncio
import os
import sys

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from dataloader import Breaker, MultiplexUnsupported, Rate, Retry, RetryAfter
from tests.model.callers import Load, LoadMany, Refresh, Screen, Stream, StreamAhead
from tests.model.history import ITEMS
from tests.model.meter import Poison
from tests.model.source import USUAL
from tests.model.world import World

SETTINGS = settings(
    max_examples=int(os.environ.get("DATALOADER_MODEL_EXAMPLES", "100")),
    stateful_step_count=50,
    derandomize=True,
    deadline=None,
    phases=[Phase.generate, Phase.shrink],
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)


def parity(item):
    return item % 2


def itself(item):
    return item


def size_of(value):
    return value.item


def one_of(*choices):
    return st.sampled_from(choices)


# Built for each example, as they have state.
a_rate = st.builds(
    lambda bounds, per: Rate(**bounds, per=per),
    one_of({"calls": 1}, {"calls": 3}, {"weight": 3}, {"calls": 2, "weight": 6}),
    one_of(1, 2),
)
a_breaker = st.builds(Breaker, failures=one_of(2, 1, 3), reset=one_of(1, 3, 0))


@st.composite
def loader_options(draw):
    ttl = draw(one_of(None, 1, 2, 3, 0))
    windows = one_of(0) if ttl is None else one_of(0, 1, 3)
    weight = draw(one_of(None, itself))
    most_bytes = draw(one_of(None, None, None, 6, 3))
    return {
        "max_batch_size": draw(one_of(3, 2, 1)),
        "max_concurrency": draw(one_of(3, 2, 1)),
        # The largest is there because a cache that is far from full keeps no order.
        "max_cache_size": draw(one_of(100_000, len(ITEMS), 2, 1, 0)),
        "group_by": draw(one_of(None, None, parity)),
        "batch_window": draw(one_of(0, 0, 0, 1)),
        "multiplex": draw(one_of(None, None, True, False)),
        "cancel_abandoned": draw(st.booleans()),
        "timeout": draw(one_of(None, 1, 3)),
        "retry": draw(one_of(None, Retry(2, backoff=0), Retry(3, backoff=1, max_backoff=1))),
        "ttl": ttl,
        "missing_ttl": draw(one_of(None, 0, 2)),
        "stale_while_revalidate": draw(windows),
        "stale_if_error": draw(windows),
        "weight": weight,
        "max_batch_weight": weight and draw(one_of(None, 5, 3)),
        "rate": draw(st.none() | a_rate),
        "max_retry_after": draw(one_of(60, 60, 2)),
        "split_on": draw(one_of(Poison, Poison, None)),
        "breaker": draw(st.none() | a_breaker),
        "sizeof": most_bytes and size_of,
        "max_cache_bytes": most_bytes,
        "eviction": draw(one_of("lru", "s3fifo")),
    }


an_item = st.sampled_from(ITEMS)
some_items = st.lists(an_item, min_size=1, max_size=5)
# Picks a call, caller or view, modulo how many there are.
an_index = st.integers(0, 5)
# How far the loop gets after a step: to rest, or this many turns.
a_pace = one_of("settle", "settle", "settle", 0, 0, 1, 3)
REPEATING = (OSError, MultiplexUnsupported, Poison, RetryAfter)
a_failure = one_of(*REPEATING, OSError, Poison, ValueError, asyncio.CancelledError)

with_a_call = precondition(lambda self: self.world.source.calls)
with_a_caller = precondition(lambda self: self.world.callers)
with_a_view = precondition(lambda self: self.world.screens)


def pick(things, index):
    return things[index % len(things)]


class LoaderMachine(RuleBasedStateMachine):
    world = None

    @initialize(options=loader_options(), stubborn=st.booleans(), warm=st.lists(an_item))
    def start(self, options, stubborn, warm):
        """A `stubborn` callback ignores its cancellation."""
        self.world = World(options, stubborn=stubborn)
        self.loader, self.history = self.world.loader, self.world.history
        for item in warm:
            self.prime(item, force=False, pace=0)

    def teardown(self):
        if self.world is not None:
            try:
                if sys.exception() is None:
                    self.world.drain()
            finally:
                self.world.close()

    def go(self, pace):
        """Every rule ends here."""
        self.world.check()
        if pace == "settle":
            self.world.loop.settle()
        else:
            for _ in range(pace):
                self.world.loop.turn()
        self.world.check()

    def call_in(self, caller, pace):
        self.world.callers.append(caller)
        self.go(pace)

    # Time

    @rule(seconds=one_of(0, 1, 1, 2, 3, 61), pace=a_pace)
    def wait(self, seconds, pace):
        self.world.loop.now += seconds
        self.go(pace)

    # Callers

    @rule(items=some_items, pace=a_pace)
    def load(self, items, pace):
        for item in items:
            self.call_in(Load(self.world, item), pace=0)
        self.go(pace)

    @rule(items=some_items, return_exceptions=st.booleans(), pace=a_pace, background=st.booleans())
    def load_many(self, items, return_exceptions, pace, background=False):
        self.call_in(LoadMany(self.world, items, return_exceptions, background), pace)

    @rule(
        items=some_items,
        ahead=one_of(None, None, 1, 2, 4),
        is_async=st.booleans(),
        return_exceptions=st.booleans(),
        background=st.booleans(),
        pace=a_pace,
    )
    def stream(self, items, ahead, is_async, return_exceptions, background, pace):
        options = {"return_exceptions": return_exceptions, "background": background}
        if ahead is None:
            self.call_in(Stream(self.world, items, **options), pace)
        else:
            self.call_in(StreamAhead(self.world, items, ahead, is_async, **options), pace)

    @rule(items=st.none() | some_items, pace=a_pace, background=st.booleans())
    def refresh(self, items, pace, background=False):
        self.call_in(Refresh(self.world, items, background), pace)

    @with_a_caller
    @rule(index=an_index, pace=a_pace)
    def cancel(self, index, pace):
        pick(self.world.callers, index).cancel()
        self.go(pace)

    # The source

    @with_a_call
    @rule(index=an_index, which=an_index, ttl=one_of(USUAL, USUAL, None, 1, 0), pace=a_pace)
    def emit(self, index, which, ttl, pace):
        call = pick(self.world.source.calls, index)
        if call.unanswered:
            value = call.emit(pick(call.unanswered, which), ttl)
            if value and self.world.has_room_for(value) and value.expires > value.landed.time:
                assert self.loader.peek(value.item) is value
        self.go(pace)

    @with_a_call
    @rule(index=an_index, which=an_index, pace=a_pace)
    def emit_error(self, index, which, pace):
        call = pick(self.world.source.calls, index)
        if call.unanswered:
            call.emit_error(pick(call.unanswered, which))
        self.go(pace)

    @with_a_call
    @rule(index=an_index, first=one_of(0, 0, 1), returning=st.booleans(), pace=a_pace)
    def emit_again(self, index, first, returning, pace):
        call = pick(self.world.source.calls, index)
        call.emit_again(call.unanswered[first:])
        if returning:
            call.end()
        self.go(pace)

    @with_a_call
    @rule(index=an_index, emitting=one_of(True, True, False), pace=a_pace)
    def finish(self, index, emitting, pace):
        call = pick(self.world.source.calls, index)
        for item in call.unanswered if emitting else ():
            call.emit(item)
        call.end()
        self.go(pace)

    @with_a_call
    @rule(index=an_index, failure=a_failure, pace=a_pace, seconds=one_of(1, 0, 3))
    def fail(self, index, failure, pace, seconds=1):
        call, options = pick(self.world.source.calls, index), self.world.options
        may_fall_back = failure is MultiplexUnsupported and options["multiplex"] is None
        if may_fall_back and options["breaker"] and len(call.items) == 1:
            failure = ValueError  # the model cannot tell a batch of one from a single request
        call.end(RetryAfter(seconds) if failure is RetryAfter else failure("the call failed"))
        self.go(pace)

    # Steps that single rules seldom line up

    @precondition(lambda self: self.world.history.kept)
    @rule(seconds=one_of(1, 2, 3, 4, 6), together=st.booleans(), outage=st.booleans())
    def come_back_later(self, seconds, together, outage):
        """Ask again for what was cached, perhaps of a source that is down."""
        items = list(self.history.kept)
        self.wait(seconds, "settle")
        if together:
            self.load_many(items, return_exceptions=True, pace="settle")
        else:
            self.load(items, "settle")
        if outage:
            for call in self.world.source.calls:
                call.end(ValueError("the source is down"))
            self.go("settle")

    @with_a_call
    @rule(index=an_index, failure=one_of(*REPEATING), pace=a_pace)
    def clear_before_a_repeat(self, index, failure, pace):
        """Clear a failed call's items before they are sent again, and ask for them anew."""
        items = pick(self.world.source.calls, index).items
        self.fail(index, failure, pace=1)
        self.clear(items, pace=0)
        self.load(items, pace)

    @rule(backfill=some_items, items=some_items, between=a_pace, pace=a_pace)
    def join_a_backfill(self, backfill, items, between, pace):
        self.clear(backfill, pace=0)
        self.load_many(backfill, return_exceptions=True, pace=between, background=True)
        self.load(items, pace)

    # Changes

    @rule(items=st.none() | some_items, pace=a_pace)
    def clear(self, items, pace):
        self.history.invalidate(items or ITEMS)
        if items is None:
            self.loader.clear_all()
        for item in items or ():
            self.loader.clear(item)
        self.go(pace)

    @rule(items=st.none() | some_items, pace=a_pace)
    def invalidate(self, items, pace):
        async def invalidate():
            with self.world.faults:
                self.history.invalidate(items or ITEMS)
                await (self.loader.invalidate(items) if items else self.loader.invalidate_all())

        self.world.loop.create_task(invalidate())
        self.go(pace)

    @rule(item=an_item, force=st.booleans(), pace=a_pace)
    def prime(self, item, force, pace):
        """In a small cache this also evicts, as an emit does."""
        history, held = self.history, self.loader.peek(item)
        if force:
            history.invalidate([item])
        if force or held is None or held.expires <= self.world.loop.now:
            value = history.record(item, "value", history.now().order, ttl=history.options["ttl"])
            history.kept[item] = value
        else:
            value = "ignored, as a fresh value stays"
        self.loader.prime(item, value, force=force)
        self.go(pace)

    # Views

    @precondition(lambda self: len(self.world.screens) < 2)
    @rule(items=some_items, pace=a_pace)
    def watch(self, items, pace):
        self.world.screens.append(Screen(self.world, items))
        self.go(pace)

    @with_a_view
    @rule(index=an_index, items=st.lists(an_item, max_size=4), pace=a_pace)
    def set_items(self, index, items, pace):
        pick(self.world.screens, index).set_items(items)
        self.go(pace)

    @with_a_view
    @rule(index=an_index, action=one_of(*["pause or resume"] * 3, "lag", "close"), pace=a_pace)
    def handle_view(self, index, action, pace):
        screen = pick(self.world.screens, index)
        if action == "close":
            screen.task.cancel()
        elif action == "lag":
            (screen.reading.clear if screen.reading.is_set() else screen.reading.set)()
        else:
            screen.toggle_pause()
        self.go(pace)


def test_a_loader_keeps_its_promises_in_any_order_of_events(monkeypatch):
    monkeypatch.delenv("DATALOADER_MULTIPLEX", raising=False)
    run_state_machine_as_test(LoaderMachine, settings=SETTINGS)
