"""Strawberry's features give the same answer on `BatchingExecutor`, which skips its wrappers."""

import enum
import functools
from collections.abc import Iterable

import pytest
import strawberry
from graphql import DirectiveLocation
from strawberry import relay
from strawberry.dataloader import DataLoader as StrawberryLoader
from strawberry.directive import DirectiveValue
from strawberry.extensions import FieldExtension, SchemaExtension
from strawberry.permission import BasePermission, PermissionExtension
from strawberry.schema import schema_converter
from strawberry.schema.config import StrawberryConfig
from strawberry.types.field import StrawberryField

from dataloader_adapters.strawberry import BatchingExecutor


class OddOnly(BasePermission):
    message = "not yours"

    def has_permission(self, source, info, **arguments):
        return bool(source.number % 2 and info.path.key)


class Shout(FieldExtension):
    def resolve(self, next_, source, info, **arguments):
        return f"{next_(source, info, **arguments)}! {info.path.as_list()}"


class OwnField(StrawberryField):
    def get_result(self, source, info, args, kwargs):
        return f"own {super().get_result(source, info, args, kwargs)}"


def keywords_only(function):
    @functools.wraps(function)
    def wrapper(**keywords):
        return function(**keywords)

    return wrapper


@strawberry.enum
class Size(enum.Enum):
    SMALL = 1


@strawberry.input
class Filter:
    tags: list[str]


@strawberry.type
class Problem:
    reason: str


@strawberry.type
class Fruit(relay.Node):
    number: relay.NodeID[int]
    name: str = "fig"
    size: Size = Size.SMALL
    renamed_here: str = strawberry.field(name="other", default="renamed")
    secret: str | None = strawberry.field(
        default="s", extensions=[PermissionExtension([OddOnly()])]
    )
    loud: str = strawberry.field(default="hey", extensions=[Shout()])

    @classmethod
    def resolve_nodes(cls, *, info, node_ids, required=False):
        return [Fruit(number=int(id)) for id in node_ids]

    @strawberry.field
    def by_self(self) -> int:
        return self.number

    @strawberry.field
    def by_root(root) -> int:
        return root.number

    @strawberry.field
    @staticmethod
    def by_parent(info: strawberry.Info, fruit: strawberry.Parent["Fruit"]) -> str:
        return f"{fruit.number} {info.path} {info.python_name} {info.variable_values}"

    @strawberry.field
    def by_both(self, root, info: strawberry.Info) -> str:
        return f"{self is root} {info.input_extensions} {type(info).__name__}"

    @strawberry.field
    @classmethod
    def by_class(cls) -> str:
        return cls.__name__

    @strawberry.field
    @keywords_only
    def decorated(root) -> int:
        return root.number

    @OwnField(python_name=None)
    def own(self) -> str:
        return "field"

    @strawberry.field(extensions=[PermissionExtension([OddOnly()])])
    async def guarded(self) -> int | None:
        return self.number

    @strawberry.field
    async def loaded(self, info: strawberry.Info) -> int:
        return await info.context.load(self.number)

    @strawberry.field
    async def failing(self) -> int | None:
        raise ValueError(self.number)

    @strawberry.field
    def tagged(self, filter: Filter) -> list[str]:
        filter.tags.append("more")
        return filter.tags

    @strawberry.field
    def sized(self, at_most: int, size: Size = Size.SMALL, note: str | None = None) -> str:
        return f"{self.number} {at_most} {size} {note}"

    @strawberry.field
    def found(
        self, info: strawberry.Info, id: relay.GlobalID | None = None, n: int = 0
    ) -> str | None:
        return f"{info.path} {id!r} {n}"

    @strawberry.field
    def either(self) -> "Fruit | Problem":
        return self if self.number % 2 else Problem(reason="even")


def new_query():
    """A type with `relay.node` can serve only one schema."""

    @strawberry.type
    class Query:
        nodes: list[relay.Node] = relay.node()

        @strawberry.field
        def fruits(self) -> list[Fruit]:
            return [Fruit(number=number) for number in range(4)]

        @relay.connection(relay.ListConnection[Fruit])
        def pages(self) -> Iterable[Fruit]:
            return [Fruit(number=number) for number in range(4)]

    return Query


@strawberry.directive(locations=[DirectiveLocation.FIELD])
def upper(value: DirectiveValue[str]) -> str:
    return value.upper()


class Tracing(SchemaExtension):
    def resolve(self, next_, root, info, *args, **kwargs):
        self.execution_context.extensions_results[str(info.path.as_list())] = True
        return next_(root, info, *args, **kwargs)


