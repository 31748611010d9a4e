"""What a loader keeps from one event loop to the next, and how it attaches to each."""

import asyncio
from collections.abc import Callable
from contextvars import copy_context
from threading import get_ident
from typing import Any

from dataloader.cache import Cache
from dataloader.dispatcher import Dispatcher
from dataloader.errors import LoaderClosed
from dataloader.keys import Key
from dataloader.multiplex import Multiplexing
from dataloader.options import Options
from dataloader.runtime import UNBOUND, Runtime, binding_lock, current_runtime
from dataloader.stats import Counters


class Binding:
    """`DataLoader`'s base rather than its member, so that a hit reaches its table in one step."""

    def __init__(self, request_data: Callable[..., Any], options: Options) -> None:
        self._request_data = request_data
        self._options = options
        self._identify = options.key
        self._context = copy_context() if options.context is None else options.context
        self._multiplexing = Multiplexing(options.multiplex)
        self._cache = Cache(options.max_cache_size)
        self._instant_hits: dict[Key, asyncio.Future[Any]] = self._cache.instant_hits
        self._counters = Counters()
        self._runtime: Runtime = UNBOUND
        self._dispatcher: Dispatcher | None = None
        self._closed = False

    def _require_open(self) -> None:
        if self._closed:
            raise LoaderClosed(f"{self._options.label} is closed")

    def _bound(self, entering: bool = False) -> Dispatcher:
        """The dispatcher on the running loop, made at first use and after a loop has closed."""
        if self._runtime.probe._thread_id == get_ident():
            return self._dispatcher  # type: ignore[return-value]
        self._require_open()
        with binding_lock:
            dispatcher = self._live_dispatcher()
            if dispatcher is not None:
                if not dispatcher.runtime.is_current():
                    raise self._wrong_loop()
                return dispatcher
            runtime = current_runtime()
            if runtime.needs_async_with and not entering:
                raise RuntimeError(f"on Trio, use {self._options.label} inside `async with loader`")
            dispatcher = Dispatcher(
                runtime,
                self._request_data,
                self._options,
                self._context,
                self._cache,
                self._counters,
                self._multiplexing,
            )
            if self._dispatcher is not None:
                self._cache.forget_futures()
                if dispatcher.tier is not None:  # nobody heard invalidations between the loops
                    self._cache.forget_all()
                self._multiplexing.shift_clock(runtime.now() - self._runtime.now())
            self._cache.follow_clock(runtime.now)
            self._dispatcher, self._runtime = dispatcher, runtime
            return dispatcher

    def _live_dispatcher(self) -> Dispatcher | None:
        dispatcher = self._dispatcher
        return None if dispatcher is None or dispatcher.runtime.is_closed() else dispatcher

    def _dispatcher_for_change(self) -> Dispatcher | None:
        """A change needs no running loop, but must not race one in another thread."""
        dispatcher = self._live_dispatcher()
        if dispatcher and not dispatcher.runtime.is_current() and dispatcher.runtime.is_running():
            raise self._wrong_loop()
        return dispatcher

    def _wrong_loop(self) -> RuntimeError:
        return RuntimeError(
            f"{self._options.label} belongs to another event loop, which is still open: "
            "use it from that loop's thread, or build one loader for each loop"
        )

    def _close(self) -> Dispatcher | None:
        dispatcher = self._dispatcher_for_change()
        self._closed = True
        self._runtime = UNBOUND
        self._cache.forget_futures()
        if dispatcher is not None:
            dispatcher.close()
        return dispatcher
