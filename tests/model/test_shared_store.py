"""Two or three processes on one store do random things, and the rule is checked after each.

The rule: when `invalidate`, `invalidate_all` or `refresh` returns normally, the store has no older
value for any equal item, and two seconds later no process serves one from memory.

A value is its item's revision in the source. For a long run, set STORE_MODEL_RUNS.
"""

import asyncio
import enum
import logging
import math
import os
import random
import time
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction
from pathlib import PurePath
from zoneinfo import ZoneInfo

import pytest

from dataloader import DataLoader, NotFound, StoreError, codec
from dataloader.stores.records import unpack_record
from tests.model.shared_world import Clock, Loop, PlainStore, Server, SubscribableStore

NAME = "rows"
TRAVEL_SECONDS = 2
STEPS = 60
RUNS, GROUPS = int(os.environ.get("STORE_MODEL_RUNS", "200")), 10


class Plan(enum.Enum):
    FREE = 1


@dataclass(frozen=True)
class UserId:
    id: int


REPEATED = datetime(2026, 11, 1, 1, 30, tzinfo=ZoneInfo("America/New_York"))
# Each list is one item, in the ways that it can be written.
ITEMS = [
    [1, 1.0],
    ["a"],
    [7, 7, 7, Fraction(7)],
    [UserId(1)],
    [(Plan.FREE, 1)],
    [REPEATED, REPEATED.replace(fold=1)],
    [PurePath("never stored")],
]
BY_STORED_KEY = {
    codec.encode_key(item): item
    for ways in ITEMS
    for item in ways
    if not isinstance(item, Fraction | PurePath)
}


class SourceFailed(Exception):
    pass


def is_deleted(revision):
    return revision % 5 == 4


class Process:
    def __init__(self, world):
        rng = world.random
        self.store = rng.choice((SubscribableStore, SubscribableStore, PlainStore))(
            world.server, rng
        )
        self.loop = Loop(world.clock)
        self.paused_until = 0
        self.loaders = [self._loader(world) for _ in range(rng.choice((1, 1, 2)))]

    def _loader(self, world):
        rng = world.random
        return DataLoader(
            world.fetch,
            name=NAME,
            store=self.store,
            ttl=10_000,
            missing_ttl=rng.choice((0, 10_000)),
            version=rng.choice((1, 1, 1, 2)),
            store_timeout=rng.choice((0.25, 1)),
            lease_timeout=rng.choice((0.5, 5)),
            max_batch_size=rng.choice((1, 3, 10)),
            max_concurrency=rng.choice((1, 4)),
            cancel_abandoned=rng.random() < 0.5,
        )

    def end_loop(self, world):
        """As `asyncio.run` does."""
        self.paused_until = 0
        tasks = asyncio.all_tasks(self.loop)
        # In an order that the seed decides.
        for task in sorted(tasks, key=lambda task: int(task.get_name().rpartition("-")[2])):
            task.cancel()
        world.run_until(lambda: all(task.done() for task in tasks), 10)
        self.loop.turn()
        assert (asyncio.all_tasks(self.loop), self.loop.errors) == (set(), [])
        self.loop.close()
        self.loop = Loop(world.clock)


