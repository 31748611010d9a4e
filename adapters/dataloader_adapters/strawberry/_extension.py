"""A Strawberry schema extension that gives each operation its own loaders."""

from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, aclosing
from functools import partial, update_wrapper, wraps
from threading import Lock
from typing import Any
from weakref import WeakSet, ref

from graphql import ExperimentalIncrementalExecutionResults, default_field_resolver
from strawberry import Schema
from strawberry.extensions import SchemaExtension
from strawberry.utils.await_maybe import await_maybe

from dataloader_adapters.graphql import mutation_middleware, per_event
from dataloader_adapters.scope import Loaders
from dataloader_adapters.scope._factories import Factory, check_factory, enter, enter_without_loop
from dataloader_adapters.scope._life import loop_is_running
from dataloader_adapters.scope._loaders import current_scopes, make_current, step_out


def loaders_extension(factory: Factory[Any]) -> type[SchemaExtension]:
    """An extension that runs each operation, to its last payload, inside `factory(context)`.

    The loaders are cleared around each root mutation field and each event of a subscription.
    """
    check_factory(factory)

    class LoadersExtension(_Operation):
        make_scope = staticmethod(factory)

    return LoadersExtension


class _OperationHook:
    """Strawberry looks the hook up for each operation, and `execute_sync` refuses an async one."""

    def __get__(self, extension: "_Operation | None", owner: "type[_Operation]") -> Any:
        hook = owner._on_loop if loop_is_running() else owner._without_loop
        return hook.__get__(extension, owner)


class _Operation(SchemaExtension):
    """Strawberry makes one for each operation."""

    make_scope: Callable[[Any], object]
    _streamed = False
    _handed_over = False
    # Weak, so that a reader who drops the payloads unread still ends the scope.
    _deferred: "ref[AsyncGenerator[Any, None]] | None" = None

    on_operation = _OperationHook()

    def _without_loop(self) -> Iterator[None]:
        _adapt(self.execution_context.schema)
        with ExitStack() as stack:
            self._scope = enter_without_loop(stack, self.make_scope(self.execution_context.context))
            yield

    async def _on_loop(self) -> AsyncIterator[None]:
        _adapt(self.execution_context.schema)
        made = self.make_scope(self.execution_context.context)
        may_defer = self.execution_context.schema.config.enable_experimental_incremental_execution
        if isinstance(made, Loaders) and not may_defer:  # exit stacks would show in a small query
            async with made:
                self._scope = made
                yield
            return
        async with AsyncExitStack() as stack:
            self._scope = await enter(stack, made)
            self._later = AsyncExitStack()
            yield
            # `Schema.execute` ends this hook before deferred fields resolve; `stream` does not.
            if self._deferred and not self._streamed:
                self._later.push_async_exit(stack.pop_all())
                self._handed_over = True
                step_out(self._scope)

    def get_results(self) -> Any:
        # Strawberry asks after the handover only if another extension failed: no reader will come.
        return self._discard_deferred() if self._handed_over else {}

    async def _discard_deferred(self) -> dict[str, Any]:
        payloads = self._deferred() if self._deferred else None
        if payloads is not None:
            await payloads.aclose()
        return {}

    def on_stream_result(self, result: object) -> Iterator[None]:
        """The reader of a stream runs outside the scope, and may resume it from any task."""
        self._streamed = True
        step_out(self._scope)
        try:
            yield
        finally:
            make_current(self._scope)

    async def extend_over(self, payloads: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
        """The payloads of `@defer` and `@stream`, resolved in the scope, which ends with them."""
        extended = self._in_scope(payloads)
        self._deferred = ref(extended)
        # Only a generator that has started cleans up when it is closed or dropped.
        await anext(extended)
        return extended

    async def _in_scope(self, payloads: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
        async with self._later, aclosing(payloads):
            yield None
            make_current(self._scope)
            async for payload in payloads:
                if not self._streamed:
                    step_out(self._scope)
                yield payload
                make_current(self._scope)


_adapted: WeakSet[Schema] = WeakSet()
_adapting = Lock()


def _adapt(schema: Schema) -> None:
    """Wrap the schema's root fields, once. A `resolve` hook would tax every field of a query."""
    with _adapting:
        if schema in _adapted:
            return
        mutation, subscription = schema._schema.mutation_type, schema._schema.subscription_type
        for field in mutation.fields.values() if mutation else ():
            resolve = field.resolve or default_field_resolver
            field.resolve = update_wrapper(partial(mutation_middleware, resolve), resolve)
        for field in subscription.fields.values() if subscription else ():
            field.subscribe = _clearing(field.subscribe or default_field_resolver)
        if schema.config.enable_experimental_incremental_execution:
            # No hook can replace the result, which is the only way to learn of its last payload.
            schema._execute_operation = _extending(schema._execute_operation)  # type: ignore[method-assign]
        _adapted.add(schema)


def _clearing(subscribe: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(subscribe)
    async def subscribe_and_clear(root: Any, info: Any, /, **arguments: Any) -> Any:
        source = await await_maybe(subscribe(root, info, **arguments))
        if isinstance(source, AsyncIterable):  # graphql-core reports anything else
            for scope in current_scopes():
                source = per_event(source, scope)
        return source

    return subscribe_and_clear


def _extending(execute: Callable[..., Any]) -> Any:
    async def execute_and_extend(context: Any, runner: Any, *args: Any, **kwargs: Any) -> Any:
        result = await execute(context, runner, *args, **kwargs)
        if isinstance(result, ExperimentalIncrementalExecutionResults):
            for extension in reversed(runner.extensions):
                if isinstance(extension, _Operation):
                    payloads = await extension.extend_over(result.subsequent_results)
                    result = result._replace(subsequent_results=payloads)
        return result

    return execute_and_extend
