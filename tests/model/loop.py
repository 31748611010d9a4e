"""An asyncio loop that is turned by hand, with a clock that moves only when it is told to."""

import asyncio
import math
import threading

MAX_TURNS_TO_SETTLE = 1_000


class HandLoop(asyncio.AbstractEventLoop):
    """It counts as running until `close`, so a test acts between any two turns."""

    def __init__(self, after_callback):
        self.now = 0
        self.errors = []
        self._after_callback = after_callback
        self._ready, self._timers = [], []
        self._thread_id = threading.get_ident()
        asyncio._set_running_loop(self)

    def time(self):
        return self.now

    def call_soon(self, callback, *args, context=None):
        self._ready.append(asyncio.Handle(callback, args, self, context))
        return self._ready[-1]

    def call_later(self, delay, callback, *args, context=None):
        # Whole seconds: rounding up takes the jitter out of a retry, so that a run repeats.
        timer = asyncio.TimerHandle(self.now + math.ceil(delay), callback, args, self, context)
        self._timers.append(timer)
        return timer

    @property
    def timers(self):
        return [timer for timer in self._timers if not timer.cancelled()]

    def turn(self):
        timers = sorted(self.timers, key=asyncio.TimerHandle.when)
        handles = self._ready + [timer for timer in timers if timer.when() <= self.now]
        self._ready, self._timers = [], [timer for timer in timers if timer.when() > self.now]
        for handle in handles:
            if not handle.cancelled():
                handle._run()
                self._after_callback()

    @property
    def is_idle(self):
        return not self._ready and all(timer.when() > self.now for timer in self.timers)

    def settle(self):
        for _ in range(MAX_TURNS_TO_SETTLE):
            if self.is_idle:
                return
            self.turn()
        raise AssertionError("the loop spins")

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coro, **options):
        return asyncio.Task(coro, loop=self, **options)

    def call_exception_handler(self, context):
        self.errors.append(context)

    def get_debug(self):
        return False

    def is_running(self):
        return self._thread_id is not None

    def is_closed(self):
        return self._thread_id is None

    def close(self):
        self._thread_id = None
        asyncio._set_running_loop(None)

    def _timer_handle_cancelled(self, handle):
        pass