class World:
    def __init__(self, seed, clock):
        self.random, self.clock = random.Random(seed), clock
        self.server = Server(clock)
        self.items = self.random.sample(ITEMS, self.random.choice((1, 2, 3)))
        self.revisions = Counter()
        self.promises = []  # when it returned, the item and the revision
        self.failure_share = self.random.choice((0, 0.1))
        self.processes = [Process(self) for _ in range(self.random.choice((2, 3)))]
        self.is_faulty = self.random.random() < 0.7
        self.tasks = []
        self.seen = Counter()

    async def fetch(self, items, emit):
        rows = {item: self.revisions[item] for item in items}
        for item, revision in rows.items():
            await asyncio.sleep(self.random.choice((0, 0, 0.01, 0.01, 0.3, 2.5)))
            if self.random.random() < self.failure_share:
                raise SourceFailed
            if not is_deleted(revision):
                emit(item, revision)

    # The rule

    def floor(self, item, seconds_ago):
        by = self.clock.now - seconds_ago
        return max((r for at, each, r in self.promises if at <= by and each == item), default=0)

    def check_answer(self, item, answer, floor):
        if isinstance(answer, NotFound):
            possible = range(floor, self.revisions[item] + 1)
            assert any(map(is_deleted, possible)), f"{item!r} has been back since {floor}"
        elif not isinstance(answer, SourceFailed):
            assert floor <= answer <= self.revisions[item], f"{item!r} is old"
        self.seen["answers with a floor"] += floor > 0

    def check_store(self):
        for key, slot in self.server.slots(NAME):
            if slot.record is not None:
                item, (payload, _) = BY_STORED_KEY[key], unpack_record(slot.record)
                stored = NotFound(item) if payload is None else codec.decode(payload)
                self.check_answer(item, stored, self.floor(item, 0))

    def check_memories(self):
        for process in self.processes:
            for loader in process.loaders:
                for item, *_ in self.items:
                    if (held := loader.peek(item)) is not None:
                        self.check_answer(item, held, self.floor(item, TRAVEL_SECONDS))

    # Time

    def run_until(self, condition, seconds):
        """False if the time ran out first."""
        clock, end = self.clock, self.clock.now + seconds
        for _ in range(100_000):
            if condition():
                return True
            due = [max(p.loop.next_event, p.paused_until) for p in self.processes]
            if min(*due, clock.next_event) > end:
                clock.now = end
                return False
            clock.now = max(clock.now, min(*due, clock.next_event))
            clock.run_due()
            ready = [p for p, at in zip(self.processes, due, strict=True) if at <= clock.now]
            if ready:
                self.random.choice(ready).loop.turn()
            self.check_store()
        raise AssertionError("something spins")

    def pass_time(self, seconds):
        self.run_until(lambda: False, seconds)

    # Steps

    def step(self):
        rng = self.random
        steps = {self.load: 8, self.change: 6, self.wait: 8, self.turn: 3, self.cancel: 1}
        steps |= {self.pause: 1, self.next_job: 0.4, self.prime: 0.4}
        if self.is_faulty:
            steps |= {self.evict: 1, self.worsen: 1, self.break_line: 0.5, self.heal: 1}
        [step] = rng.choices(list(steps), list(steps.values()))
        step(rng.choice(self.processes))
        self.check_store()
        self.check_tasks()

    def check_tasks(self):
        for task in self.tasks:
            if task.done() and not task.cancelled():
                task.result()
        self.tasks = [task for task in self.tasks if not task.done()]

    def start(self, process, work):
        loader, items = self.random.choice(process.loaders), self.some_items()

        async def job():
            await work(loader, items)

        self.tasks.append(process.loop.create_task(job()))

    def some_items(self):
        some = self.random.sample(self.items, self.random.randint(1, len(self.items)))
        return [self.random.choice(ways) for ways in some]

    def load(self, process):
        async def load(loader, items):
            floors = [self.floor(item, TRAVEL_SECONDS) for item in items]
            answers = await loader.load_many(items, return_exceptions=True)
            for item, answer, floor in zip(items, answers, floors, strict=True):
                self.check_answer(item, answer, floor)

        self.start(process, load)

    def change(self, process):
        how = self.random.choice(("invalidate",) * 3 + ("refresh",) * 4 + ("invalidate_all",))

        async def change(loader, items):
            self.revisions.update(items)
            revisions = [(item, self.revisions[item]) for item in items]
            try:
                await getattr(loader, how)(*([] if how == "invalidate_all" else [items]))
            except (StoreError, SourceFailed):
                self.seen[f"{how} raised"] += 1
            else:
                self.seen[f"{how} returned"] += 1
                self.promises += [(self.clock.now, *each) for each in revisions]

        self.start(process, change)

    def prime(self, process):
        async def prime(loader, items):
            # What is primed before a loader's first use of its store is taken on its user's word.
            await loader.load_many(items[-1:], return_exceptions=True)
            if not is_deleted(revision := self.revisions[items[0]]):
                loader.prime(items[0], revision)

        self.start(process, prime)

    def cancel(self, process):
        if self.tasks:
            self.random.choice(self.tasks).cancel()

    def wait(self, process):
        self.pass_time(self.random.choice((0, 0.001, 0.02, 0.1, 0.5, 1, 2.01)))

    def turn(self, process):
        """Even while it is paused: a job may be this short."""
        for _ in range(self.random.randint(1, 4)):
            process.loop.turn()

    def pause(self, process):
        process.paused_until = self.clock.now + self.random.choice((0.5, 1.5, 3, 8))

    def next_job(self, process):
        process.end_loop(self)

    def evict(self, process):
        if slots := self.server.slots(NAME):
            self.server.evict(NAME, self.random.choice(slots)[0])

    def worsen(self, process):
        match self.random.choice(("flaky", "flaky", "refuse", "refuse", "full")):
            case "flaky":
                process.store.fault_share = self.random.choice((0.1, 0.5))
            case "refuse":
                verbs = ("read", "write", "delete", "publish", "subscribe", "subscribe")
                process.store.refused.add(self.random.choice(verbs))
            case "full":
                self.server.is_full = True

    def break_line(self, process):
        process.store.break_line()

    def heal(self, process):
        process.store.fault_share, process.store.refused, self.server.is_full = 0, set(), False

    # A whole run

    def run(self):
        # Looking in a memory can make it forget, which would hide a fault in some runs.
        looks_in = self.random.random() < 0.5
        for _ in range(STEPS):
            self.step()
            if looks_in:
                self.check_memories()
        for process in self.processes:
            self.heal(process)
        assert self.run_until(lambda: all(task.done() for task in self.tasks), 300), "a call hangs"
        self.pass_time(TRAVEL_SECONDS)
        self.check_memories()
        for process in self.processes:
            self.load(process)
        assert self.run_until(lambda: all(task.done() for task in self.tasks), 60), "a load hangs"
        self.check_tasks()
        for process in self.processes:
            process.end_loop(self)
            self.seen["store hits"] += sum(each.stats().store_hits for each in process.loaders)

    def close(self):
        for process in self.processes:
            process.loop.close()


@pytest.mark.timeout(max(120, RUNS))
@pytest.mark.parametrize("group", range(GROUPS))
def test_the_rule_holds(group, monkeypatch, caplog):
    caplog.set_level(logging.ERROR, "dataloader")  # it warns of the faults that are caused here
    seen = Counter()
    for seed in range(group, RUNS, GROUPS):
        clock = Clock()
        monkeypatch.setattr(time, "time", clock.time)
        world = World(seed, clock)
        try:
            world.run()
        except Exception as error:
            error.add_note(f"the seed is {seed}")
            raise
        finally:
            world.close()
        seen += world.seen
    assert caplog.records == []
    must_see = ["answers with a floor", "store hits", "invalidate raised", "refresh returned"]
    assert math.prod(seen[event] for event in must_see), seen
