"""The cases that every ORM runs, on SQLAlchemy."""

import asyncio
import operator

import pytest
from sqlalchemy import event, func, insert, inspect, select
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import with_parent

import dataloader_adapters.sqlalchemy as adapter
from tests.adapters.sql import music
from tests.adapters.sql.cases import Cases
from tests.adapters.sql.catalog import DEFAULT_ORDER, ROWS


class SQLAlchemy:
    def __init__(self, run, session):
        self.run, self.session, self.statements = run, session, 0
        event.listen(session.bind.sync_engine, "before_cursor_execute", self.count)

    def count(self, *arguments):
        self.statements += 1

    def load(self, ask, items):
        async def load():
            async with self.loader(ask) as loader:
                return await loader.load_many(items, return_exceptions=True)

        self.statements = 0
        return self.run(load())

    def loader(self, ask):
        model, attribute, child = resolved(ask)
        arguments = [model, attribute] if ask.function.endswith("key") else [attribute]
        options = dict(ask.options)
        if ask.total:
            arguments.append(total(child, *ask.total))
        if ask.where:
            options["where"] = condition(child, *ask.where)
        if ask.order:
            options["order_by"] = ordering(child, ask.order)
        return getattr(adapter, ask.function)(self.session, *arguments, **options)

    def plain(self, ask, key):
        model, attribute, child = resolved(ask)
        if isinstance(attribute, tuple):
            conditions = list(map(operator.eq, attribute, key))
        elif ask.function.endswith("key"):
            conditions = [attribute == key]
        elif (parent := self.run(self.session.get(model, key))) and is_linked(parent, attribute):
            conditions = [with_parent(parent, attribute)]
        else:
            return []
        if ask.where:
            conditions.append(condition(child, *ask.where))
        if ask.total:
            query = select(total(child, *ask.total)).select_from(child).where(*conditions)
            return self.run(self.session.scalar(query))
        order = ordering(child, ask.order or DEFAULT_ORDER.get(child.__name__, ()))
        query = select(child).where(*conditions).order_by(*order, *inspect(child).primary_key)
        return self.run(self.session.scalars(query)).all()

    def key(self, row):
        identity = inspect(row).identity
        return identity if len(identity) > 1 else identity[0]

    def insert(self, table, rows):
        self.run(self.session.execute(insert(music.Base.metadata.tables[f"music_{table}"]), rows))


def resolved(ask):
    model = getattr(music, ask.model)
    if isinstance(ask.attribute, tuple):
        return model, tuple(getattr(model, name) for name in ask.attribute), model
    attribute = getattr(model, ask.attribute)
    return model, attribute, model if ask.function.endswith("key") else attribute.mapper.class_


def is_linked(parent, relationship):
    """`with_parent` warns of a NULL foreign key."""
    return all(getattr(parent, c.key) is not None for c in relationship.property.local_columns)


def condition(child, column, comparison, value):
    return getattr(operator, comparison)(getattr(child, column), value)


def ordering(child, names):
    return [getattr(child, n[1:]).desc() if n[0] == "-" else getattr(child, n) for n in names]


def total(child, function, column):
    return getattr(func, function)(*[getattr(child, column)] if column else [])


@pytest.fixture
def orm(url):
    """All in one transaction, the tables included, which is rolled back."""
    with asyncio.Runner() as runner:
        engine = create_async_engine(url)
        session = AsyncSession(engine)
        try:
            connection = runner.run(session.connection())
            runner.run(connection.run_sync(music.Base.metadata.create_all))
            orm = SQLAlchemy(runner.run, session)
            for table, rows in ROWS.items():
                orm.insert(table, rows)
            yield orm
        finally:
            runner.run(session.close())
            runner.run(engine.dispose())


class TestSQLAlchemy(Cases):
    pass
