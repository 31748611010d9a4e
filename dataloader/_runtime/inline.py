"""The seam with no event loop: work is queued, and runs in the caller's thread inside `result()`.

A plain callback that waits for a load runs more work on top of its own stack, and cannot go on
until that returns. So it runs the calls that its load needs before any other, which might in turn
wait for it.
"""

import heapq
import itertools
import operator
import re
import threading
import time
from asyncio import CancelledError
from collections import Counter, OrderedDict, deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextvars import Context, copy_context
from functools import partial
from typing import Any, Final

from dataloader._runtime.current import thread_hint
from dataloader._runtime.handle import ONLY_LOADS, Handle
from dataloader._runtime.protocol import Cancellable, Promise, Task, Watcher
from dataloader._runtime.runtime import Runtime
from dataloader.errors import LoadCycle, show

SPARE_FRAMES: Final = 40

# By the id that `threading` gives, which under gevent is the greenlet's.
_by_thread: Final[dict[int, "InlineRuntime"]] = {}


def _require_stack_room() -> None:
    """Fail in the callback, and not halfway through one of the engine's changes."""
    try:
        _descend(SPARE_FRAMES)
    except RecursionError:
        raise RecursionError(
            "too many plain callbacks wait for each other on this thread's stack: make them "
            "`async def`, and await the loads"
        ) from None


def _descend(frames: int) -> None:
    if frames:
        operator.call(_descend, frames - 1)  # by way of C, which has a limit of its own


class _Task:
    def __init__(
        self, ready: "OrderedDict[Any, None]", work: Coroutine[Any, Any, None], context: Context
    ) -> None:
        self._ready, self._work, self._context = ready, work, context
        self._awaited: Handle[Any] | None = None
        self._to_throw: BaseException | None = None
        ready[self] = None

    def step(self) -> None:
        error, self._to_throw, self._awaited = self._to_throw, None, None
        try:
            if error is None:
                awaited = self._context.run(self._work.send, None)
            else:
                awaited = self._context.run(self._work.throw, error)
        except (StopIteration, CancelledError):
            return
        if not isinstance(awaited, Handle):
            self._to_throw = RuntimeError(f"{ONLY_LOADS}; this one awaited {show(awaited)}")
        elif self._to_throw is not None:
            awaited.cancel()
        else:
            self._awaited = awaited
            awaited.add_done_callback(self._wake)
            return
        self._wake(None)

    def _wake(self, handle: object) -> None:
        self._ready[self] = None

    def cancel(self) -> None:
        if self._awaited is None or not self._awaited.cancel():
            self._to_throw = CancelledError()

    def cancelling(self) -> int:
        return 0

    # A call is cancelled only once it is running, so none needs to hear that it never ran.

    def add_done_callback(self, callback: object, /) -> None:
        pass

    def remove_done_callback(self, callback: object, /) -> int:
        return 0


class _Timer:
    def __init__(self, action: Callable[[], object]) -> None:
        self.action: Callable[[], object] | None = action

    def cancel(self) -> None:
        self.action = None