class OwnInfo(strawberry.Info):
    pass


EVERYTHING = """query ($n: Int = 3) {
    fruits {
        __typename id name size other secret loud bySelf byRoot byParent byBoth byClass decorated
        sized(atMost: $n) again: sized(atMost: 1, size: SMALL, note: "a")
        found(n: 2) byId: found(id: "RnJ1aXQ6MQ==") badId: found(id: "?")
        own guarded loaded failing tagged(filter: {tags: ["a"]})
        either { ... on Fruit { name } ... on Problem { reason } }
    }
    pages(first: $n) { pageInfo { hasNextPage } edges { cursor node { id name } } }
    nodes(ids: ["RnJ1aXQ6MQ==", "RnJ1aXQ6Mg=="]) { id ... on Fruit { bySelf } }
}"""


async def answer(schema, query, **options):
    async def double(numbers):
        return [2 * number for number in numbers]

    result = await schema.execute(
        query, context_value=StrawberryLoader(double), operation_extensions={"a": 1}, **options
    )
    errors = sorted((error.path, error.message) for error in result.errors or ())
    return repr(result.data), errors, result.extensions


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"extensions": [Tracing]},
        {"directives": [upper]},
        {"config": StrawberryConfig(info_class=OwnInfo)},
        {"config": StrawberryConfig(default_resolver=lambda *read: getattr(*read) or "empty")},
    ],
    ids=["plain", "extension", "directive", "info class", "default resolver"],
)
async def test_every_kind_of_field(options):
    query = (
        EVERYTHING.replace(" other ", " other @upper ") if "directives" in options else EVERYTHING
    )
    ours = strawberry.Schema(new_query(), execution_context_class=BatchingExecutor, **options)
    data, errors, extensions = await answer(ours, query)
    assert (data, errors, extensions) == await answer(
        strawberry.Schema(new_query(), **options), query
    )
    assert "'loaded': 6" in data
    assert [path[1:] for path, message in errors if message == "not yours"] == [
        [number, field] for number in (0, 2) for field in ("guarded", "secret")
    ]


@pytest.mark.parametrize("field", ["name", "bySelf"])
async def test_a_resolver_that_was_wrapped_afterwards_is_not_skipped(field):
    schema = strawberry.Schema(new_query(), execution_context_class=BatchingExecutor)
    definition = schema._schema.type_map["Fruit"].fields[field]

    @functools.wraps(definition.resolve)
    def refuse(root, info):
        raise PermissionError("refused")

    definition.resolve = refuse
    assert (await schema.execute(f"{{ fruits {{ {field} }} }}")).errors[0].message == "refused"


async def test_strawberrys_wrappers_are_still_recognised(monkeypatch):
    """Otherwise the answers would be right, and several times slower."""
    schema = strawberry.Schema(new_query(), execution_context_class=BatchingExecutor)
    monkeypatch.setattr(schema_converter, "get_arguments", None)
    monkeypatch.setattr(StrawberryField, "get_result", None)
    assert (
        await schema.execute("{ fruits { name bySelf byParent sized(atMost: 1) } }")
    ).errors is None


async def test_exception_handlers():
    class Handler(strawberry.ExceptionHandler[ValueError, Problem]):
        def handle(self, exception, *, field, info):
            return Problem(reason=str(exception))

    @strawberry.type
    class Risky:
        @strawberry.field
        def outcome(self) -> Fruit | Problem:
            raise ValueError("handled")

    @strawberry.type
    class Root:
        @strawberry.field
        def risks(self) -> list[Risky]:
            return [Risky()]

    schema = strawberry.Schema(
        Root, exception_handlers=[Handler()], execution_context_class=BatchingExecutor
    )
    result = await schema.execute("{ risks { outcome { ... on Problem { reason } } } }")
    assert result.data == {"risks": [{"outcome": {"reason": "handled"}}]}


async def test_federation():
    @strawberry.federation.type(keys=["id"])
    class Book:
        id: strawberry.ID

        @classmethod
        async def resolve_reference(cls, id):
            if id == "2":
                raise LookupError("no such book")
            return Book(id=id)

    query = "query ($all: [_Any!]!) { _entities(representations: $all) { ... on Book { id } } }"
    ours, stock = [
        await answer(
            strawberry.federation.Schema(types=[Book], execution_context_class=executor),
            query,
            variable_values={"all": [{"__typename": "Book", "id": id} for id in "123"]},
        )
        for executor in (BatchingExecutor, None)
    ]
    assert ours == stock
    assert ours[1] == [(["_entities", 1], "no such book")]
