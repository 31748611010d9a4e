"""Loaders on a `Session` that is not async."""

import threading

import pytest
from sqlalchemy import create_engine, event
from sqlalchemy.orm import Session, scoped_session, sessionmaker

from dataloader_adapters.sqlalchemy import by_key, by_relationship
from tests.adapters.sql.models import Author, Base, Book


@pytest.fixture
def plain():
    """A session with uncommitted rows: authors 1 and 2, of whom 1 has books 1 and 2."""
    engine = create_engine("sqlite://")
    Base.metadata.create_all(engine)
    with Session(engine) as session:
        books = [Book(id=1, year=2001), Book(id=2, year=1999)]
        session.add_all([Author(id=1, name="a1", books=books), Author(id=2, name="a2")])
        session.flush()
        yield session
    engine.dispose()


@pytest.fixture
def threads(plain):
    """The thread of each statement."""
    seen = []
    event.listen(plain.bind, "before_cursor_execute", lambda *_: seen.append(threading.get_ident()))
    return seen


async def test_on_an_event_loop_it_stays_in_the_loops_thread(plain, threads):
    async with by_relationship(plain, Author.books, max_batch_size=1) as books:
        assert list(map(len, await books.load_many([1, 2]))) == [2, 0]
        plain.rollback()
        assert await books.load(1) == []
    assert threads == [threading.get_ident()] * 3


async def test_a_scoped_session(plain):
    scoped = scoped_session(sessionmaker())
    scoped.registry.set(plain)
    assert await by_key(scoped, Book, Book.id).load(1) is plain.get(Book, 1)


def test_a_store_is_refused(plain):
    with pytest.raises(ValueError, match=r"live Session.*uncommitted"):
        by_key(plain, Book, Book.id, store="memory://rows")
