"""Loaders on a `Session` that is not async."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import StaticPool, create_engine, event, func
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker
from sqlalchemy.orm import Session, scoped_session, sessionmaker

from dataloader_adapters.sqlalchemy import (
    Page,
    aggregate,
    by_foreign_key,
    by_key,
    by_relationship,
    paged,
)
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


def test_every_loader_runs_with_no_event_loop(plain, threads):
    one, two = plain.get(Book, 1), plain.get(Book, 2)
    threads.clear()
    for loader, items, expected in [
        (by_key(plain, Book, Book.id), [2, 1], [two, one]),
        (by_foreign_key(plain, Book, Book.author_id), [1, 2], [[one, two], []]),
        (by_relationship(plain, Author.books), [1, 2], [[one, two], []]),
        (aggregate(plain, Author.books, func.min(Book.year)), [1, 2], [1999, None]),
        (paged(plain, Author.books), [Page(1, last=1), Page(2, last=1)], [[two], []]),
    ]:
        with loader:
            values = [handle.result() for handle in list(map(loader.load, items))]
        assert [getattr(value, "rows", value) for value in values] == expected
    assert threads == [threading.get_ident()] * 5


def test_the_end_of_a_transaction_clears(plain):
    with by_relationship(plain, Author.books) as books:
        assert len(books.load(1).result()) == 2
        plain.rollback()
        assert books.load(1).result() == []
        with pytest.raises(TypeError, match="holds int, not str"):
            books.clear("1")


def test_the_session_may_be_closed_in_another_thread():
    """FastAPI ends a plain dependency in whichever worker is free."""
    engine = create_engine(
        "sqlite://", poolclass=StaticPool, connect_args={"check_same_thread": False}
    )
    Base.metadata.create_all(engine)
    session = Session(engine)
    with by_relationship(session, Author.books) as books:
        assert books.load(1).result() == []
    with ThreadPoolExecutor(1) as other:
        other.submit(session.close).result()
    engine.dispose()


@pytest.mark.parametrize("source", [AsyncSession(), async_sessionmaker()], ids=["live", "maker"])
def test_an_async_source_needs_a_loop(source):
    with pytest.raises(RuntimeError, match="plain Session"), by_key(source, Book, Book.id):
        pass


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
