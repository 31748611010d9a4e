"""Holds work back after a cancellation from outside, until it is clear that the loop goes on.

Such a cancellation mostly means that the loop is shutting down. A task that was started then would
miss it, and be destroyed while pending.
"""

import weakref
from collections.abc import Callable
from typing import Final

from dataloader._runtime.runtime import Runtime

PAUSE_SECONDS: Final = 0.02
# A loop that is shutting down shows no sign of it for a few turns between its steps, and on a busy
# machine those can take any time. So turns are counted as well.
QUIET_TURNS: Final = 12
# A task that is cleaning up may itself wait for the work, or may have swallowed its cancellation.
MAX_PAUSES: Final = 50


class _Grace:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._held: list[Callable[[], None]] = []
        self._pauses = self._quiet_turns = 0
        runtime.call_later(PAUSE_SECONDS, self._look)

    def hold(self, function: Callable[[], None]) -> None:
        self._held.append(function)
        self._quiet_turns = 0

    def _look(self) -> None:
        runtime = self._runtime
        if self._pauses < MAX_PAUSES and runtime.shows_signs_of_shutdown():
            self._pauses += 1
            self._quiet_turns = 0
            runtime.call_later(PAUSE_SECONDS, self._look)
        elif self._quiet_turns < QUIET_TURNS:
            self._quiet_turns += 1
            runtime.call_soon(self._look)
        else:
            del _graces[id(runtime)]
            for function in self._held:
                function()


# One for a loop, as looking for signs visits every task. Only the loop keeps it alive, so the key
# is an id: the runtime itself would keep a loop that was dropped unclosed.
_graces: Final = weakref.WeakValueDictionary[int, _Grace]()


def call_if_loop_goes_on(runtime: Runtime, function: Callable[[], None]) -> None:
    grace = _graces.get(id(runtime))
    if grace is None:
        grace = _graces[id(runtime)] = _Grace(runtime)
    grace.hold(function)
