"""The walk down an operation: each field for all its parents, then its values' selections.

Every method takes some `rows` of a column of slots, and a value for each of those rows.
"""

import sys
from collections.abc import Callable, Iterator
from contextvars import Context, copy_context
from functools import partial
from itertools import chain
from typing import Any

from graphql import (
    GraphQLError,
    GraphQLInterfaceType,
    GraphQLList,
    GraphQLNonNull,
    GraphQLObjectType,
    GraphQLUnionType,
    Undefined,
)

from dataloader_adapters.graphql._calls import Raised, call_each, stretches
from dataloader_adapters.graphql._fields import Field, may_be_nulled
from dataloader_adapters.graphql._graphene import accepts_all
from dataloader_adapters.graphql._leaves import serialize_column
from dataloader_adapters.graphql._lists import InTurn, Read, read_list
from dataloader_adapters.graphql._response import Response
from dataloader_adapters.graphql._scheduler import Scheduler
from dataloader_adapters.graphql._slots import FieldSlots, ItemSlot, ItemSlots, Rows, Slots
from dataloader_adapters.graphql._versions import Details, StockExecutor, invalid_return_type_error

Planner = Callable[[GraphQLObjectType, dict[str, Details]], list[Field]]

_NOT_VALUES = (type(None), type(Undefined), Raised, Exception)


