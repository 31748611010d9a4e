"""Scopes entered with a plain `with`, and Strawberry's `execute_sync`."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar

import anyio
import pytest
import strawberry
from graphql import DirectiveLocation
from strawberry.directive import DirectiveValue

from dataloader import DataLoader, LoaderClosed
from dataloader_adapters.scope import Loaders, loader
from dataloader_adapters.strawberry import BatchingExecutor, loaders_extension


class Doubles(Loaders):
    def __init__(self, kind=DataLoader):
        self.kind, self.batches = kind, []

    def fetch(self, ids, emit):
        self.batches.append((ids, threading.current_thread()))
        emit.many((id, 2 * id) for id in ids)

    @loader
    def first(self):
        return self.kind(self.fetch)

    @loader
    def second(self):
        return self.kind(self.fetch)

    @loader
    def third(self):
        return self.kind(self.fetch)

    @loader
    def also_first(self):
        return self.first


def test_loaders_run_in_the_callers_thread_and_close_with_the_scope():
    with Doubles() as scope:
        later = [Doubles.current().first.load(1), scope.also_first.load(2)]
        assert [each.result() for each in later] == [2, 4]
    assert scope.batches == [([1, 2], threading.current_thread())]
    with pytest.raises(LoaderClosed):
        scope.first.load(1)
    with pytest.raises(LoaderClosed, match="after its scope closed"):
        scope.second  # noqa: B018
    with pytest.raises(LookupError):
        Doubles.current()
    with pytest.raises(RuntimeError, match="used already"), scope:
        pass


def test_one_failure_to_close_does_not_leave_the_rest_open():
    class Failing(DataLoader):
        def __exit__(self, *exc_info):
            super().__exit__(*exc_info)
            raise OSError("would not close")

    with pytest.raises(OSError, match="would not close") as caught, Doubles(Failing) as scope:
        assert scope.first is not scope.second
    assert "another loader failed to close" in caught.value.__notes__[0]


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_plain_with_is_refused_on_a_loop(backend):
    async def main():
        with pytest.raises(RuntimeError, match="use `async with`"), Doubles():
            pass

    anyio.run(main, backend=backend)


def test_another_thread_cannot_build_a_loader():
    with Doubles() as scope, ThreadPoolExecutor() as pool:
        with pytest.raises(RuntimeError, match="a scope of its own"):
            pool.submit(lambda: scope.first).result()
        assert scope.first.load(1).result() == 2


@strawberry.type
class Item:
    id: int

    @strawberry.field
    def plain(self) -> int:
        return Doubles.current().first.load(self.id)

    @strawberry.field
    async def awaited(self) -> int:
        return await Doubles.current().first.load(self.id + 10)


@strawberry.type
class Query:
    @strawberry.field
    def items(self) -> list[Item]:
        return [Item(id=1), Item(id=2)]


@strawberry.directive(locations=[DirectiveLocation.FIELD])
def negated(value: DirectiveValue[int]) -> int:
    return -value


def make_schema(factory, **options):
    return strawberry.Schema(
        Query,
        extensions=[loaders_extension(factory)],
        execution_context_class=BatchingExecutor,
        **options,
    )


def test_one_schema_serves_with_and_without_a_loop():
    batches = []

    @contextmanager
    def factory(context):
        yield (scope := Doubles())
        batches.append([ids for ids, thread in scope.batches])

    schema, query = make_schema(factory), "{ items { plain awaited } }"
    expected = {"items": [{"plain": 2, "awaited": 22}, {"plain": 4, "awaited": 24}]}
    assert schema.execute_sync(query).data == expected
    assert asyncio.run(schema.execute(query)).data == expected
    assert schema.execute_sync(query).data == expected
    assert batches == [[[1, 2, 11, 12]]] * 3


def test_a_directive_gets_the_loaded_value():
    schema = make_schema(lambda context: Doubles(), directives=[negated])
    result = schema.execute_sync("{ items { plain @negated awaited } }")
    assert result.data["items"] == [{"plain": -2, "awaited": 22}, {"plain": -4, "awaited": 24}]


def test_an_async_factory_is_refused_with_no_loop():
    @asynccontextmanager
    async def factory(context):
        yield Doubles()

    [error] = make_schema(factory).execute_sync("{ items { id } }").errors
    assert "write the factory with `@contextmanager`" in error.message


def test_leaving_sends_none_of_the_loads_that_nobody_read():
    with Doubles() as scope:
        unread = [scope.first.load(1), scope.second.load(2)]
    assert scope.batches == []
    assert [type(each.exception()) for each in unread] == [LoaderClosed] * 2


def test_leaving_sends_no_batch_that_was_waiting_for_its_turn():
    with Doubles() as scope:
        read, _, _ = scope.first.load(1), scope.second.load(2), scope.third.load(3)
        read.result()
        sent = list(scope.batches)
    assert scope.batches == sent


def test_callbacks_see_the_variables_of_the_scope_and_not_of_the_first_caller():
    user = ContextVar("user")

    class Seen(Loaders):
        @loader
        def users(self):
            return DataLoader(lambda ids, emit: emit.many((id, user.get()) for id in ids))

    user.set("at entry")
    with Seen() as scope:
        user.set("first caller")
        assert scope.users.load(1).result() == "at entry"
