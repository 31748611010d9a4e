"""The GraphQL schema. Its objects are the database's rows themselves."""

# Strawberry types `field(graphql_type=...)` as Any.
# mypy: disable-error-code="untyped-decorator"

from dataclasses import dataclass, field
from typing import Any

import strawberry
from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession
from strawberry.extensions import SchemaExtension
from strawberry.fastapi import BaseContext

from dataloader_adapters.strawberry import BatchingExecutor, loaders_extension

from . import database
from .lookups import ShopLoaders, WithLoaders, WithoutLoaders

MAX_QUANTITY = 100


@dataclass
class Context(BaseContext):
    session: AsyncSession
    find: WithLoaders | WithoutLoaders
    statements: list[str] = field(default_factory=list)


Info = strawberry.Info[Context, None]


@strawberry.type
class Product:
    id: int
    name: str
    price_cents: int


@strawberry.type
class Line:
    quantity: int

    @strawberry.field(graphql_type=Product)
    @staticmethod
    def product(line: strawberry.Parent[database.Line], info: Info) -> Any:
        return info.context.find.product(line.product_id)


@strawberry.type
class Order:
    id: int

    @strawberry.field(graphql_type=list[Line])
    @staticmethod
    def lines(order: strawberry.Parent[database.Order], info: Info) -> Any:
        return info.context.find.lines(order.id)


@strawberry.type
class Customer:
    id: int
    name: str

    @strawberry.field(graphql_type=list[Order])
    @staticmethod
    def orders(customer: strawberry.Parent[database.Customer], info: Info) -> Any:
        return info.context.find.orders(customer.id)


@strawberry.type
class Query:
    @strawberry.field(graphql_type=list[Customer])
    async def customers(self, info: Info) -> list[database.Customer]:
        statement = select(database.Customer).order_by(database.Customer.id)
        return list(await info.context.session.scalars(statement))


@strawberry.type
class Mutation:
    @strawberry.field(graphql_type=Customer)
    async def buy(
        self, info: Info, customer_id: int, product_id: int, quantity: int = 1
    ) -> database.Customer:
        if not 1 <= quantity <= MAX_QUANTITY:
            raise ValueError(f"quantity must be from 1 to {MAX_QUANTITY}, not {quantity}")
        session = info.context.session
        customer = await session.get(database.Customer, customer_id)
        if customer is None:
            raise ValueError(f"there is no customer {customer_id}")
        if await session.get(database.Product, product_id) is None:
            raise ValueError(f"there is no product {product_id}")
        order = database.Order(customer_id=customer_id)
        session.add(order)
        await session.flush()
        session.add(database.Line(order_id=order.id, product_id=product_id, quantity=quantity))
        await session.commit()
        return customer


class StatementCount(SchemaExtension):
    def get_results(self) -> dict[str, int]:
        return {"statements": len(self.execution_context.context.statements)}


schema = strawberry.Schema(
    Query,
    Mutation,
    extensions=[loaders_extension(lambda context: ShopLoaders(context.session)), StatementCount],
    execution_context_class=BatchingExecutor,
)
