"""What `BatchingExecutor` promises beyond the answer: order, tasks, context and cancellation."""

import asyncio
import gc
import itertools
import json
from contextvars import ContextVar
from types import SimpleNamespace

import anyio
import graphql
import pytest

from dataloader import DataLoader
from dataloader_adapters.graphql import mutation_middleware
from dataloader_adapters.scope import Loaders, loader
from tests.adapters.executor.kit import BATCHING, ON_3_3, errors_of, execute, schema_of, start

TYPES = """
    type Query { items: [Item]  sure: [Item!]  other: [Item] }
    type Mutation { write: [Item]  set: Int  get: Int }
    type Subscription { items: [Item] }
    type Item { id: Int  value: Int  needed: Int!  child: Item  children: [Item] }
"""
ITEMS = [{"id": id} for id in range(3)]
ROOT = {"items": ITEMS, "sure": ITEMS, "other": ITEMS}

variable = ContextVar("variable", default=None)


class Numbers(Loaders):
    def __init__(self):
        self.batches = []
        self.offset = 0

    @loader
    def numbers(self):
        async def fetch(ids, emit):
            self.batches.append(ids)
            emit.many((id, id + self.offset) for id in ids)

        return DataLoader(fetch)


def load_id(item, info):
    return Numbers.current().numbers.load(item["id"])


async def await_id(item, info):
    return await load_id(item, info)


async def hang(*_):
    await asyncio.Event().wait()


@pytest.fixture
async def quiet_loop():
    """Fails the test if the loop logs anything. Warnings are errors already."""
    logged = []
    asyncio.get_running_loop().set_exception_handler(lambda loop, context: logged.append(context))
    yield
    await asyncio.sleep(0)
    gc.collect()
    assert logged == []


@pytest.mark.parametrize(("resolver", "tasks"), [(load_id, 1), (await_id, 3)])
async def test_only_a_coroutine_gets_a_task(resolver, tasks):
    seen = set()

    def note_task(resolve, root, info):
        async def noting(coroutine):
            seen.add(asyncio.current_task())
            return await coroutine

        result = resolve(root, info)
        if asyncio.iscoroutine(result):
            return noting(result)
        if info.field_name == "value":
            seen.add(asyncio.current_task())
        return result

    async with Numbers() as scope:
        schema = schema_of(TYPES, Item_value=resolver)
        result = await execute(schema, "{ items { value } }", ROOT, middleware=[note_task])
    assert result.data == {"items": [{"value": id} for id in range(3)]}
    assert scope.batches == [[0, 1, 2]]
    assert len(seen) == tasks


async def test_timeouts_and_cancel_scopes_work_inside_a_coroutine():
    async def value(item, info):
        if item["id"] == 0:
            async with asyncio.timeout(0):
                await hang()
        if item["id"] == 1:
            with anyio.move_on_after(0):
                await hang()
        return item["id"]

    result = await execute(schema_of(TYPES, Item_value=value), "{ items { value } }", ROOT)
    assert result.data == {"items": [{"value": None}, {"value": 1}, {"value": 2}]}
    assert isinstance(result.errors[0].original_error, TimeoutError)


async def test_a_slow_field_does_not_delay_what_lies_under_its_sibling():
    reached = asyncio.Event()

    async def slow(root, info):
        await reached.wait()
        return []

    async def child(item, info):
        return item

    schema = schema_of(
        TYPES, Query_other=slow, Item_child=child, Item_value=lambda *_: reached.set()
    )
    result = await execute(schema, "{ other { id } items { child { child { value } } } }", ROOT)
    assert result.errors is None


@pytest.mark.parametrize("style", ["plain", "async"])
async def test_a_context_variable_reaches_the_children_of_the_resolver_that_set_it(style):
    def child(item, info):
        variable.set([])  # equal for every parent, but each has its own
        return item

    async def async_child(item, info):
        await asyncio.sleep(0)
        return child(item, info)

    async def count(item, info):
        variable.get().append(item)
        return len(variable.get())

    schema = schema_of(TYPES, Item_child=child if style == "plain" else async_child)
    schema.type_map["Item"].fields["value"].resolve = count
    result = await execute(schema, "{ items { child { value } } }", ROOT)
    assert result.data == {"items": [{"child": {"value": 1}}] * 3}


async def test_parents_with_different_contexts_still_share_a_batch():
    async def child(item, info):
        variable.set(item["id"] * 10)
        return item

    def value(item, info):
        return Numbers.current().numbers.load(variable.get())

    async with Numbers() as scope:
        schema = schema_of(TYPES, Item_child=child, Item_value=value)
        await execute(schema, "{ items { child { value } } }", ROOT)
    assert scope.batches == [[0, 10, 20]]
    assert variable.get() is None


