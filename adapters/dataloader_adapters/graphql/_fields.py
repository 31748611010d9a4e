"""What is decided once for a field, whatever the number of its parents: how to get its values."""

from collections.abc import Callable, Iterable, Mapping
from contextvars import Context
from enum import Enum, auto
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

from graphql import (
    GraphQLField,
    GraphQLNonNull,
    GraphQLObjectType,
    TypeNameMetaFieldDef,
    default_field_resolver,
)

from dataloader_adapters.graphql._calls import Raised, call_each, call_noting_contexts
from dataloader_adapters.graphql._graphene import is_default_resolver, reads_primary_key
from dataloader_adapters.graphql._slots import Rows, Slots
from dataloader_adapters.graphql._versions import Details, StockExecutor

_IMMUTABLE = (str, int, float, type(None), Enum)
_new_info: Any = tuple.__new__


class Style(Enum):
    ATTRIBUTE = auto()  # call(parent) only reads it
    ATTRIBUTE_OR_METHOD = auto()  # the same, and a callable value is then called as a resolver
    PARENT = auto()  # call(parent) is a user's resolver
    INFO = auto()  # call(parent, info, **arguments)


class Resolver(NamedTuple):
    style: Style
    call: Callable[..., Any]


def shortcut(resolve: Callable[..., Any], name: str, parent_type: GraphQLObjectType) -> Resolver:
    """The cheapest equivalent of `resolve`. The default resolvers need no `info`."""
    if resolve is default_field_resolver:
        return Resolver(Style.ATTRIBUTE_OR_METHOD, _reader(name, None, Mapping))
    if resolve is TypeNameMetaFieldDef.resolve:
        return Resolver(Style.ATTRIBUTE, lambda parent: parent_type.name)
    if type(resolve) is partial and is_default_resolver(resolve.func):
        attribute, default = resolve.args
        return Resolver(Style.ATTRIBUTE, _reader(attribute, default, dict))
    if reads_primary_key(resolve):
        return Resolver(Style.ATTRIBUTE, attrgetter("pk"))
    return Resolver(Style.INFO, resolve)


def _reader(name: str, default: object, mapping: Any) -> Callable[[Any], Any]:
    def read(parent: Any) -> Any:
        if type(parent) is dict or isinstance(parent, mapping):  # an ABC is slow to ask
            return parent.get(name, default) if mapping is dict else parent.get(name)
        return getattr(parent, name, default)

    return read


def _call_if_method(value: Any, info: Any, /, **arguments: Any) -> Any:
    return value(info, **arguments) if callable(value) else value


class Field:
    """One key of a selection, on one object type."""

    def __init__(
        self,
        executor: StockExecutor,
        parent_type: GraphQLObjectType,
        key: str,
        details: Details,
        definition: GraphQLField,
        resolver: Resolver,
    ) -> None:
        self._executor = executor
        self._definition = definition
        self._resolver = resolver
        self.parent_type = parent_type
        self.key = key
        self.details = details
        self.nodes = executor.nodes_of(details)
        self.type = definition.type
        self.nullable = may_be_nulled(executor, definition.type)
        self.selections: dict[GraphQLObjectType, list[Field]] = {}

    def __str__(self) -> str:
        return f"{self.parent_type.name}.{self.nodes[0].name.value}"

    def resolve(self, slots: Slots, parents: list[Any]) -> tuple[list[Any], list[Context] | None]:
        """Each parent's value, and the context that each call left, if users' resolvers ran."""
        style, call = self._resolver
        arguments = {}
        if self._definition.args:
            try:
                arguments = self._executor.arguments_of(self._definition, self.details)
            except Exception as error:
                return [Raised(error)] * len(parents), None
        if style is Style.ATTRIBUTE:
            return call_each(call, parents), None
        if style is Style.PARENT:
            return call_noting_contexts(call, parents)
        if style is Style.ATTRIBUTE_OR_METHOD:
            parents, call = call_each(call, parents), _call_if_method
            if not any(map(callable, parents)):
                return parents, None
        pairs = zip(parents, self.infos(slots, range(slots.size)), strict=True)
        if not arguments:
            return call_noting_contexts(lambda pair: call(*pair), pairs)
        if len(parents) == 1 or are_immutable(arguments):
            return call_noting_contexts(lambda pair: call(*pair, **arguments), pairs)
        # A resolver may change a list or an input object that it is given.
        fresh = partial(self._executor.arguments_of, self._definition, self.details)
        return call_noting_contexts(lambda pair: call(*pair, **fresh()), pairs)

    def infos(self, slots: Slots, rows: Rows) -> Iterable[Any]:
        """The `info` of each row. That of a list's item is its field's."""
        paths = slots.paths()
        if len(rows) != slots.size:
            paths = [paths[row] for row in rows]
        while paths and isinstance(paths[0].key, int):
            paths = [path.prev for path in paths]
        method = self._executor.build_resolve_info
        build = partial(method, self._definition, self.nodes, self.parent_type)
        if len(paths) < 3 or not method.__module__.startswith(("graphql.", "strawberry.")):
            return map(build, paths)
        # Theirs are named tuples that differ only in the path, and copying one is 4 times faster.
        model = build(paths[0])
        kind, values, place = type(model), list(model), model._fields.index("path")
        return (_new_info(kind, values) for values[place] in paths)


def are_immutable(arguments: dict[str, Any]) -> bool:
    """Whether every call of a resolver may be given the same values."""
    return all(isinstance(each, _IMMUTABLE) for each in arguments.values())


def may_be_nulled(executor: StockExecutor, output_type: object) -> bool:
    """Whether an error stops at a slot of this type, or climbs on."""
    return not (isinstance(output_type, GraphQLNonNull) and executor.error_propagation)
