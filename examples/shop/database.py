"""The shop's tables, and the generated data that fills them."""

import random
from itertools import product

from sqlalchemy import ForeignKey
from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

CUSTOMERS = 50
ORDERS = 150


class Base(DeclarativeBase):
    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-1)


class Customer(Base):
    __tablename__ = "customers"
    name: Mapped[str]
    orders: Mapped[list["Order"]] = relationship()


class Product(Base):
    __tablename__ = "products"
    name: Mapped[str]
    price_cents: Mapped[int]


class Order(Base):
    __tablename__ = "orders"
    customer_id: Mapped[int] = mapped_column(ForeignKey("customers.id"), index=True)
    lines: Mapped[list["Line"]] = relationship()


class Line(Base):
    __tablename__ = "lines"
    order_id: Mapped[int] = mapped_column(ForeignKey("orders.id"), index=True)
    product_id: Mapped[int] = mapped_column(ForeignKey("products.id"))
    quantity: Mapped[int]


async def create(engine: AsyncEngine) -> None:
    """Make the tables and fill them, with the same rows each time."""
    chance = random.Random(0)
    materials = ["Oak", "Steel", "Glass", "Cork", "Copper", "Slate"]
    things = ["tray", "lamp", "bowl", "shelf", "clock", "stool", "vase", "hook"]
    products = [
        Product(id=number, name=" ".join(words), price_cents=chance.randrange(500, 9000, 50))
        for number, words in enumerate(product(materials, things), 1)
    ]
    customers = [Customer(id=n, name=f"Customer {n}") for n in range(1, CUSTOMERS + 1)]
    orders = [Order(id=n, customer_id=chance.choice(customers).id) for n in range(1, ORDERS + 1)]
    lines = [
        Line(order_id=order.id, product_id=bought.id, quantity=chance.randint(1, 3))
        for order in orders
        for bought in chance.sample(products, chance.randint(1, 5))
    ]
    async with engine.begin() as connection:
        await connection.run_sync(Base.metadata.create_all)
    async with AsyncSession(engine) as session, session.begin():
        for rows in (products, customers, orders, lines):
            session.add_all(rows)
            await session.flush()
