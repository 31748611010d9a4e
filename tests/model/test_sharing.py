"""Loaders that share a rate, a limiter and a breaker, and load from each other, in seeded chaos.

The state machine judges one loader's answers. This looks for what only several can get wrong: a
shared bound that is passed, a caller that hangs, or something left behind.
"""

import asyncio
import contextlib
import itertools
import logging
import os
import random

import pytest

from dataloader import (
    Breaker,
    DataLoader,
    DataLoaderError,
    Limiter,
    MultiplexUnsupported,
    Rate,
    Retry,
    RetryAfter,
)
from tests.model.callers import Faults
from tests.model.loop import HandLoop
from tests.model.meter import Poison
from tests.model.world import Log

EXAMPLES = int(os.environ.get("DATALOADER_MODEL_EXAMPLES", "100"))
ITEMS = range(8)
LAYERS = 3
FAILURES = (OSError, Poison, DataLoaderError)


async def trickle(items):
    for item in items:
        yield item
        await asyncio.sleep(0)


class Service:
    """Each layer's callback may load from the layers after it."""

    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.faults, self.is_healthy = Faults(), False
        self.loop = HandLoop(after_callback=lambda: None)
        self.rate = Rate(calls=chance.choice([1, 2, 5]), weight=chance.choice([None, 9]), per=2)
        self.starts, self.paused_until, self.callers = [], 0, []
        limiter, breaker = Limiter(chance.choice([1, 2])), Breaker(2, chance.choice([1, 4]))
        self.options = [
            {
                "max_batch_size": chance.choice([1, 2, 4]),
                "max_concurrency": chance.choice([limiter, limiter, 1, 2]),
                "rate": chance.choice([self.rate, self.rate, None]),
                "breaker": chance.choice([breaker, None, None]),
                "weight": lambda item: item % 4,
                "max_batch_weight": chance.choice([None, 4]),
                "batch_window": chance.choice([0, 0, 0, 1]),
                "cancel_abandoned": chance.random() < 0.3,
                "timeout": chance.choice([None, None, None, 5]),
                "retry": chance.choice([None, Retry(backoff=1, max_backoff=1)]),
                "split_on": Poison,
                "max_cache_size": chance.choice([0, 3]),
            }
            for _ in range(LAYERS)
        ]
        self.loaders = [
            DataLoader(self._callback(layer), **options)
            for layer, options in enumerate(self.options)
        ]

    def _callback(self, layer):
        async def request_data(items, emit):
            is_metered = self.options[layer]["rate"] is not None
            if is_metered:
                with self.faults:
                    self._check_start(items)
            if layer + 1 < LAYERS and self.chance.random() < 0.6:
                below = [self.chance.randrange(layer + 1, LAYERS) for _ in range(2)]
                with contextlib.suppress(*FAILURES):
                    await self._ask(below[0]) if items[0] % 2 else await self._ask_all(below)
            await asyncio.sleep(self.chance.choice([0, 0, 1]))
            if self.is_healthy or self.chance.random() < 0.5:
                emit.many((item, (layer, item)) for item in items)
                return
            emit.again(items[:1])
            error = self.chance.choice(
                [None, OSError(), Poison(), Poison(), RetryAfter(2), MultiplexUnsupported()]
            )
            if is_metered and isinstance(error, RetryAfter):
                self.paused_until = self.loop.now + error.seconds
            if error is not None:
                raise error

        return request_data

    def _check_start(self, items):
        now = self.loop.now
        assert now >= self.paused_until, "a call started during a pause"
        self.starts = [start for start in self.starts if start[0] > now - self.rate.per]
        self.starts.append((now, sum(item % 4 for item in items)))
        assert len(self.starts) <= self.rate.calls
        assert not self.rate.weight or sum(weight for _, weight in self.starts) <= self.rate.weight

    async def _ask_all(self, layers):
        await asyncio.gather(*map(self._ask, layers), return_exceptions=True)

    async def _ask(self, layer):
        chance, loader = self.chance, self.loaders[layer]
        items, background = chance.sample(ITEMS, chance.randint(1, 4)), chance.random() < 0.5
        match chance.randrange(5):
            case 0:
                pairs = [(items[0], await loader.load(items[0]))]
            case 1:
                values = await loader.load_many(items, background=background)
                pairs = zip(items, values, strict=True)
            case 2:
                pairs = [pair async for pair in loader.stream(items, background=background)]
            case 3:
                stream = loader.stream(
                    chance.choice([iter, trickle])(items), ahead=2, background=background
                )
                pairs = [pair async for pair in stream]
            case 4:
                pairs = await loader.refresh(items, background=background) or ()
        with self.faults:
            assert all(value == (layer, item) for item, value in pairs)

    def step(self):
        chance = self.chance
        match chance.randrange(8):
            case 0:
                self.loop.now += 1
            case 1 if self.callers:
                chance.choice(self.callers).cancel()
            case 2:
                chance.choice(self.loaders).clear(chance.choice(ITEMS))
            case 3 | 4:
                self.loop.settle()
            case _:
                self.callers.append(self.loop.create_task(self._ask(chance.randrange(LAYERS))))
        for _ in range(chance.randrange(3)):
            self.loop.turn()

    def run_out(self):
        self.is_healthy = True
        for rounds in itertools.count():
            assert rounds < 5_000, "the loaders never come to rest"
            self.loop.settle()
            if not self.loop.timers:
                return
            self.loop.now = min(timer.when() for timer in self.loop.timers)

    def check_nothing_is_left(self):
        assert (self.faults, self.loop.errors) == ([], [])
        for caller in self.callers:
            assert caller.done(), "a caller hangs"
            assert caller.cancelled() or isinstance(caller.exception(), (*FAILURES, type(None)))
        for loader in self.loaders:
            assert loader.stats().pending == loader.stats().running == 0
        assert not asyncio.all_tasks(self.loop)

    def close_loaders(self, count):
        for loader in self.chance.sample(self.loaders, count):
            self.callers.append(self.loop.create_task(loader.aclose()))

    def close(self):
        try:
            self.close_loaders(LAYERS)
            self.loop.settle()
        finally:
            self.loop.close()


@pytest.fixture
def log(monkeypatch):
    monkeypatch.delenv("DATALOADER_MULTIPLEX", raising=False)
    logger, log = logging.getLogger("dataloader"), Log()
    monkeypatch.setattr(logger, "handlers", [log])
    monkeypatch.setattr(logger, "propagate", False)
    return log


@pytest.mark.parametrize("closing", [0, 1], ids=["all stay open", "one closes midway"])
def test_shared_bounds_hold_and_every_caller_is_answered(log, closing):
    for seed in range(EXAMPLES):
        with contextlib.closing(Service(seed)) as service:
            try:
                for step in range(40):
                    service.step()
                    service.close_loaders(closing if step == 30 else 0)
                service.run_out()
                service.check_nothing_is_left()
                assert not log.unexpected
            except Exception as error:
                error.add_note(f"with the seed {seed}")
                raise
