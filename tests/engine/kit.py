"""What the engine's tests are written with. Nothing here names a particular event loop."""

import contextvars
import heapq
import itertools

import anyio
import anyio.lowlevel

from tests.engine.loops import start_task

TURNS_TO_SETTLE = 120


async def turns(count):
    for _ in range(count):
        await anyio.lowlevel.checkpoint()


async def settle():
    """Let everything happen that needs no time to pass."""
    await turns(TURNS_TO_SETTLE)


class Job:
    """A caller in a task of its own. `Job(lambda: loader.load(1))` starts on the next turn."""

    unfinished = set()  # noqa: RUF012

    def __init__(self, work):
        self.cancelled = False
        self.value = self.error = None
        self._scope = anyio.CancelScope()
        self._ended = anyio.Event()
        self.unfinished.add(self)
        self._task = start_task(self._run, work)

    async def _run(self, work):
        try:
            with self._scope:
                self.value = await work()
            self.cancelled = self._scope.cancelled_caught
        except Exception as error:
            self.error = error
        finally:
            self.unfinished.discard(self)
            self._ended.set()

    @property
    def done(self):
        return self._ended.is_set()

    def cancel(self):
        self._scope.cancel()

    async def result(self):
        """Its value or error. It fails, rather than hangs, if the job is stuck."""
        await settle()
        assert self.done, "the caller still waits"
        assert not self.cancelled, "the caller was cancelled"
        if self.error is not None:
            raise self.error
        return self.value


async def start(work):
    """A `Job` that has got as far as it can."""
    job = Job(work)
    await settle()
    return job


def value_of(item):
    return f"v{item}"


class Source:
    """A callback that records its batches and answers at once, except for the `absent` items."""

    def __init__(self, absent=()):
        self.batches = []
        self.absent = set(absent)
        self.value_of = value_of

    async def __call__(self, items, emit):
        self.batches.append(list(items))
        for item in items:
            if not (self.absent and item in self.absent):
                emit(item, self.value_of(item))


class HeldCall:
    def __init__(self, items, emit):
        self.items, self.emit = list(items), emit
        self.cancelled = self.ended = False
        self._error = None
        self._released = anyio.Event()

    async def finish(self):
        """Return from the callback, with whatever has been emitted."""
        self._released.set()
        await settle()

    async def answer(self, values=None):
        """Emit this mapping, by default a value for every item, and return."""
        self.emit.many(
            [(item, value_of(item)) for item in self.items] if values is None else values
        )
        await self.finish()

    async def fail(self, error):
        self._error = error
        await self.finish()


class HeldSource:
    """A callback whose calls each wait until the test ends them."""

    def __init__(self):
        self.calls = []

    @property
    def batches(self):
        return [call.items for call in self.calls]

    @property
    def running(self):
        return [call for call in self.calls if not call.ended]

    async def __call__(self, items, emit):
        call = HeldCall(items, emit)
        self.calls.append(call)
        try:
            await call._released.wait()
        except anyio.get_cancelled_exc_class():
            call.cancelled = True
            raise
        finally:
            call.ended = True
        if call._error is not None:
            raise call._error


class Timer:
    def __init__(self, function, arguments):
        self.function, self.arguments = function, arguments
        self.context = contextvars.copy_context()

    def cancel(self):
        self.function = self.arguments = None


class Clock:
    """Virtual time. The `clock` fixture puts it in place of the engine's clock and timers."""

    def __init__(self):
        self.time = 1000.0
        self._timers = []
        self._order = itertools.count()

    def now(self):
        return self.time

    def call_later(self, delay, function, *arguments):
        timer = Timer(function, arguments)
        heapq.heappush(self._timers, (self.time + delay, next(self._order), timer))
        return timer

    @property
    def timers(self):
        """The seconds left on each timer that is set, the soonest first."""
        return [due - self.time for due, _, timer in sorted(self._timers) if timer.function]

    async def advance(self, seconds):
        end = self.time + seconds
        await settle()
        while self._timers and self._timers[0][0] <= end:
            self.time, _, timer = heapq.heappop(self._timers)
            if timer.function is not None:
                timer.context.run(timer.function, *timer.arguments)
                await settle()
        self.time = end
