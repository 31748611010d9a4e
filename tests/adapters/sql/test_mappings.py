"""Mappings in which an attribute is not simply a column of one table."""

import pytest
from sqlalchemy import ForeignKey, func, select, text
from sqlalchemy.orm import (
    DeclarativeBase,
    Mapped,
    column_property,
    defer,
    mapped_column,
    query_expression,
    undefer,
    with_expression,
)

from dataloader_adapters.sqlalchemy import by_foreign_key, by_key


class Base(DeclarativeBase):
    pass


class Pet(Base):
    __tablename__ = "pet"
    id: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[str]
    name: Mapped[str] = mapped_column("PetName")
    owner: Mapped[int] = mapped_column(deferred=True)
    shouted = column_property(func.upper(name))
    rank = query_expression()
    __mapper_args__ = {"polymorphic_on": "kind", "polymorphic_identity": "pet"}  # noqa: RUF012


class Dog(Pet):
    __tablename__ = "dog"
    id: Mapped[int] = mapped_column(ForeignKey("pet.id"), primary_key=True)
    tricks: Mapped[int]
    __mapper_args__ = {"polymorphic_identity": "dog"}  # noqa: RUF012


class Cat(Pet):
    lives: Mapped[int | None]
    __mapper_args__ = {"polymorphic_identity": "cat"}  # noqa: RUF012


@pytest.fixture(autouse=True)
async def pets(engine, sessions):
    async with engine.begin() as connection:
        await connection.run_sync(Base.metadata.create_all)
    async with sessions.begin() as session:
        session.add_all([Dog(id=1, name="rex", owner=7, tricks=2), Cat(id=2, name="tom", owner=7)])


@pytest.mark.parametrize(
    ("model", "names"), [(Pet, ["rex", "tom"]), (Dog, ["rex"]), (Cat, ["tom"])]
)
async def test_inheritance_and_a_deferred_key(source, model, names):
    for column in (model.owner, Pet.owner):
        owned, none = await by_foreign_key(source, model, column).load_many([7, 8])
        assert ([pet.name for pet in owned], none) == (names, [])


@pytest.mark.parametrize("options", [[], [defer(Dog.owner)]])
async def test_inherited_and_computed_columns_are_refreshed(session, options):
    dog = await session.get(Dog, 1)
    await session.execute(text("""UPDATE pet SET "PetName" = 'max'"""))
    await session.execute(text("UPDATE dog SET tricks = 3"))
    assert await by_key(session, Dog, Dog.id, query_options=options).load(1) is dog
    assert (dog.name, dog.shouted, dog.tricks) == ("max", "MAX", 3)


async def test_loaded_columns_that_the_statement_leaves_out_are_refreshed(sessions, selects):
    async with sessions(autoflush=False) as session:
        dog = await session.get(Dog, 1, options=[undefer(Dog.owner)])
        cat = await session.get(Cat, 2, options=[undefer(Cat.owner)])
        await session.execute(text("UPDATE pet SET owner = 8, lives = 9"))
        await session.execute(text("UPDATE dog SET tricks = 3"))
        cat.owner = 5
        selects.clear()
        assert await by_key(session, Pet, Pet.id).load_many([1, 2]) == [dog, cat]
        assert (dog.owner, dog.tricks, cat.owner, cat.lives) == (8, 3, 5, 9)
        assert (list(session.dirty), len(selects)) == ([cat], 3)


async def test_objects_with_nothing_else_loaded_cost_one_statement(session, selects):
    pets = by_key(session, Pet, Pet.id)
    first = await pets.load_many([1, 2])
    pets.clear_all()
    assert (await pets.load_many([1, 2]), len(selects)) == (first, 2)


async def test_another_querys_expression_is_kept(session):
    dog = await session.scalar(select(Dog).options(with_expression(Dog.rank, Dog.tricks + 40)))
    assert await by_key(session, Dog, Dog.id).load(1) is dog
    assert dog.rank == 42
