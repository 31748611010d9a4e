"""The coroutine of each of a loader's tasks.

It is never compiled: anyio, debuggers and `Task.get_stack` look into a task's own frame.
"""

from collections.abc import Awaitable
from typing import Any, Protocol

from dataloader._dispatch.call import Call


class Ticking(Protocol):
    call: Call | None

    def tick(self) -> bool: ...

    def next_turn(self) -> Awaitable[object]: ...


async def run(call: Any, ticker: Ticking | None) -> None:
    if ticker is not None:
        while ticker.tick():
            await ticker.next_turn()
        call, ticker = ticker.call, None
    if call is None or not call.begin():
        return
    try:
        result = await call.invoke()
        if result is not None:
            call.check_result(result)
    except GeneratorExit:  # collected with a closed loop: its state is no longer in use
        raise
    except BaseException as error:
        call.fail(error)
    else:
        call.end(None)
