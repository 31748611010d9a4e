"""`BatchingExecutor` with Strawberry's `info`, and shortcuts past its wrappers of plain fields."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from inspect import isfunction
from operator import attrgetter
from typing import Any

from graphql import GraphQLField, GraphQLObjectType, MiddlewareManager
from strawberry.extensions.directives import DirectivesExtension, DirectivesExtensionSync
from strawberry.schema.schema import StrawberryGraphQLCoreExecutionContext
from strawberry.schema.schema_converter import GraphQLCoreConverter
from strawberry.types.arguments import convert_arguments
from strawberry.types.field import StrawberryField
from strawberry.types.fields.resolver import StrawberryResolver

from dataloader_adapters import graphql
from dataloader_adapters.graphql._fields import Resolver, Style, are_immutable
from dataloader_adapters.graphql._versions import Details

_WRAPPER = "GraphQLCoreConverter.from_resolver.<locals>."
_DIRECTIVES = (DirectivesExtension, DirectivesExtensionSync)


class BatchingExecutor(graphql.BatchingExecutor, StrawberryGraphQLCoreExecutionContext):
    """Resolves each field for all its parents at once: `Schema(execution_context_class=...)`."""

    def _middleware_for(self, details: Details) -> MiddlewareManager | None:
        manager = super()._middleware_for(details)
        if manager and manager.middlewares and type(manager.middlewares[-1]) in _DIRECTIVES:
            others = manager.middlewares[:-1]
            if not any(node.directives for node in self.nodes_of(details)):
                return MiddlewareManager(*others)  # spares the field a task for each parent
            if self._no_loop:  # the synchronous one would give a directive the handle
                return MiddlewareManager(*others, DirectivesExtension())
        return manager

    def _shortcut(
        self,
        resolve: Callable[..., Any],
        definition: GraphQLField,
        details: Details,
        parent_type: GraphQLObjectType,
    ) -> Resolver:
        field: Any = definition.extensions.get(GraphQLCoreConverter.DEFINITION_BACKREF)
        # The code's name, which `functools.wraps` does not copy, shows that nobody has replaced
        # the wrapper. `_is_default` will not do: a field with permissions has it too.
        wrapper = getattr(getattr(resolve, "__code__", None), "co_qualname", None)
        if getattr(type(field), "get_result", None) is StrawberryField.get_result:
            if wrapper == _WRAPPER + "_get_basic_result" and not field.base_resolver:
                return Resolver(Style.ATTRIBUTE, _reader(field))
            if wrapper in (_WRAPPER + "_resolver", _WRAPPER + "_async_resolver"):
                schema = self.schema.extensions[GraphQLCoreConverter.DEFINITION_BACKREF]
                if (
                    type(field.base_resolver) is StrawberryResolver
                    and not (field.extensions or schema.exception_handlers)
                    and (fixed := self._fixed_arguments(schema, field, definition, details))
                    is not None
                ):
                    return _unwrapped(field, fixed, schema.config.info_class)
        return super()._shortcut(resolve, definition, details, parent_type)

    def _fixed_arguments(
        self, schema: Any, field: StrawberryField, definition: GraphQLField, details: Details
    ) -> dict[str, Any] | None:
        """The arguments as the user's function takes them, if one copy can serve every call."""
        if not field.arguments:
            return {}
        with suppress(Exception):  # the usual path will meet it again, and report it
            if are_immutable(given := self.arguments_of(definition, details)):
                scalars = schema.schema_converter.scalar_registry
                converted = convert_arguments(given, field.arguments, scalars, schema.config)
                if are_immutable(converted):
                    return converted
        return None


def _reader(field: StrawberryField) -> Callable[[Any], Any]:
    read, name = field.default_resolver, field.python_name
    return attrgetter(name) if read is getattr else lambda parent: read(parent, name)


def _unwrapped(field: Any, fixed: dict[str, Any], info_class: Any) -> Resolver:
    """Call the user's function as Strawberry would. Its wrappers cost more than a load does."""
    resolver = field.base_resolver
    function, takes_self = resolver.wrapped_func, bool(resolver.self_parameter)
    names = [each.name for each in (resolver.parent_parameter, resolver.root_parameter) if each]
    if resolver.info_parameter:
        info_name = resolver.info_parameter.name

        def with_info(parent: Any, info: Any, /, **unconverted: Any) -> Any:
            keywords = dict.fromkeys(names, parent) | fixed
            keywords[info_name] = info_class(_raw_info=info, _field=field)
            return function(parent, **keywords) if takes_self else function(**keywords)

        return Resolver(Style.INFO, with_info)
    if names == ([] if takes_self else _first_parameter(function)):
        return Resolver(Style.PARENT, partial(function, **fixed) if fixed else function)

    def by_keyword(parent: Any) -> Any:
        keywords = dict.fromkeys(names, parent) | fixed
        return function(parent, **keywords) if takes_self else function(**keywords)

    return Resolver(Style.PARENT, by_keyword)


def _first_parameter(function: Any) -> list[str] | None:
    """Read from the code, because a decorator's signature is that of the function it wraps."""
    if isfunction(function) and function.__code__.co_argcount:
        return [function.__code__.co_varnames[0]]
    return None
