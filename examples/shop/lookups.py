"""The two ways in which resolvers find related rows: by loader, and by a statement each."""

from typing import Any

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from dataloader import DataLoader
from dataloader_adapters.scope import Loaders, loader
from dataloader_adapters.sqlalchemy import by_key, by_relationship

from .database import Customer, Line, Order, Product


class ShopLoaders(Loaders):
    def __init__(self, session: AsyncSession) -> None:
        self.session = session

    @loader
    def orders(self) -> DataLoader[int, list[Order]]:
        return by_relationship(self.session, Customer.orders)

    @loader
    def lines(self) -> DataLoader[int, list[Line]]:
        return by_relationship(self.session, Order.lines)

    @loader
    def products(self) -> DataLoader[int, Product]:
        # By key, since a line holds its product's id, and many lines share a product.
        return by_key(self.session, Product, Product.id)


class WithLoaders:
    """Plain methods that return the value or a future: the executor takes either."""

    def orders(self, customer_id: int) -> Any:
        return ShopLoaders.current().orders.load_or_value(customer_id)

    def lines(self, order_id: int) -> Any:
        return ShopLoaders.current().lines.load_or_value(order_id)

    def product(self, product_id: int) -> Any:
        return ShopLoaders.current().products.load_or_value(product_id)


class WithoutLoaders:
    def __init__(self, session: AsyncSession) -> None:
        self.session = session

    async def orders(self, customer_id: int) -> list[Order]:
        statement = select(Order).filter_by(customer_id=customer_id).order_by(Order.id)
        return list(await self.session.scalars(statement))

    async def lines(self, order_id: int) -> list[Line]:
        statement = select(Line).filter_by(order_id=order_id).order_by(Line.id)
        return list(await self.session.scalars(statement))

    async def product(self, product_id: int) -> Product | None:
        # `get` needs no statement for a product that the session still holds.
        return await self.session.get(Product, product_id)
