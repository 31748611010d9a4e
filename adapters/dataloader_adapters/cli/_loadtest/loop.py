"""An event loop for someone else's loader, which may print, hang or ignore its cancellation."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from typing import Any

_LAST_WAIT = 1


class GuestLoop:
    def __init__(self) -> None:
        self.stop = asyncio.Event()
        """Set by Ctrl-C."""
        self.is_measuring = False
        """While this is true, a first Ctrl-C only sets `stop`."""
        self._is_stuck = False

    def run(self, main: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Unlike `asyncio.run`, this does not wait for ever for what `main` left behind."""
        loop = asyncio.new_event_loop()
        workers = ThreadPoolExecutor()
        loop.set_default_executor(workers)
        previous = signal.signal(signal.SIGINT, self._interrupt)
        with redirect_stdout(sys.stderr):  # standard output is for the report
            try:
                loop.run_until_complete(main())
            except KeyboardInterrupt:
                self.stop.set()
            finally:
                signal.signal(signal.SIGINT, previous)
                loop.set_exception_handler(lambda loop, context: None)
                try:
                    loop.run_until_complete(_wind_down())
                    self._is_stuck = not _ends_soon(workers)
                except KeyboardInterrupt:
                    self._is_stuck = True
                loop.close()

    def _interrupt(self, *_: object) -> None:
        if self.stop.is_set() or not self.is_measuring:
            raise KeyboardInterrupt
        self.stop.set()

    def exit_if_stuck(self, status: int) -> None:
        """Python would wait at exit for a thread that never returns."""
        if self._is_stuck:
            timer = threading.Timer(_LAST_WAIT, os._exit, [status])
            timer.daemon = True
            timer.start()


async def _wind_down() -> None:
    loop = asyncio.get_running_loop()
    tasks = asyncio.all_tasks() - {asyncio.current_task()}
    for task in tasks:
        task.cancel()
    await asyncio.wait([*tasks, loop.create_task(loop.shutdown_asyncgens())], timeout=_LAST_WAIT)


def _ends_soon(workers: ThreadPoolExecutor) -> bool:
    ending = threading.Thread(target=lambda: workers.shutdown(cancel_futures=True), daemon=True)
    ending.start()
    ending.join(_LAST_WAIT)
    return not ending.is_alive()