async def test_a_plain_resolvers_variable_reaches_the_later_fields_of_the_same_parent():
    schema = schema_of(
        TYPES,
        Item_needed=lambda item, info: variable.set(item["id"]) and 0,
        Item_value=lambda item, info: variable.get(),
    )
    result = await execute(schema, "{ items { needed value } }", ROOT)
    assert [item["value"] for item in result.data["items"]] == [0, 1, 2]


async def test_a_mutation_sees_the_variable_that_the_one_before_it_set():
    async def set_variable(root, info):
        variable.set(7)

    schema = schema_of(TYPES, Mutation_set=set_variable, Mutation_get=lambda *_: variable.get())
    assert (await execute(schema, "mutation { set get }")).data == {"set": None, "get": 7}


def write(root, info):
    Numbers.current().offset += 10
    return ITEMS[:1]


async def read_and_write(root, info):
    await load_id(ITEMS[0], info)
    return write(root, info)


@pytest.mark.parametrize("middleware", [None, [mutation_middleware]])
@pytest.mark.parametrize("resolver", [write, read_and_write])
async def test_mutations_run_in_turn_and_read_their_own_writes(resolver, middleware):
    schema = schema_of(TYPES, Mutation_write=resolver, Item_value=load_id)
    async with Numbers():
        query = "mutation { a: write { value } b: write { value } }"
        result = await execute(schema, query, middleware=middleware)
    assert result.data == {"a": [{"value": 10}], "b": [{"value": 20}]}


async def test_no_mutation_runs_after_the_response_has_been_nulled():
    ran = []
    schema = schema_of(
        "type Query { a: Int }  type Mutation { fail: Int!  next: Int }",
        Mutation_fail=lambda *_: asyncio.sleep(0),
        Mutation_next=lambda *_: ran.append(1),
    )
    assert (await execute(schema, "mutation { fail next }")).data is None
    assert ran == []


async def test_no_resolver_runs_for_an_object_that_has_been_nulled():
    asked = []
    schema = schema_of(
        TYPES,
        Item_needed=lambda item, info: item["id"] or None,
        Item_value=lambda item, info: asked.append(item["id"]),
    )
    await execute(schema, "{ items { needed value } }", ROOT)
    assert asked == [1, 2]


@pytest.mark.parametrize("query", ["{ sure { needed } }", "{ sure { value needed } }"])
async def test_a_failure_does_not_wait_for_what_it_has_nulled(quiet_loop, query):
    async def needed(item, info):
        if item["id"] == 1:
            raise ValueError("failed")
        await hang()

    schema = schema_of(TYPES, Item_needed=needed, Item_value=hang)
    result = await execute(schema, query, ROOT)
    assert result.data == {"sure": None}
    assert errors_of(result) == [(["sure", 1, "needed"], "failed")]
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_an_immediate_failure_needs_no_await_and_drops_no_coroutine(quiet_loop):
    async def wrap(coroutine):
        return await coroutine

    schema = schema_of(TYPES, Item_value=lambda *_: wrap(hang()))
    assert start(schema, "{ sure { value needed } }", ROOT).data == {"sure": None}
    for _ in range(3):
        await asyncio.sleep(0)
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_a_future_shared_with_a_nulled_object_still_serves_the_others(quiet_loop):
    shared = asyncio.get_running_loop().create_future()

    async def needed(item, info):
        asyncio.get_running_loop().call_later(0.001, shared.set_result, 5)

    schema = schema_of(TYPES, Item_value=lambda *_: shared, Item_needed=needed)
    root = {"items": ITEMS[:1], "other": ITEMS[:1]}
    result = await execute(schema, "{ items { value needed } other { value } }", root)
    assert result.data == {"items": [None], "other": [{"value": 5}]}


