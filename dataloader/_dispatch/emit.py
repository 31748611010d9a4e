"""`emit`: how a callback hands over its results, and what it is told when it does so wrongly."""

import contextlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sized
from typing import Any, Final

from dataloader._base import primitives
from dataloader._base.checks import check_seconds
from dataloader._base.keys import Key, item_of, keys_of
from dataloader._dispatch.dispatcher import Dispatcher
from dataloader._dispatch.job import Job
from dataloader.errors import ContractError, deliverable, show

_USUAL: Final = object()
_REFUSED: Final = object()


class Emitter:
    """The state behind one call's `emit`."""

    def __init__(self, dispatcher: Dispatcher, job: Job) -> None:
        self._dispatcher, self._job = dispatcher, job
        keys = self.sent = list(job.waiters)
        self._identify = dispatcher.settings.key
        # Leads back to the key as it was asked: an equal one of another type must not be cached.
        self._unemitted: dict[Hashable, Key]
        if self._identify is None:
            unemitted = self._unemitted = job.waiters.copy()  # a copy has the right size at once
            for key in keys:
                unemitted[key] = key
        else:
            self._unemitted = {key[0]: key for key in keys}
        self.unprocessed: dict[Key, None] = {}
        self._thread = primitives.thread_id()
        # What other threads have emitted.
        self._mail: list[tuple[Callable[..., None], tuple[Any, ...]]] = []
        self._ended = self._dropping = self._mail_announced = False

    def has_emitted_nothing(self) -> bool:
        return len(self._unemitted) == len(self.sent) and not self.unprocessed

    def build(self) -> Any:
        emit = self._emit_function(self._dispatcher.settings.ttl)
        emit.many, emit.error, emit.again = self._many, self._error, self._again
        return emit

    def _emit_function(self, usual_ttl: float | None) -> Any:
        if self._identify is None and not self._dispatcher.settings.cancel_abandoned:
            table, unemitted = self._dispatcher.table, self._unemitted
            return table.quick_emit(self._job, unemitted, usual_ttl, self._thread, self._emit)
        return _with_usual_ttl(self._emit, usual_ttl)

    def _emit(self, item: Any, value: Any, ttl: float | None) -> None:
        if ttl is not None and ttl is not self._dispatcher.settings.ttl:
            check_seconds("emit's ttl", ttl)
        key = self._take(item)
        if key is _REFUSED:
            return
        if primitives.thread_id() == self._thread:
            self._dispatcher.table.settle(self._job, key, value, ttl)
            self._note_settled()
        else:
            self._on_loop(self._settle, key, value, ttl)

    def _settle(self, key: Key, value: Any, ttl: float | None) -> None:
        self._dispatcher.table.settle(self._job, key, value, ttl)

    def _many(self, pairs: Mapping[Any, Any] | Iterable[Any], *, ttl: Any = _USUAL) -> None:
        if ttl is _USUAL:
            ttl = self._dispatcher.settings.ttl
        elif ttl is not None:
            check_seconds("emit.many's ttl", ttl)
        emit = self._emit_function(ttl)
        for pair in pairs.items() if isinstance(pairs, Mapping) else pairs:
            try:
                item, value = pair
                emit(item, value)
            except Exception as error:
                _note_if_no_pair(pair, error)
                raise

    def _error(self, item: Any, exc: BaseException) -> None:
        if not isinstance(exc, BaseException):
            raise ContractError(f"emit.error needs an exception object, not {show(exc)}")
        key = self._take(item)
        if key is not _REFUSED:
            self._on_loop(self._dispatcher.fail, self._job, [key], deliverable(exc))

    def _again(self, items: Iterable[Any]) -> None:
        for item in keys_of(items, None):
            key = self._take(item)
            if key is not _REFUSED:
                self.unprocessed[key] = None

    def _take(self, item: Any) -> Key:
        identity = item if self._identify is None else self._identify(item)
        try:
            return self._unemitted.pop(identity)
        except (KeyError, TypeError):
            if not self._dropping:
                raise self._misuse(item, identity) from None
            return _REFUSED

    def _note_settled(self) -> None:
        """With `cancel_abandoned`, that may have been the last item that anyone wanted."""
        if self._job.call is not None and self._dispatcher.settings.cancel_abandoned:
            self._job.call.check_abandoned_soon()

    def end(self, interrupted: bool) -> None:
        """Take no more. A callback that was interrupted cannot know it, so it is not blamed."""
        if self._mail:
            self._deliver_mail()
        self._dropping = interrupted
        self._ended = True
        self._unemitted.clear()

    def _on_loop(self, function: Callable[..., None], *arguments: Any) -> None:
        if primitives.thread_id() == self._thread:
            function(*arguments)
            self._note_settled()
            return
        self._mail.append((function, arguments))
        if not self._mail_announced:  # else a delivery is on its way, and takes this along
            self._mail_announced = True
            with contextlib.suppress(RuntimeError):  # the loop has closed: nobody waits
                self._dispatcher.runtime.call_from_thread(self._deliver_mail)

    def _deliver_mail(self) -> None:
        self._mail_announced = False
        letters = self._mail[:]
        del self._mail[: len(letters)]
        for function, arguments in letters:
            if not self._ended:
                function(*arguments)
        self._note_settled()

    def _misuse(self, item: object, identity: object) -> ContractError:
        problem = f"the callback of {self._dispatcher.settings.label} emitted {show(item)}"
        if self._ended:
            return ContractError(
                f"{problem} after it had returned: "
                "await the tasks and threads that emit before returning"
            )
        for key in self.sent:
            if identity != (key if self._identify is None else key[0]):
                continue
            if key in self.unprocessed:
                return ContractError(f"{problem}, which it had already given to emit.again")
            error = ContractError(
                f"{problem} twice: if an item has several rows, collect them and emit one list"
            )
            self._on_loop(self._dispatcher.table.retract, key, error)
            return error
        asked = [item_of(key) for key in self.sent]
        return ContractError(f"{problem}, which is not in its batch: {_likely_cause(item, asked)}")


def _with_usual_ttl(emit_slowly: Callable[..., None], usual_ttl: float | None) -> Any:
    def emit(item: Any, value: Any, *, ttl: float | None = usual_ttl) -> None:
        emit_slowly(item, value, ttl)

    return emit


def _note_if_no_pair(pair: object, error: Exception) -> None:
    if isinstance(pair, (Mapping, str)) or not isinstance(pair, Sized) or len(pair) != 2:
        error.add_note(
            f"emit.many takes a dict or (item, value) pairs, and was given a {type(pair).__name__} "
            'for a pair. For rows, write emit.many((row["id"], row) for row in rows).'
        )


def _likely_cause(item: object, asked: list[Any]) -> str:
    for candidate in asked:
        if type(candidate) is not type(item) and str(candidate) == str(item):
            return (
                f"the batch has {show(candidate)} ({type(candidate).__name__}), which is not "
                f"equal to {show(item)} ({type(item).__name__}). Emit the item as it was asked, "
                "or give the loader key="
            )
    return f"call emit(item, value) only for the items asked, which were {show(asked)}"
