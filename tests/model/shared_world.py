"""Processes on one store, in virtual time. Each has a loop that can pause, and a bad network."""

import asyncio
import contextlib
import heapq
import itertools
import math
import selectors
from collections import deque
from uuid import uuid4

from dataloader.stores import Lease
from dataloader.stores.memory import MemoryStore


def at_once(coroutine):
    """The result of one that never waits, as the memory store's."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value
    raise AssertionError("it waited")


class Clock:
    """Also runs what happens outside any process, which no pause holds up."""

    def __init__(self):
        self.now = 1_000.0
        self._events, self._order = [], itertools.count()

    def time(self):
        return self.now

    def after(self, seconds, action):
        heapq.heappush(self._events, (self.now + seconds, next(self._order), action))

    @property
    def next_event(self):
        return self._events[0][0] if self._events else math.inf

    def run_due(self):
        while self.next_event <= self.now:
            heapq.heappop(self._events)[2]()


class _NoWaiting(selectors.SelectSelector):
    def select(self, timeout=None):
        return []


class Loop(asyncio.SelectorEventLoop):
    """It runs only inside `turn`, as the loop of a worker that runs it only during jobs."""

    def __init__(self, clock):
        super().__init__(_NoWaiting())
        self.time = clock.time
        self.errors = []
        self.set_exception_handler(lambda _, context: self.errors.append(context))

    def _write_to_self(self):
        """There is no thread to wake."""

    @property
    def next_event(self):
        timers = (timer.when() for timer in self._scheduled if not timer.cancelled())
        return self.time() if self._ready else min(timers, default=math.inf)

    def turn(self):
        self.stop()
        self.run_forever()


class Server:
    """The store's data, and those who listen to it."""

    def __init__(self, clock):
        self.clock = clock
        self.data = MemoryStore(f"memory://{uuid4().hex}")
        self.lines = []
        self.is_full = False

    def slots(self, name):
        cache = self.data._data.caches.get(name, {})
        return [(key, slot) for key, versions in cache.items() for slot in versions.values()]

    def evict(self, name, key):
        at_once(self.data.invalidate(name, [key], b""))

    def publish(self, name, notice):
        for line in self.lines:
            if line.names is None or name in line.names:
                line.send(lambda line=line: line.hear(notice))


class Line:
    """A subscriber's connection. It keeps its order, and what arrives waits for the loop."""

    def __init__(self, network, hear, names):
        self.hear, self.names, self._network = hear, names, network
        self.is_cut = self.is_silent = False
        self._loop = asyncio.get_running_loop()
        self._free_at = 0
        network.server.lines.append(self)

    def send(self, action):
        def arrive():
            if self in self._network.server.lines and not self._loop.is_closed():
                self._loop.call_soon(action)

        if not (self.is_cut or self.is_silent):
            clock = self._network.server.clock
            self._free_at = max(self._free_at + 1e-9, clock.now + self._network.notice_delay())
            clock.after(self._free_at - clock.now, arrive)

    def close(self):
        with contextlib.suppress(ValueError):
            self._network.server.lines.remove(self)


class PlainStore:
    """One process's way to the server, with the methods that release 0.1 asked of a store."""

    def __init__(self, server, random):
        self.server, self._random = server, random
        self.fault_share = 0
        self.refused = set()
        self.line = None

    def notice_delay(self):
        return self._random.choice((0, 0, 0.01, 0.2))

    def break_line(self):
        """It has to notice this by itself."""
        if self.line is not None:
            self.line.send(lambda line=self.line: line.hear(None))
            self.line.is_cut = True

    async def _ask(self, verb, action):
        """The action may come late, even after its caller has left, or never. So may its answer."""
        random, clock, loop = self._random, self.server.clock, asyncio.get_running_loop()
        fate = "well"
        if verb in self.refused:
            fate = "refused"
        elif random.random() < self.fault_share:
            fate = random.choice(("refused", "lost", "unanswered", "late", "answered late"))
        answer = loop.create_future()

        def reply(outcome):
            if not answer.done() and not loop.is_closed():
                answer.set_result(outcome)

        def act():
            outcome = ConnectionError(f"{verb} is refused") if fate == "refused" else action()
            if fate != "unanswered":
                clock.after(delay(fate == "answered late"), lambda: reply(outcome))

        def delay(long):
            return random.uniform(0, 3) if long else random.choice((0, 0.001, 0.02))

        if fate != "lost":
            clock.after(delay(fate == "late"), act)
        if isinstance(outcome := await answer, Exception):
            raise outcome
        return outcome

    async def read(self, name, version, keys, lease_seconds, *, force=False):
        def read():
            seconds = 0 if self.server.is_full else lease_seconds
            answers = at_once(self.server.data.read(name, version, keys, seconds, force=force))
            full = self.server.is_full
            return [Lease(b"") if full and isinstance(a, Lease) else a for a in answers]

        return await self._ask("read", read)

    async def write(self, name, entries):
        return await self._ask("write", lambda: at_once(self.server.data.write(name, entries)))

    async def invalidate(self, name, keys, notice):
        if keys:
            await self._ask("delete", lambda: [self.server.evict(name, key) for key in keys])
        await self._ask("publish", lambda: self.server.publish(name, notice))

    async def clear(self, name):
        for key in await self._ask("read", lambda: dict(self.server.slots(name))):
            await self._ask("delete", lambda key=key: self.server.evict(name, key))
            yield 1

    async def notices(self):
        if "subscribe" in self.refused:
            raise ConnectionError("subscribe is refused")
        unread, arrived = deque([b""]), asyncio.Event()
        self.line = Line(self, lambda notice: (unread.append(notice), arrived.set()), None)
        with contextlib.closing(self.line):
            while True:
                while unread:
                    if (notice := unread.popleft()) is None:
                        raise ConnectionError("the line is cut")
                    yield notice
                arrived.clear()
                await arrived.wait()

    def scan(self, name):
        return self.server.data.scan(name)

    async def list_caches(self):
        return await self.server.data.list_caches()

    async def aclose(self):
        """It holds nothing."""


class SubscribableStore(PlainStore):
    """Its notices may be very late, and its line may go silent with no error."""

    def notice_delay(self):
        slow = self._random.random() < self.fault_share
        return self._random.uniform(0, 4) if slow else super().notice_delay()

    def break_line(self):
        if self.line is not None:
            setattr(self.line, self._random.choice(("is_cut", "is_silent")), True)

    def subscribe_to_notices(self, hear):
        self.line = Line(self, hear, ())
        return _Subscription(self, self.line)


class _Subscription:
    interval = 0.4

    def __init__(self, store, line):
        self._store, self._line = store, line

    async def catch_up(self, names):
        line, names, answered = self._line, set(names), asyncio.Event()
        if "subscribe" in self._store.refused or line.is_cut:
            raise ConnectionError("the line is cut")

        def arrive():
            line.names = names
            line.send(answered.set)

        self._store.server.clock.after(self._store.notice_delay() / 2, arrive)
        await answered.wait()

    async def aclose(self):
        self._line.close()