class InlineRuntime(Runtime):
    """The loaders that one thread has entered with plain `with`."""

    def __init__(self) -> None:
        promise = partial(Handle, self)
        super().__init__(time.monotonic, self.run_soon, self._call_later, promise, self._finished)
        self.has_loop = False
        self._thread = threading.get_ident()
        # How many `with` blocks each loader is in, by its id.
        self._entries: Counter[int] = Counter()
        self._chores: deque[Callable[[], object]] = deque()
        self._ready: OrderedDict[Any, None] = OrderedDict()
        self._timers: list[tuple[float, int, _Timer]] = []
        self._order = itertools.count()

    @classmethod
    def acquire(cls, user: object) -> "InlineRuntime":
        """This thread's. It lasts until each who acquired it has released it."""
        runtime = _by_thread.get(threading.get_ident())
        if runtime is None:
            runtime = _by_thread[threading.get_ident()] = cls()
        runtime._entries[id(user)] += 1
        return runtime

    def times_acquired(self, user: object) -> int:
        return self._entries[id(user)]

    def require_current(self) -> None:
        if not self.is_current():
            raise RuntimeError(
                "a loader inside `with loader:` belongs to the thread that entered it: share one "
                f"among threads as BlockingLoader(loader){thread_hint()}"
            )

    def release(self, user: object) -> None:
        self._entries[id(user)] -= 1
        if not self._entries[id(user)]:
            del self._entries[id(user)]
        if not self._entries:
            while self._ready:  # such as the reader of a stream that was left
                task, _ = self._ready.popitem(False)
                task.cancel()
                task.step()
            del _by_thread[self._thread]
            self.end()

    def is_current(self) -> bool:
        return not self.has_ended and self._thread == threading.get_ident()

    def run(self, work: Coroutine[Any, Any, None], its_tasks: Callable[[], list[Any]]) -> None:
        """Run a coroutine to its end. Tasks other than `its_tasks` run only if those are stuck."""
        ended: Handle[None] = Handle(self, None, None)

        async def run_and_tell() -> None:
            try:
                await work
            except Exception as error:
                ended.reject(None, error)
            finally:
                ended.resolve(None, None)

        task = self.spawn(run_and_tell(), copy_context())
        self._run_until(ended.done, lambda: [task, *its_tasks()])
        ended.result()

    def run_until(self, is_done: Callable[[], bool], watcher: Watcher | None) -> None:
        self.require_current()
        if watcher is not None:
            watcher.awaited()
            _require_stack_room()
        self._run_until(is_done, tuple if watcher is None else watcher.urgent_tasks)

    def _run_until(self, is_done: Callable[[], bool], urgent: Callable[[], Iterable[Any]]) -> None:
        while self._chores or not is_done():
            if self._chores:
                self._chores.popleft()()
            elif self._timers and self._timers[0][0] <= self.now():
                self._run_timer()
            elif (task := self._next_task(urgent())) is not None:
                del self._ready[task]
                task.step()
            elif self._timers:
                self._run_timer()
            else:
                raise LoadCycle(
                    "this load can never be answered: a plain callback that it depends on is "
                    "itself waiting, further up this thread's stack"
                )

    def _next_task(self, urgent: Iterable[Task | None]) -> Any:
        awaits_timer = False
        for task in urgent:
            if task in self._ready:
                return task
            awaits_timer |= task is None
        return None if awaits_timer and self._timers else next(iter(self._ready), None)

    def _run_timer(self) -> None:
        due, _, timer = self._timers[0]
        if timer.action is not None and due > self.now():
            time.sleep(max(0, due - self.now()))
        heapq.heappop(self._timers)
        if timer.action is not None:
            timer.action()

    def run_soon(self, function: Callable[..., object], *arguments: Any) -> None:
        self._chores.append(partial(function, *arguments))

    def _call_later(
        self, delay: float, function: Callable[..., object], *arguments: Any
    ) -> Cancellable:
        timer = _Timer(partial(function, *arguments))
        heapq.heappush(self._timers, (self.now() + delay, next(self._order), timer))
        return timer

    def _finished(self, value: Any) -> Handle[Any]:
        handle: Handle[Any] = Handle(self, None, None)
        handle.resolve(None, value)
        return handle

    def call_from_thread(self, function: Callable[[], None]) -> None:
        self._chores.append(function)

    def next_turn(self) -> Awaitable[object]:
        handle: Handle[None] = Handle(self, None, None)
        self.run_soon(handle.resolve, None, None)
        return handle

    def watched_promise(self, watcher: Watcher) -> Promise:
        return Handle(self, watcher, None, watcher)

    def spawn(self, work: Coroutine[Any, Any, None], context: Context) -> Task:
        return _Task(self._ready, work, context)

    def explain(self, error: BaseException) -> BaseException:
        if type(error) is RuntimeError and re.search("no (running|current) event loop", str(error)):
            clearer = RuntimeError(f"{ONLY_LOADS} ({error})")
            clearer.__cause__ = error
            return clearer
        return error

    def escalate(self, error: BaseException) -> None:
        if not isinstance(error, CancelledError):
            raise error