@pytest.mark.parametrize("turns", range(1, 9))
async def test_cancelling_at_any_point_leaves_nothing_behind(quiet_loop, turns):
    loads, started, ended = [], [], []

    def value(item, info):
        loads.append(stuck.load(item["id"]))
        return loads[-1]

    async def child(item, info):
        started.append(item)
        try:
            if item["id"] == 0:
                raise ValueError("nobody reads this")
            await hang()
        finally:
            ended.append(item)

    async def children(item, info):
        if item["id"] == 0:
            await hang()
        return [child(each, info) for each in ITEMS]

    async def other(root, info):
        yield child(ITEMS[1], info)
        await hang()

    schema = schema_of(
        TYPES, Item_value=value, Item_child=child, Item_children=children, Query_other=other
    )
    async with DataLoader(hang) as stuck:
        query = "{ items { value child { id } children { id } } other { id } }"
        running = asyncio.create_task(execute(schema, query, ROOT))
        for _ in range(turns):
            await asyncio.sleep(0)
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        assert [load.cancelled() for load in loads] == [True] * 3
        assert len(started) == len(ended) == 3
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_a_future_that_somebody_else_cancels_cancels_the_operation(quiet_loop):
    def value(item, info):
        future = asyncio.get_running_loop().create_future()
        future.cancel() if item["id"] == 1 else future.set_exception(ValueError())
        return future

    with pytest.raises(asyncio.CancelledError):
        await execute(schema_of(TYPES, Item_value=value), "{ items { value } }", ROOT)


def test_an_operation_may_be_started_before_its_loop():
    async def value(item, info):
        return item["id"]

    pending = start(schema_of(TYPES, Item_value=value), "{ items { value } }", ROOT)
    assert asyncio.run(pending).data == {"items": [{"value": id} for id in range(3)]}


def test_a_resolvers_stop_iteration_is_a_field_error():
    schema = schema_of(TYPES, Item_value=lambda item, info: next(iter(range(item["id"]))))
    result = start(schema, "{ items { value } }", ROOT)
    assert result.data == {"items": [{"value": None}, {"value": 0}, {"value": 0}]}
    assert [error.path for error in result.errors] == [["items", 0, "value"]]


def test_a_query_with_no_end_gives_a_field_error():
    schema = schema_of(TYPES, Item_child=lambda item, info: item)
    result = start(schema, "{ items { ...F } } fragment F on Item { id child { ...F } }", ROOT)
    assert [error.message for error in result.errors] == ["Selections are nested too deeply."] * 3
    assert json.dumps(result.formatted)


def test_introspection():
    schema, query = schema_of(TYPES), graphql.get_introspection_query()
    assert start(schema, query) == graphql.graphql_sync(schema, query)


@pytest.mark.skipif(not ON_3_3, reason="graphql-core 3.2 lacks these")
class TestOnlyOn33:
    async def test_each_event_of_a_subscription_is_batched(self):
        order = []

        async def events(root, info):
            for _ in range(2):
                yield ROOT

        schema = schema_of(TYPES, Item_value=lambda *_: order.append("value"))
        schema.type_map["Item"].fields["child"].resolve = lambda *_: order.append("child")
        schema.subscription_type.fields["items"].subscribe = events
        document = graphql.parse("subscription { items { value child { id } } }")
        results = [each async for each in graphql.subscribe(schema, document, **BATCHING)]
        assert [result.errors for result in results] == [None, None]
        assert order == (["value"] * 3 + ["child"] * 3) * 2

    async def test_a_mutation_left_to_the_stock_executor_still_clears(self):
        schema = schema_of(TYPES, Mutation_write=read_and_write, Item_value=load_id)
        async with Numbers():
            signal = graphql.AbortController().signal
            result = await execute(schema, "mutation { write { value } }", abort_signal=signal)
        assert result.data == {"write": [{"value": 10}]}

    def test_error_propagation_can_be_turned_off(self):
        query = "query @experimental_disableErrorPropagation { sure { needed } }"
        assert start(schema_of(TYPES), query, ROOT).data == {"sure": [{"needed": None}] * 3}


@pytest.mark.parametrize("shape", [dict, SimpleNamespace])
async def test_a_group_is_read_before_the_iterator_that_made_it_moves_on(shape):
    def groups(*_):
        return (group for _, group in itertools.groupby([1, 1, 2, "x"]))

    def broken(*_):
        yield iter([1])
        raise ValueError("broke")

    async def later(group, info):
        return info.path.prev.key

    schema = schema_of(
        """type Query { lists: [[Int]]  objects: [Group]  broken: [[Int]]  needed: [[Int!]!] }
        type Group { members: [Int]  later: Int }""",
        Query_lists=groups,
        Query_needed=groups,
        Query_broken=broken,
        Query_objects=lambda *_: (shape(members=group) for group in groups()),
        Group_later=later,
    )
    query = "{ lists objects { members later } broken needed }"
    ours, stock = await execute(schema, query), await graphql.graphql(schema, query)
    assert ours.data["lists"] == [[1, 1], [2], [None]]
    assert ours.data == stock.data
    assert sorted(errors_of(ours)) == sorted(errors_of(stock))
