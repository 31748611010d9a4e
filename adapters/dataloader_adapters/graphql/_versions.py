"""Everything that differs between the executors of graphql-core 3.2 and 3.3."""

from collections.abc import AsyncIterable, Callable
from typing import TYPE_CHECKING, Any

from graphql import (
    FieldNode,
    GraphQLError,
    GraphQLField,
    GraphQLObjectType,
    get_argument_values,
    version_info,
)
from graphql.pyutils import is_iterable

from dataloader_adapters.graphql._document import is_incremental

__all__ = ["Details", "StockExecutor", "invalid_return_type_error"]

Details = list[Any]
"""The places in the document that ask for one field: nodes on 3.2, wrapped nodes on 3.3."""


class _Hooks:
    """What a subclass of `StockExecutor` supplies."""

    def execute_batched(
        self, root_type: GraphQLObjectType, root: Any, fields: dict[str, Details], serially: bool
    ) -> Any:
        raise NotImplementedError

    def takes_on(self, root_type: GraphQLObjectType, serially: bool) -> bool:
        """Get ready for the operation. False leaves it to the stock executor."""
        raise NotImplementedError


if TYPE_CHECKING or (version_info.major, version_info.minor) >= (3, 3):
    from graphql.execution.executor import invalid_return_type_error
    from graphql.execution.incremental import IncrementalExecutor

    class StockExecutor(_Hooks, IncrementalExecutor):
        def execute_collected_root_fields(
            self, root_type: Any, root: Any, fields: Any, serially: bool, deferred: Any
        ) -> Any:
            if self.takes_on(root_type, serially):
                return self.execute_batched(root_type, root, fields, serially)
            return super().execute_collected_root_fields(
                root_type, root, fields, serially, deferred
            )

        def needs_stock(self) -> bool:
            """Whether the operation uses what only the stock executor has."""
            return bool(self.abort_signal or self.hooks) or is_incremental(
                self.operation, self.fragment_definitions
            )

        def nodes_of(self, details: Details) -> list[FieldNode]:
            return [each.node for each in details]

        def definition_of(self, parent: GraphQLObjectType, node: FieldNode) -> GraphQLField | None:
            return self.schema.get_field(parent, node.name.value)

        def arguments_of(self, definition: GraphQLField, details: Details) -> dict[str, Any]:
            return get_argument_values(
                definition,
                details[0].node,
                self.variable_values,
                details[0].fragment_variable_values,
                self.hide_suggestions,
            )

        def subfields_of(self, parent: GraphQLObjectType, details: Details) -> dict[str, Details]:
            return self.collect_subfields(parent, details).grouped_field_set

        def serializer_of(self, leaf_type: Any) -> Callable[[Any], Any]:
            return leaf_type.coerce_output_value  # type: ignore[no-any-return]

        def iterates_async(self, value: object) -> bool:
            return self.is_async_iterable(value)

        def reported_errors(self) -> list[GraphQLError]:
            return self.collected_errors.errors

else:
    from graphql.execution.execute import (
        ExecutionContext,
        get_field_def,
        invalid_return_type_error,
    )

    class StockExecutor(_Hooks, ExecutionContext):
        error_propagation = True
        fragment_definitions = property(lambda self: self.fragments)

        def execute_fields(self, root_type, root, path, fields, serially=False):
            if path is None and self.takes_on(root_type, serially):
                return self.execute_batched(root_type, root, fields, serially)
            return super().execute_fields(root_type, root, path, fields)

        def execute_fields_serially(self, root_type, root, path, fields):
            return self.execute_fields(root_type, root, path, fields, serially=True)

        def needs_stock(self):
            return False

        def nodes_of(self, details):
            return details

        def definition_of(self, parent, node):
            return get_field_def(self.schema, parent, node)

        def arguments_of(self, definition, details):
            return get_argument_values(definition, details[0], self.variable_values)

        def subfields_of(self, parent, details):
            return self.collect_subfields(parent, details)

        def serializer_of(self, leaf_type):
            return leaf_type.serialize

        def iterates_async(self, value):
            return isinstance(value, AsyncIterable) and not is_iterable(value)

        def reported_errors(self):
            # The early releases of 3.2 keep the list on the executor itself.
            return getattr(self, "collected_errors", self).errors