class Walk:
    def __init__(self, executor: StockExecutor, plan: Planner, no_loop: bool) -> None:
        self._executor = executor
        self._plan = plan
        self._response = Response(executor.reported_errors())
        self._scheduler = Scheduler(self._response, executor.is_awaitable, no_loop)
        # The walk does not recurse, but a cycle of fragments must end, and JSON encoders recurse.
        self._max_depth = sys.getrecursionlimit() // 2
        self._after_root: Context | None = None

    def run(self, fields: list[Field], root: Any, serially: bool) -> Any:
        """The operation's data, or a coroutine that gives it."""
        return self._scheduler.run(self._turns(fields, root, serially))

    def _turns(self, fields: list[Field], root: Any, serially: bool) -> Iterator[bool]:
        response = self._response
        response.data.update(dict.fromkeys(field.key for field in fields))
        for turn in [[field] for field in fields] if serially else [fields]:
            self._select(turn, response.top, [0], [root], [response.data])
            yield True
            if serially and self._after_root is not None:
                # A mutation sees what the one before it set, though that ran in another task.
                for variable, value in self._after_root.items():
                    variable.set(value)
                self._after_root = None

    def _select(
        self,
        fields: list[Field],
        above: Slots,
        rows: Rows,
        parents: list[Any],
        objects: list[dict[str, Any]],
    ) -> None:
        """Resolve `fields` for each of `parents`, into `objects`."""
        response, prunings = self._response, 0
        for done, field in enumerate(fields, 1):
            if prunings != response.prunings:
                prunings = response.prunings
                if (living := response.living(above, rows)) is not None:
                    if not living:
                        return
                    rows, parents, objects = (_pick(x, living) for x in (rows, parents, objects))
            typename = field.parent_type.name
            slots = FieldSlots(above, rows, objects, field.key, typename, field.nullable)
            values, contexts = field.resolve(slots, parents)
            own_rows = range(len(rows))
            if contexts is None or len(parts := stretches(contexts)) == 1:
                self._settle(field, field.type, slots, own_rows, values)
                continue
            # A plain resolver set a context variable: each parent goes on with its own value.
            for part in parts:
                later = partial(self._scheduler.soon, contexts[part.start])
                later(self._settle, field, field.type, slots, own_rows[part], values[part])
                later(self._select, fields[done:], above, rows[part], parents[part], objects[part])
            return

    def _settle(self, field: Field, type_: Any, slots: Slots, rows: Rows, values: Any) -> None:
        """Complete values of which some may be awaitable."""
        kinds = set(map(type, values))
        if pending := self._scheduler.awaitable(values, kinds):
            then = partial(self._complete, field, type_, slots)
            self._scheduler.wait(field.nodes, slots, rows, values, pending, then)
        else:
            self._complete(field, type_, slots, rows, values, kinds)

    def _once_settled(
        self, field: Field, slots: Slots, rows: Rows, values: list[Any], then: Any
    ) -> None:
        """Call `then(rows, values)` when none is awaitable, without the rows that failed."""

        def without_failures(rows: Rows, values: list[Any]) -> None:
            if Raised in set(map(type, values)):
                kept = []
                for index, value in enumerate(values):
                    if type(value) is Raised:
                        self._response.fail(field.nodes, slots, rows[index], value.error)
                    else:
                        kept.append(index)
                rows, values = _pick(rows, kept), _pick(values, kept)
            if rows:
                then(rows, values)

        if pending := self._scheduler.awaitable(values, set(map(type, values))):
            self._scheduler.wait(field.nodes, slots, rows, values, pending, without_failures)
        else:
            without_failures(rows, values)

    def _complete(
        self,
        field: Field,
        type_: Any,
        slots: Slots,
        rows: Rows,
        values: list[Any],
        kinds: set[type] | None = None,
    ) -> None:
        if slots.depth == 1:
            self._after_root = copy_context()
        if required := isinstance(type_, GraphQLNonNull):
            type_ = type_.of_type
        if kinds is None:
            kinds = set(map(type, values))
        for kind in kinds:
            if issubclass(kind, _NOT_VALUES):
                rows, values = self._without_nulls(field, required, slots, rows, values)
                kinds = set(map(type, values))
                break
        if not values:
            return
        if isinstance(type_, GraphQLObjectType):
            self._check_objects(field, type_, slots, rows, values)
        elif isinstance(type_, GraphQLList):
            self._complete_lists(field, type_.of_type, slots, rows, values, kinds)
        elif isinstance(type_, (GraphQLInterfaceType, GraphQLUnionType)):
            self._resolve_types(field, type_, slots, rows, values)
        elif column := serialize_column(self._executor.serializer_of(type_), kinds, values):
            slots.put(rows, column)
        else:
            serialized = call_each(partial(self._executor.complete_leaf_value, type_), values)
            self._once_settled(field, slots, rows, serialized, slots.put)

    def _without_nulls(
        self, field: Field, required: bool, slots: Slots, rows: Rows, values: list[Any]
    ) -> tuple[Rows, list[Any]]:
        """Report the errors among `values`. A slot holds null until it is written."""
        fail, kept = partial(self._response.fail, field.nodes, slots), []
        for index, value in enumerate(values):
            if not issubclass(type(value), _NOT_VALUES):
                kept.append(index)
            elif isinstance(value, Raised):
                fail(rows[index], value.error)
            elif isinstance(value, Exception):  # on 3.2, `Undefined` is one
                fail(rows[index], value)
            elif required:
                fail(rows[index], TypeError(f"Cannot return null for non-nullable field {field}."))
        return _pick(rows, kept), _pick(values, kept)

    def _complete_lists(
        self,
        field: Field,
        item_type: Any,
        slots: Slots,
        rows: Rows,
        values: list[Any],
        kinds: set[type],
    ) -> None:
        if kinds <= {list, tuple}:
            self._complete_items(field, item_type, slots, rows, values)
            return

        def complete_read(rows: Rows, read: list[Read]) -> None:
            # What a broken iterator did give is completed too, as it may hold awaitables.
            errors = [(row, error) for row, (_, error) in zip(rows, read, strict=True)]
            self._complete_items(field, item_type, slots, rows, [items for items, _ in read])
            for row, error in errors:
                if error is not None:
                    self._response.prune(field.nodes, slots, row, error)

        read = call_each(partial(read_list, self._executor, field, self._scheduler.no_loop), values)
        if InTurn in set(map(type, read)):
            for row, each in zip(rows, read, strict=True):
                if type(each) is InTurn:
                    self._complete_in_turn(field, item_type, slots, row, each.items)
            others = [index for index, each in enumerate(read) if type(each) is not InTurn]
            rows, read = _pick(rows, others), _pick(read, others)
        self._once_settled(field, slots, rows, read, complete_read)

    def _complete_in_turn(
        self, field: Field, item_type: Any, above: Slots, row: int, items: Iterator[Any]
    ) -> None:
        """Go as far down each item as needs no waiting, before the next is read."""
        output: list[Any] = []
        above.put([row], [output])
        try:
            for item in items:
                output.append(None)
                slot = ItemSlot(above, row, output, may_be_nulled(self._executor, item_type))
                self._scheduler.run_now(self._settle, field, item_type, slot, range(1), [item])
        except Exception as error:
            self._response.prune(field.nodes, above, row, error)

    def _complete_items(
        self, field: Field, item_type: Any, above: Slots, rows: Rows, lists: list[Any]
    ) -> None:
        outputs: list[list[Any]] = [[None] * len(items) for items in lists]
        above.put(rows, outputs)
        slots = ItemSlots(above, rows, outputs, may_be_nulled(self._executor, item_type))
        self._settle(field, item_type, slots, range(slots.size), list(chain.from_iterable(lists)))

    def _resolve_types(
        self, field: Field, abstract: Any, slots: Slots, rows: Rows, values: list[Any]
    ) -> None:
        resolve_type = abstract.resolve_type or self._executor.type_resolver
        asked = dict(zip(rows, zip(values, field.infos(slots, rows), strict=True), strict=True))

        def group(rows: Rows, names: list[Any]) -> None:
            known: dict[str, GraphQLObjectType] = {}
            groups: dict[GraphQLObjectType, list[int]] = {}
            for row, name in zip(rows, names, strict=True):
                if not isinstance(name, str) or name not in known:
                    value, info = asked[row]
                    try:
                        known[name] = self._executor.ensure_valid_runtime_type(
                            name, abstract, field.details, info, value
                        )
                    except Exception as error:
                        self._response.fail(field.nodes, slots, row, error)
                        continue
                groups.setdefault(known[name], []).append(row)
            for type_, rows in groups.items():
                self._check_objects(field, type_, slots, rows, [asked[row][0] for row in rows])

        names = call_each(lambda pair: resolve_type(pair[0], pair[1], abstract), asked.values())
        self._once_settled(field, slots, rows, names, group)

    def _check_objects(
        self, field: Field, type_: GraphQLObjectType, slots: Slots, rows: Rows, values: list[Any]
    ) -> None:
        is_type_of: Any = type_.is_type_of
        if not is_type_of or accepts_all(is_type_of, values):
            self._complete_objects(field, type_, slots, rows, values)
            return
        value_at = dict(zip(rows, values, strict=True))

        def sift(rows: Rows, verdicts: list[Any]) -> None:
            kept = []
            for row, verdict in zip(rows, call_each(bool, verdicts), strict=True):
                if verdict is True:
                    kept.append(row)
                elif verdict is False:
                    error = invalid_return_type_error(type_, value_at[row], field.details)
                    self._response.fail(field.nodes, slots, row, error)
                else:
                    self._response.fail(field.nodes, slots, row, verdict.error)
            if kept:
                self._complete_objects(field, type_, slots, kept, [value_at[row] for row in kept])

        pairs = zip(values, field.infos(slots, rows), strict=True)
        self._once_settled(field, slots, rows, call_each(lambda p: is_type_of(*p), pairs), sift)

    def _complete_objects(
        self, field: Field, type_: GraphQLObjectType, slots: Slots, rows: Rows, values: list[Any]
    ) -> None:
        try:
            if slots.depth > self._max_depth:
                raise GraphQLError("Selections are nested too deeply.")
            if (fields := field.selections.get(type_)) is None:
                subfields = self._executor.subfields_of(type_, field.details)
                fields = field.selections[type_] = self._plan(type_, subfields)
        except Exception as error:
            for row in rows:
                self._response.fail(field.nodes, slots, row, error)
            return
        blank = dict.fromkeys([each.key for each in fields])  # this fixes the order of the keys
        objects = [blank.copy() for _ in values]
        slots.put(rows, objects)
        self._scheduler.soon(copy_context(), self._select, fields, slots, rows, values, objects)


def _pick(column: Any, indices: list[int]) -> list[Any]:
    return [column[index] for index in indices]
