"""Waiting for a column's futures together, with no task or callback for each."""

from collections.abc import Callable
from contextvars import Context, copy_context
from functools import partial
from typing import Any, Protocol

from graphql import FieldNode

from dataloader_adapters.graphql._calls import Raised, stretches
from dataloader_adapters.graphql._response import Response
from dataloader_adapters.graphql._slots import Rows, Slots

Then = Callable[[Rows, list[Any]], None]


class Owner(Protocol):
    def soon(self, context: Context, step: Callable[..., None], /, *arguments: Any) -> None: ...

    def ended(self, wait: "Wait", unwanted: list[Any]) -> None: ...


class Wait:
    """Calls `then(rows, values)` once the values at the `pending` indices have arrived.

    It listens to one future at a time, from the last, which is most often the last to finish.
    """

    def __init__(
        self,
        owner: Owner,
        response: Response,
        nodes: list[FieldNode],
        slots: Slots,
        rows: Rows,
        values: list[Any],
        pending: Rows,
        then: Then,
    ) -> None:
        self._owner = owner
        self._response = response
        self._nodes = nodes
        self._slots = slots
        self._rows = rows
        self._pending = pending
        self._then = then
        self._context = copy_context()
        self._task_contexts: list[Context] | None = None
        self._left = len(pending)
        self.values = values
        self.awaited: Any = None

    @property
    def can_end_early(self) -> bool:
        """Whether one row's failure may null the others."""
        return self._left > 1 and not self._slots.nullable

    def is_pointless(self) -> bool:
        return self._response.living(self._slots, self._rows) == []

    def start(self, futures: Any, spawn: Callable[[Any, Context], Any]) -> list[Any]:
        """Run each awaitable that is not one of `futures` as a task, and return the tasks."""
        values, tasks = self.values, []
        if not all(issubclass(kind, futures) for kind in set(map(type, values))):
            context = self._context
            contexts = [context] * len(values)
            for index in self._pending:
                if not isinstance(values[index], futures):
                    contexts[index] = context.copy()
                    values[index] = spawn(values[index], contexts[index])
                    tasks.append(values[index])
            if tasks:
                self._task_contexts = contexts
        self.advance()
        return tasks

    def advance(self, _: object = None) -> None:
        if not self._left:
            return
        values, pending, pruned = self.values, self._pending, self._response.prunings
        for left in range(self._left, 0, -1):
            future = values[pending[left - 1]]
            if future.done() or (pruned and self._slots.is_dead(self._rows[pending[left - 1]])):
                continue
            self._left = left
            if future is not self.awaited:
                self.awaited = future
                future.add_done_callback(self.advance)
            return
        self._left, self.awaited = 0, None
        self._owner.soon(self._context, self._finish)

    def listen_to_all(self) -> None:
        """Hear of each failure as it happens, so that it need not wait for a slower row."""
        for index in self._pending:
            self.values[index].add_done_callback(partial(self._report, self._rows[index]))

    def _report(self, row: int, future: Any) -> None:
        if self._left and not future.cancelled() and isinstance(future.exception(), Exception):
            failure = self._nodes, self._slots, row, future.exception()
            self._owner.soon(self._context, self._response.fail, *failure)

    def _finish(self) -> None:
        rows, values, pending = self._rows, self.values, self._pending
        contexts, unwanted = self._task_contexts, []
        if (living := self._response.living(self._slots, rows)) is not None:
            awaitable, kept = set(pending), set(living)
            unwanted = [value for index, value in enumerate(values) if index not in kept]
            pending = [place for place, index in enumerate(living) if index in awaitable]
            rows, values = [rows[i] for i in living], [values[i] for i in living]
            contexts = contexts and [contexts[index] for index in living]
        for index in pending:
            try:
                values[index] = values[index].result()
            except Exception as error:
                values[index] = Raised(error)
        self._owner.ended(self, unwanted)
        if not contexts:
            self._then(rows, values)
            return
        # What a coroutine set in its context reaches the fields under it.
        for part in stretches(contexts):
            self._owner.soon(contexts[part.start], self._then, rows[part], values[part])
