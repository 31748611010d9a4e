"""One request's items on their way through `parse_item`, `authorize` and the loader."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

from dataloader import DataLoader, NotFound, Overloaded, State

from ._records import Record
from ._wire import Failure

logger = logging.getLogger("dataloader.http")


class Answers:
    """Gives exactly one record for each item. `abandon` gives up those still to come."""

    def __init__(self, loader: DataLoader[Any, Any]) -> None:
        self._loader = loader
        self._ready: list[Record] = []
        self._waiting: set[asyncio.Future[Any]] = set()
        self._arrival = asyncio.Event()
        self._logged: set[tuple[str, type]] = set()

    async def start(
        self, keys: list[Any], parse_item: Callable[[Any], Any] | None, allows: Callable[[Any], Any]
    ) -> None:
        first: dict[Any, Any] = {}
        keys = [first.setdefault(key, key) for key in keys]  # repeats become one object
        items = dict(enumerate(keys)) if parse_item is None else self._parsed(keys, parse_item)
        # Every verdict comes before any load, so that the items stay one batch.
        allowed = {}
        for index, verdict in (await _verdicts(items, allows)).items():
            if isinstance(verdict, BaseException):
                self._fail(index, "authorize raised", verdict)
            elif verdict:
                allowed[index] = items[index]
            else:
                self._ready.append({"index": index, "missing": True})
        if len(allowed) > 1:
            self._waiting.add(task := asyncio.create_task(self._stream(allowed)))
            task.add_done_callback(self._stop_waiting)
            await asyncio.sleep(0)  # its first step: cached items then leave with the denied
        else:
            for index, item in allowed.items():
                self._load(index, item)

    async def settled(self) -> list[Record]:
        """The records since the last call, waiting for one if need be. Empty at the end."""
        while not self._ready and self._waiting:
            self._arrival.clear()
            await self._arrival.wait()
        records, self._ready = self._ready, []
        return records

    def abandon(self) -> None:
        for future in self._waiting:
            future.cancel()

    def log(self, what: str, error: BaseException) -> None:
        """The client gets no details, so they go here: once a request, not once an item."""
        if (what, type(error)) not in self._logged:
            self._logged.add((what, type(error)))
            logger.error("serving %r: %s", self._loader, what, exc_info=error)

    def _parsed(self, keys: list[Any], parse_item: Callable[[Any], Any]) -> dict[int, Any]:
        items = {}
        for index, key in enumerate(keys):
            try:
                items[index] = parse_item(key)
            except (ValueError, TypeError):
                self._ready.append({"index": index, "error": Failure.INVALID})
            except Exception as error:
                self._fail(index, "parse_item raised", error)
        return items

    async def _stream(self, items: dict[int, Any]) -> None:
        """Load them as one request, which costs half of what a future for each does."""
        places: dict[int, list[int]] = {}
        for index, item in items.items():
            places.setdefault(id(item), []).append(index)
        with suppress(Exception):  # it queued nothing, and the cause comes again below
            stream = self._loader.stream(items.values(), return_exceptions=True)
            async with aclosing(stream):
                async for item, outcome in stream:
                    failed = (
                        isinstance(outcome, Exception) and self._loader.peek(item) is not outcome
                    )
                    for index in places.pop(id(item)):
                        self._record(index, item, outcome, outcome if failed else None)
        # Repeats of an item, or all of them if one was refused, as that one must fail alone.
        for indexes in places.values():
            for index in indexes:
                self._load(index, items[index])

    def _stop_waiting(self, future: asyncio.Future[Any]) -> None:
        self._waiting.discard(future)
        self._arrival.set()

    def _load(self, index: int, item: Any) -> None:
        try:
            future = self._loader.load(item)
        except Exception as error:
            self._fail(index, "the loader refused an item", error)
            return
        if future.done():
            self._settle(index, item, future)
        else:
            self._waiting.add(future)
            future.add_done_callback(partial(self._settle, index, item))

    def _settle(self, index: int, item: Any, future: asyncio.Future[Any]) -> None:
        self._stop_waiting(future)
        if future.cancelled():
            self._ready.append({"index": index, "error": Failure.FAILED})
            return
        error = future.exception()
        self._record(index, item, future.result() if error is None else None, error)

    def _record(self, index: int, item: Any, value: Any, error: BaseException | None) -> None:
        self._arrival.set()
        if self._is_missing(item, error):
            self._ready.append({"index": index, "missing": True})
        elif error is None:
            self._ready.append({"index": index, "value": value})
        else:
            self._fail(index, "a load failed", error)

    def _is_missing(self, item: Any, error: BaseException | None) -> bool:
        if error is None:
            # The stand-in of `on_missing` would tell a missing item from a denied one.
            return self._loader.state(item) is State.MISSING
        # A callback may have let through the `NotFound` of something else that it loaded.
        return isinstance(error, NotFound) and (
            error.item == item or self._loader.state(item) not in (State.FAILED, State.STALE)
        )

    def _fail(self, index: int, what: str, error: BaseException) -> None:
        if isinstance(error, Overloaded):  # not logged: that would add to the load
            self._ready.append({"index": index, "error": Failure.OVERLOADED})
        else:
            self.log(what, error)
            self._ready.append({"index": index, "error": Failure.FAILED})


async def _verdicts(items: dict[int, Any], allows: Callable[[Any], Any]) -> dict[int, object]:
    """For each item, what `authorize` returned or raised."""
    verdicts: dict[int, object] = {}
    pending: dict[int, Awaitable[object]] = {}
    for index, item in items.items():
        try:
            verdicts[index] = verdict = allows(item)
        except Exception as error:
            verdicts[index] = error
        else:
            if type(verdict) is not bool and inspect.isawaitable(verdict):
                pending[index] = verdict
    if pending:  # together, so that an `authorize` with a loader of its own makes one batch
        outcomes = await asyncio.gather(*pending.values(), return_exceptions=True)
        verdicts.update(zip(pending, outcomes, strict=True))
    return verdicts
