"""The errors of one operation, and the parts of its response that they have nulled."""

from typing import Any

from graphql import FieldNode, GraphQLError, located_error

from dataloader_adapters.graphql._slots import Rows, Slots


class Response:
    def __init__(self, errors: list[GraphQLError]) -> None:
        self.top = Slots()
        self.data: dict[str, Any] = {}
        self._errors = errors
        self._fatal: GraphQLError | None = None
        # The errors that may have left work with no place to go. While 0, no slot is checked.
        self.prunings = 0

    def fail(self, nodes: list[FieldNode], slots: Slots, row: int, error: Exception) -> None:
        if self.prunings and slots.is_dead(row):
            return
        located = located_error(error, nodes, slots.path_as_list(row))
        nulled = slots.nullify(row)
        if nulled is self.top:
            self._fatal = located
        else:
            self._errors.append(located)
        if nulled is not slots:
            self.prunings += 1

    def prune(self, nodes: list[FieldNode], slots: Slots, row: int, error: Exception) -> None:
        """Fail a slot that already has slots under it."""
        self.fail(nodes, slots, row, error)
        self.prunings += 1

    def living(self, slots: Slots, rows: Rows) -> list[int] | None:
        """The indices of the `rows` that are not dead, or None if none is."""
        if not self.prunings:
            return None
        living = [index for index, row in enumerate(rows) if not slots.is_dead(row)]
        return None if len(living) == len(rows) else living

    def result(self) -> dict[str, Any]:
        """graphql-core expects the error that nulls the whole response to be raised."""
        if self._fatal is not None:
            raise self._fatal
        return self.data
