"""`BatchingExecutor` inside a plain `with` scope, where no event loop runs."""

import asyncio
import threading
from contextvars import ContextVar

import graphql
import pytest

from dataloader import DataLoader
from dataloader_adapters.scope import Loaders, loader
from tests.adapters.executor.kit import BATCHING, ON_3_3, errors_of, schema_of, start

TYPES = """
    type Query { items: [Item]  one: Item }
    type Mutation { write: Item }
    type Item { a: Int  b: Int  needed: Int!  child: Item  numbers: [Int] }
"""
ITEMS = [{"id": id} for id in range(3)]
ROOT = {"items": ITEMS, "one": {"id": 9}}


class Numbers(Loaders):
    def __init__(self):
        self.batches = []
        self.threads = set()
        self.offset = 0

    @loader
    def numbers(self):
        def fetch(ids, emit):
            self.batches.append(sorted(ids))
            self.threads.add(threading.current_thread())
            emit.many((id, id + self.offset) for id in ids if id >= 0)

        return DataLoader(fetch)


def load(id):
    return Numbers.current().numbers.load(id)


def plain(offset):
    return lambda item, info: load(item["id"] + offset)


def coroutine(offset):
    async def resolve(item, info):
        return await load(item["id"] + offset)

    return resolve


@pytest.mark.parametrize("execute", [graphql.execute, graphql.execute_sync])
@pytest.mark.parametrize("style", [plain, coroutine])
def test_every_resolver_that_can_run_does_so_before_anything_is_sent(execute, style):
    async def child(item, info):
        return {"id": item["id"] + 20}

    schema = schema_of(TYPES, Item_a=style(0), Item_b=style(10), Item_child=child)
    document = graphql.parse("{ items { a b child { a } } one { a } }")
    with Numbers() as scope:
        result = execute(schema, document, ROOT, **BATCHING)
    assert result.data == {
        "items": [{"a": id, "b": id + 10, "child": {"a": id + 20}} for id in range(3)],
        "one": {"a": 9},
    }
    assert scope.batches == [[0, 1, 2, 9, 10, 11, 12, 20, 21, 22]]
    assert scope.threads == {threading.current_thread()}


def test_loads_in_turn_make_a_batch_for_each_turn():
    async def twice(item, info):
        return await load(await load(item["id"]) + 10)

    async def numbers(item, info):
        yield await load(item["id"])
        yield load(item["id"] + 20)

    with Numbers() as scope:
        schema = schema_of(TYPES, Item_a=twice, Item_numbers=numbers)
        result = start(schema, "{ items { a numbers } }", ROOT)
    assert result.data == {"items": [{"a": id + 10, "numbers": [id, id + 20]} for id in range(3)]}
    assert scope.batches == [[0, 1, 2], [10, 11, 12, 20, 21, 22]]


def test_a_resolver_may_ask_for_its_result_at_once():
    schema = schema_of(TYPES, Item_a=coroutine(10), Item_b=lambda item, _: load(7).result())
    with Numbers():
        result = start(schema, "{ items { a b } }", ROOT)
    assert result.data == {"items": [{"a": id + 10, "b": 7} for id in range(3)]}


@pytest.mark.parametrize("style", [plain, coroutine])
def test_a_load_may_be_answered_by_another_resolver(style):
    async def child(item, info):
        return item

    def prime(item, info):
        Numbers.current().numbers.prime(item["id"], 5)

    with Numbers() as scope:
        schema = schema_of(TYPES, Item_a=style(0), Item_child=child, Item_b=prime)
        result = start(schema, "{ items { a child { b } } }", ROOT)
    assert [item["a"] for item in result.data["items"]] == [5, 5, 5]
    assert scope.batches == []


def test_a_loader_needs_no_scope():
    with DataLoader(lambda ids, emit: emit.many((id, len(ids)) for id in ids)) as sizes:
        schema = schema_of(TYPES, Item_a=lambda item, info: sizes.load(item["id"]))
        result = graphql.execute_sync(schema, graphql.parse("{ items { a } }"), ROOT, **BATCHING)
    assert result.data == {"items": [{"a": 3}] * 3}


@pytest.mark.parametrize("style", [plain, coroutine])
def test_a_failed_load_nulls_only_its_own_object(style):
    async def slow(item, info):
        return await load(await load(item["id"]) + 10)

    with Numbers():
        schema = schema_of(TYPES, Item_a=slow, Item_needed=style(-1))
        result = start(schema, "{ items { a needed } }", ROOT)
    assert result.data == {"items": [None, {"a": 11, "needed": 0}, {"a": 12, "needed": 1}]}
    assert [error.path for error in result.errors] == [["items", 0, "needed"]]


@pytest.mark.parametrize(
    "other",
    [
        lambda: asyncio.sleep(0),
        lambda: asyncio.sleep(1),
        lambda: asyncio.Event().wait(),
        lambda: asyncio.to_thread(int),
        lambda: asyncio.gather(load(1), load(2)),
    ],
)
def test_awaiting_anything_but_a_load_names_the_cure(other):
    async def resolve(item, info):
        await other()

    with Numbers():
        result = start(schema_of(TYPES, Item_a=resolve), "{ one { a } }", ROOT)
    [(path, message)] = errors_of(result)
    assert path == ["one", "a"]
    assert "load_many" in message


def test_mutations_read_their_own_writes():
    async def write(root, info):
        Numbers.current().offset = await load(0) + 10
        return ITEMS[0]

    with Numbers():
        schema = schema_of(TYPES, Mutation_write=write, Item_a=plain(0))
        result = start(schema, "mutation { x: write { a } y: write { a } }")
    assert result.data == {"x": {"a": 10}, "y": {"a": 20}}


def test_each_coroutine_has_its_own_context_and_passes_it_down():
    variable = ContextVar("variable")

    async def child(item, info):
        variable.set(item["id"])
        await load(0)
        return {}

    with Numbers():
        schema = schema_of(TYPES, Item_child=child, Item_a=lambda *_: variable.get())
        result = start(schema, "{ items { child { a } } }", ROOT)
    assert result.data == {"items": [{"child": {"a": id}} for id in range(3)]}


def test_an_interrupt_ends_the_suspended_resolvers():
    ended = []

    async def resolve(item, info):
        try:
            if item["id"] == 2:
                raise KeyboardInterrupt
            await load(item["id"])
        finally:
            ended.append(item["id"])

    with Numbers() as scope, pytest.raises(KeyboardInterrupt):
        start(schema_of(TYPES, Item_a=resolve), "{ items { a } }", ROOT)
    assert sorted(ended) == [0, 1, 2]
    assert scope.batches == []


def test_the_stock_executor_does_not_pass_a_handle_off_as_text():
    schema = schema_of("type Query { name: String }", Query_name=lambda root, info: load(1))
    with Numbers():
        result = graphql.graphql_sync(schema, "{ name }")
    assert result.data == {"name": None}
    assert "BatchingExecutor" in result.errors[0].message


@pytest.mark.skipif(not ON_3_3, reason="graphql-core 3.2 has no @defer")
def test_deferred_fields_come_with_the_rest():
    with Numbers():
        result = start(schema_of(TYPES, Item_a=plain(0)), "{ one { ... @defer { a } } }", ROOT)
    assert result.data == {"one": {"a": 9}}
