"""`BatchingExecutor`: where graphql-core hands an operation over to the walk."""

from collections.abc import Callable
from functools import partial
from typing import Any

from graphql import GraphQLField, GraphQLObjectType, MiddlewareManager
from graphql.pyutils import is_awaitable

from dataloader_adapters.graphql._clearing import mutation_middleware
from dataloader_adapters.graphql._document import may_have_list
from dataloader_adapters.graphql._fields import Field, Resolver, Style, shortcut
from dataloader_adapters.graphql._versions import Details, StockExecutor
from dataloader_adapters.graphql._walk import Walk
from dataloader_adapters.scope._life import loop_is_running
from dataloader_adapters.scope._loaders import in_scope_without_loop


class BatchingExecutor(StockExecutor):
    """A graphql-core executor that resolves each field for all its parents at once.

    Inside a plain `with` scope it needs no event loop, and returns the finished result.
    Cancelling an operation cancels its tasks and loads, and waits for the tasks to end.
    """

    _no_loop = False

    def takes_on(self, root_type: GraphQLObjectType, serially: bool) -> bool:
        self._no_loop = in_scope_without_loop()
        if self._no_loop:
            self.is_awaitable = is_awaitable  # that of `execute_sync` is always false
            return True
        # With one parent for each field there is nothing to share, and planning would cost more.
        if not serially and loop_is_running():
            fragments = self.fragment_definitions
            if not may_have_list(self.schema, root_type, self.operation, fragments):
                return False
        if not self.needs_stock():
            return True
        if serially:
            self.middleware_manager = _Clearing(self.middleware_manager or MiddlewareManager())
        return False

    def execute_batched(
        self, root_type: GraphQLObjectType, root: Any, fields: dict[str, Details], serially: bool
    ) -> Any:
        planned = self._plan(root_type, fields, clearing=serially)
        return Walk(self, self._plan, self._no_loop).run(planned, root, serially)

    def _plan(
        self, parent_type: GraphQLObjectType, fields: dict[str, Details], clearing: bool = False
    ) -> list[Field]:
        planned = []
        for key, details in fields.items():
            node = self.nodes_of(details)[0]
            if (definition := self.definition_of(parent_type, node)) is None:
                continue
            own = definition.resolve or self.field_resolver
            manager = self._middleware_for(details)
            resolve = manager.get_field_resolver(own) if manager else own
            if clearing:
                resolver = Resolver(Style.INFO, partial(mutation_middleware, resolve))
            elif resolve is own:
                resolver = self._shortcut(own, definition, details, parent_type)
            else:
                resolver = Resolver(Style.INFO, resolve)
            planned.append(Field(self, parent_type, key, details, definition, resolver))
        return planned

    def _middleware_for(self, details: Details) -> MiddlewareManager | None:
        manager = self.middleware_manager
        # The executor clears the loaders itself, so our middleware need not slow every field.
        if type(manager) is MiddlewareManager and manager.middlewares == (mutation_middleware,):
            return None
        return manager

    def _shortcut(
        self,
        resolve: Callable[..., Any],
        definition: GraphQLField,
        details: Details,
        parent_type: GraphQLObjectType,
    ) -> Resolver:
        return shortcut(resolve, self.nodes_of(details)[0].name.value, parent_type)


class _Clearing(MiddlewareManager):
    """Keeps the clearing rules in a mutation that is left to the stock executor."""

    def __init__(self, inner: MiddlewareManager) -> None:
        super().__init__(mutation_middleware)
        self._inner = inner

    def get_field_resolver(self, field_resolver: Callable[..., Any]) -> Callable[..., Any]:
        return super().get_field_resolver(self._inner.get_field_resolver(field_resolver))
