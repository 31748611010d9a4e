"""Places in the response, kept as columns: one `Slots` is one field, or its items, of many parents.

A slot is named by its row in the column. The response is written from the top down, so an error
climbs back up to the nearest slot that may be null. A slot at or under a nulled one is dead.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from graphql.pyutils import Path

Rows = Sequence[int]
"""Some rows of a column, in order."""

_new_path: Any = tuple.__new__  # a third of the time of `Path(...)`


class Slots:
    """By itself, the one slot that holds `data`."""

    __slots__ = ("_nulled", "_paths", "above", "depth", "nullable", "size")

    def __init__(self, above: "Slots | None" = None, size: int = 1, nullable: bool = True) -> None:
        self.above = above
        self.size = size
        self.nullable = nullable
        self.depth: int = 0 if above is None else above.depth + 1
        self._nulled: set[int] = set()
        self._paths: list[Any] | None = [None] if above is None else None

    def put(self, rows: Rows, values: Sequence[Any]) -> None:
        for row, value in zip(rows, values, strict=True):
            _, container, key = self._locate(row)
            container[key] = value

    def is_dead(self, row: int) -> bool:
        slots = self
        while row not in slots._nulled:
            if slots.above is None:
                return False
            row, slots = slots._locate(row)[0], slots.above
        return True

    def nullify(self, row: int) -> "Slots":
        """Null this slot, or the nearest above it that may be null. Returns that slot's column."""
        slots = self
        while slots.above is not None:
            parent_row, container, key = slots._locate(row)
            if slots.nullable:
                container[key] = None
                break
            row, slots = parent_row, slots.above
        slots._nulled.add(row)
        return slots

    def path_as_list(self, row: int) -> list[str | int]:
        slots, keys = self, []
        while slots.above is not None:
            row, _, key = slots._locate(row)
            keys.append(key)
            slots = slots.above
        return keys[::-1]

    def paths(self) -> list[Any]:
        """Every row's `Path`. Only a column whose resolvers take `info` pays for them."""
        slots, lacking = self, []
        while slots._paths is None:
            assert slots.above is not None
            lacking.append(slots)
            slots = slots.above
        paths = slots._paths
        for slots in reversed(lacking):
            paths = slots._paths = slots._extend(paths)
        return paths

    def _locate(self, row: int) -> tuple[int, Any, Any]:
        """The parent's row, and the container and key that hold the value."""
        raise NotImplementedError

    def _extend(self, paths_above: list[Any]) -> list[Path]:
        raise NotImplementedError


class FieldSlots(Slots):
    """One key of each of `objects`, which lie at `parent_rows` of the column above."""

    __slots__ = ("_key", "_objects", "_parent_rows", "_typename")

    def __init__(
        self,
        above: Slots,
        parent_rows: Rows,
        objects: list[dict[str, Any]],
        key: str,
        typename: str,
        nullable: bool,
    ) -> None:
        Slots.__init__(self, above, len(objects), nullable)
        self._parent_rows = parent_rows
        self._objects = objects
        self._key = key
        self._typename = typename

    def put(self, rows: Rows, values: Sequence[Any]) -> None:
        objects, key = self._objects, self._key
        if len(rows) != self.size:
            objects = [objects[row] for row in rows]
        for container, value in zip(objects, values, strict=True):
            container[key] = value

    def _locate(self, row: int) -> tuple[int, Any, Any]:
        return self._parent_rows[row], self._objects[row], self._key

    def _extend(self, paths_above: list[Any]) -> list[Path]:
        key, typename = self._key, self._typename
        return [_new_path(Path, (paths_above[row], key, typename)) for row in self._parent_rows]


class ItemSlots(Slots):
    """Every item of each of `lists`, which lie at `parent_rows` of the column above."""

    __slots__ = ("_lists", "_parent_rows", "_starts")

    def __init__(
        self, above: Slots, parent_rows: Rows, lists: list[list[Any]], nullable: bool
    ) -> None:
        self._starts = [0, *accumulate(map(len, lists))]
        Slots.__init__(self, above, self._starts[-1], nullable)
        self._parent_rows = parent_rows
        self._lists = lists

    def put(self, rows: Rows, values: Sequence[Any]) -> None:
        if len(rows) != self.size:
            return super().put(rows, values)
        for container, (start, end) in zip(self._lists, pairwise(self._starts), strict=True):
            container[:] = values[start:end]

    def _locate(self, row: int) -> tuple[int, Any, Any]:
        owner = bisect_right(self._starts, row) - 1
        return self._parent_rows[owner], self._lists[owner], row - self._starts[owner]

    def _extend(self, paths_above: list[Any]) -> list[Path]:
        return [
            _new_path(Path, (paths_above[row], index, None))
            for row, items in zip(self._parent_rows, self._lists, strict=True)
            for index in range(len(items))
        ]


class ItemSlot(Slots):
    """The item that is now last in `items`, a growing list that lies at `parent_row`."""

    __slots__ = ("_place",)

    def __init__(self, above: Slots, parent_row: int, items: list[Any], nullable: bool) -> None:
        Slots.__init__(self, above, 1, nullable)
        self._place = parent_row, items, len(items) - 1

    def _locate(self, row: int) -> tuple[int, Any, Any]:
        return self._place

    def _extend(self, paths_above: list[Any]) -> list[Path]:
        parent_row, _, index = self._place
        return [Path(paths_above[parent_row], index, None)]
