"""What a loader keeps from one runtime to the next, and how it is wired to each."""

from collections.abc import Callable
from contextvars import copy_context
from typing import Any

from dataloader._api.configure import DEFAULTS, configure
from dataloader._base.counters import Counters
from dataloader._base.keys import keyed, keys_of
from dataloader._base.settings import Settings
from dataloader._core.cache import Cache
from dataloader._core.table import TRUST_SECONDS, Table
from dataloader._dispatch.dispatcher import Dispatcher
from dataloader._dispatch.fallback import Multiplexing
from dataloader._dispatch.tasks import launch
from dataloader._dispatch.threads import as_async
from dataloader._dispatch.tracing import on_build
from dataloader._requests import load as loading
from dataloader._runtime import current
from dataloader._runtime.current import binding_lock, thread_hint
from dataloader._runtime.runtime import Runtime
from dataloader.errors import LoaderClosed


class Binding:
    """`DataLoader`'s base rather than its member, so that a hit reaches its table in one step.

    Users subclass it, so its private names are ones that they are unlikely to choose.
    """

    def _set_up_engine(self, request_data: Callable[..., Any], options: dict[str, Any]) -> None:
        settings = self._options = configure(options) if options else DEFAULTS
        self._request_data = as_async("request_data", request_data)
        self._identify = settings.key
        self._context = copy_context() if settings.context is None else settings.context
        self._multiplexing = Multiplexing(settings.multiplex)
        self._cache = _new_cache(settings)
        self._counters = Counters()
        # The latest, and the same again unless the loader is closed.
        self._dispatcher: Dispatcher | None = None
        self._open_dispatcher: Dispatcher | None = None
        self._closed = False
        self._primed_until = 0.0
        for tell in on_build:
            tell(self)

    def _engine_load(self, item: Any) -> Any:
        key = item if self._identify is None else keyed(self._identify, item)
        return loading.load(self._bound(), key, False)

    def _engine_load_or_value(self, item: Any) -> Any:
        key = item if self._identify is None else keyed(self._identify, item)
        return loading.load(self._bound(), key, True)

    def _engine_load_many(self, items: Any, return_exceptions: bool, background: bool) -> Any:
        keys = keys_of(items, self._identify)
        return loading.load_many(self._bound(), keys, return_exceptions, background)

    def _bound_dispatcher(self, entered_on: Runtime | None = None) -> Dispatcher:
        return self._bound() if entered_on is None else self._attach_to_runtime(entered_on)

    def _require_open(self) -> None:
        if self._closed:
            raise LoaderClosed(f"{self._options.label} is closed")

    def _replace_options(self, settings: Settings) -> None:
        self._options = settings
        if self._dispatcher is not None:
            self._dispatcher.configure(settings)

    # Finding the dispatcher

    def _bound(self) -> Dispatcher:
        """The dispatcher here, made at first use and after a loop has closed."""
        dispatcher = self._open_dispatcher
        if dispatcher is not None and dispatcher.runtime.is_current():
            return dispatcher
        return self._attach_to_runtime(None)

    def _attach_to_runtime(self, entered_on: Runtime | None) -> Dispatcher:
        """Entering a closed loader opens it again, empty."""
        with binding_lock:
            if self._closed and entered_on is not None:
                self._closed, self._dispatcher, self._cache = (
                    False,
                    None,
                    _new_cache(self._options),
                )
            if self._closed:
                self._require_open()
            dispatcher = None if self._dispatcher is None else self._live_dispatcher()
            if dispatcher is None:
                runtime = current.current_runtime() if entered_on is None else entered_on
                if runtime.needs_async_with and entered_on is None:
                    label = self._options.label
                    raise RuntimeError(f"on Trio, use {label} inside `async with loader`")
                dispatcher = self._dispatcher = self._open_dispatcher = self._new_dispatcher(
                    runtime
                )
            elif not dispatcher.runtime.is_current() or (
                entered_on is not None and entered_on.has_loop != dispatcher.runtime.has_loop
            ):
                raise self._belongs_elsewhere(dispatcher.runtime)
            return dispatcher

    def _new_dispatcher(self, runtime: Runtime) -> Dispatcher:
        settings, table, previous = self._options, Table(self._cache), self._dispatcher
        # With no loop the loader serves only the block that enters it, such as one request.
        context = (
            self._context if runtime.has_loop or settings.context is not None else copy_context()
        )
        dispatcher = Dispatcher(
            runtime,
            self._request_data,
            settings,
            context,
            table,
            self._counters,
            self._multiplexing,
            launch,
        )
        runtime.note_new_loader()
        trust_left = 0.0 if settings.store is None else self._trust_left()
        self._cache.follow_clock(runtime.now)
        if previous is not None and previous.admission.pace is not None:
            dispatcher.admission.keep_pace(previous.admission.pace.ledger, dispatcher)
        if settings.store is not None:
            from dataloader._tier.tier import Tier  # only now, as it imports msgpack

            if previous is not None or trust_left <= 0:  # nobody has heard invalidations
                self._cache.forget_all()
            tier = Tier(dispatcher, trust_left)
            dispatcher.set_stage(tier)
            table.listen(tier)
        return dispatcher

    def _live_dispatcher(self) -> Dispatcher | None:
        dispatcher = self._dispatcher
        return None if dispatcher is None or dispatcher.runtime.is_closed() else dispatcher

    def _engine_table(self) -> Table:
        """Its fetches end with their runtime, so between runtimes there is only the cache."""
        dispatcher = self._live_dispatcher()
        if dispatcher is not None:
            return dispatcher.table
        if self._options.store is not None:  # nobody hears its notices without a runtime
            if self._dispatcher is not None:
                if not self._dispatcher.table.is_trusted():
                    self._cache.forget_all()
            elif not self._cache.values or self._trust_left() <= 0:
                if self._cache.values:
                    self._cache.forget_all()
                self._primed_until = self._cache.now() + TRUST_SECONDS
        return Table(self._cache)

    def _trust_left(self) -> float:
        """The seconds for which what was primed before the first use may still be served."""
        return self._primed_until - self._cache.now()

    def _table_to_change(self) -> Table:
        """A change needs no running loop, but must not race one in another thread."""
        dispatcher = self._live_dispatcher()
        if dispatcher and not dispatcher.runtime.is_current() and dispatcher.runtime.is_running():
            raise self._belongs_elsewhere(dispatcher.runtime)
        return self._engine_table()

    def _belongs_elsewhere(self, runtime: Runtime) -> RuntimeError:
        if runtime.has_loop:
            problem = (
                "another event loop, which is still open: use it from that loop's thread, or "
                "build one loader for each loop"
            )
        else:
            problem = (
                "the thread that entered it with plain `with`, and to no event loop: build one "
                "loader for each thread, or share it as BlockingLoader(loader)"
            )
        return RuntimeError(f"{self._options.label} belongs to {problem}{thread_hint()}")

    def _close(self) -> Dispatcher | None:
        self._table_to_change()
        dispatcher = self._live_dispatcher()
        self._closed, self._open_dispatcher = True, None
        if dispatcher is not None:
            dispatcher.close()
        return dispatcher


def _new_cache(settings: Settings) -> Cache:
    return Cache(
        settings.max_cache_size, settings.eviction, settings.sizeof, settings.max_cache_bytes
    )
