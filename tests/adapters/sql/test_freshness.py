import gc
import weakref

import pytest
from sqlalchemy import select, text
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import joinedload, load_only, selectinload
from sqlalchemy.orm.exc import StaleDataError

from dataloader import State
from dataloader_adapters.sqlalchemy import by_foreign_key, by_key
from tests.adapters.sql.models import Account, Author, Book


@pytest.mark.parametrize("ending", ["commit", "rollback", "close"])
async def test_the_end_of_a_transaction_clears(session, selects, ending):
    authors = by_key(session, Author, Author.id)
    await authors.load(1)
    await getattr(session, ending)()
    assert (await authors.load(1)).name == "a1"
    assert len(selects) == 2


@pytest.mark.parametrize(("ending", "count"), [("commit", 1), ("rollback", 0)])
async def test_the_end_of_a_savepoint_clears(session, ending, count):
    books = by_foreign_key(session, Book, Book.author_id)
    savepoint = await session.begin_nested()
    session.add(Book(id=6, author_id=3, year=2020))
    assert len(await books.load(3)) == 1
    assert books.state(3) is State.LOADED  # its own autoflush did not clear it
    await getattr(savepoint, ending)()
    assert books.state(3) is State.NOT_LOADED
    assert len(await books.load(3)) == count


async def test_a_failed_flush_clears(session):
    books = by_key(session, Book, Book.id)
    await books.load(1)
    session.add(Book(id=2, year=2020))
    with pytest.raises(IntegrityError):
        await session.flush()
    assert books.state(1) is State.NOT_LOADED


@pytest.mark.parametrize("autoflush", [True, False])
@pytest.mark.parametrize(
    "options", [[], [joinedload(Author.books)], [load_only(Author.name, Author.town)]]
)
async def test_a_refetch_shows_new_values_and_keeps_edits(sessions, selects, autoflush, options):
    async with sessions(autoflush=autoflush) as session:
        authors = by_key(session, Author, Author.id, query_options=options)
        author = await authors.load(1)
        await session.execute(text("UPDATE author SET name = 'new', town = 'York'"))
        author.town = "Hull"
        authors.clear(1)
        assert await authors.load(1) is author
        assert (author.name, author.town, len(selects)) == ("new", "Hull", 2)
        await session.commit()
        assert await session.scalar(select(Author.town).filter_by(id=1)) == "Hull"


async def test_an_edit_made_while_the_statement_runs_is_kept(session, gate):
    gate.opened.set()
    author = await session.get(Author, 1)
    gate.opened.clear()
    gate.reached.clear()
    load = by_key(session, Author, Author.id).load(1)
    await gate.reached.wait()
    author.name = "edited"
    gate.opened.set()
    assert (await load).name == "edited"
    assert author in session.dirty


async def test_an_unflushed_key_does_not_misfile_its_row(sessions):
    async with sessions(autoflush=False) as session:
        book = await session.get(Book, 4)
        book.author_id = 99
        assert await by_foreign_key(session, Book, Book.author_id).load_many([2, 3]) == [[book], []]
        assert book.author_id == 99


async def test_loaded_relationships_stay_loaded(session):
    author = await session.get(Author, 1, options=[selectinload(Author.books)])
    await by_key(session, Author, Author.id).load(1)
    assert len(author.books) == 3


async def test_a_mutable_value_is_kept_until_it_is_expired(session):
    author, authors = await session.get(Author, 1), by_key(session, Author, Author.id)
    await session.execute(text("""UPDATE author SET name = 'new', notes = '{"a": 1}'"""))
    await authors.load(1)
    assert (author.name, author.notes) == ("new", {})
    session.expire(author, ["notes"])
    await authors.refresh([1])
    assert (author.notes, author in session.dirty) == ({"a": 1}, False)
    author.notes["b"] = 2
    assert author in session.dirty


async def test_a_refetch_does_not_hide_a_version_conflict(sessions):
    async with sessions(autoflush=False) as session:
        account = await session.get(Account, 1)
        account.login = "mine"
        await session.execute(text("UPDATE account SET login = 'theirs', version = 2"))
        await by_key(session, Account, Account.id).load(1)
        with pytest.raises(StaleDataError):
            await session.flush()


async def test_a_session_does_not_keep_its_loaders(session):
    async with by_key(session, Author, Author.id) as authors:
        await authors.load(1)
    await session.commit()
    reference = weakref.ref(authors)
    del authors
    gc.collect()
    assert reference() is None
