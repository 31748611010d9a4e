import asyncio
import importlib
import itertools
import sys
from contextlib import aclosing

import pytest
from sqlalchemy import desc, select, text
from sqlalchemy.exc import MultipleResultsFound
from sqlalchemy.orm import joinedload, load_only, selectinload

from dataloader import NotFound
from dataloader_adapters.sqlalchemy import by_foreign_key, by_key, exclusive
from tests.adapters.sql.models import TOKEN, Account, Author, Book


def ids(rows):
    return [row.id for row in rows]


@pytest.mark.parametrize(("options", "statements"), [({}, 3), ({"max_batch_size": 500}, 1)])
async def test_one_statement_a_batch(source, selects, options, statements):
    authors = by_key(source, Author, Author.id, **options)
    wanted = list(range(150, 0, -1))
    assert ids(await asyncio.gather(*map(authors.load, wanted))) == wanted
    assert (await authors.load(7)).name == "a7"
    assert len(selects) == statements
    assert selects[0].count("author.name") == 1


async def test_lists_are_ordered_and_empty_ones_are_not_shared(source, selects):
    books = by_foreign_key(source, Book, Book.author_id, order_by=Book.year.desc())
    lists = await books.load_many([1, 2, 3, 4, None])
    assert [ids(rows) for rows in lists] == [[1, 3, 2], [4], [], [], []]
    assert len({id(rows) for rows in lists}) == 5
    assert len(selects) == 1


async def test_where_and_several_orderings(source):
    order = [Book.year, Book.id.desc()]
    books = by_foreign_key(source, Book, Book.author_id, where=Book.year > 1990, order_by=order)
    assert [ids(rows) for rows in await books.load_many([1, 2])] == [[2, 3, 1], []]
    with pytest.raises(NotFound):
        await by_key(source, Book, Book.id, where=Book.year > 1990).load(4)


@pytest.mark.parametrize(("eager", "statements"), [(joinedload, 1), (selectinload, 2)])
async def test_eager_loading(source, selects, eager, statements):
    authors = by_key(source, Author, Author.id, query_options=[eager(Author.books)])
    assert [ids(author.books) for author in await authors.load_many([1, 3])] == [[1, 2, 3], []]
    assert len(selects) == statements


async def test_a_deferred_column_is_not_selected(source, selects):
    authors = by_key(source, Author, Author.id, query_options=[load_only(Author.name)])
    assert (await authors.load(1)).name == "a1"
    assert "town" not in selects[0]


async def test_background_loads_and_endless_streams(source):
    async with by_key(source, Author, Author.id) as authors:
        assert ids(await authors.load_many([1, 2], background=True)) == [1, 2]
        await authors.refresh([1], background=True)
        async with aclosing(authors.stream(itertools.count(3), ahead=4)) as pairs:
            item, author = await anext(pairs)
            assert author.id == item


@pytest.mark.parametrize(
    ("where", "order"),
    [
        (text("year > 1990"), text("year DESC")),
        (lambda: Book.year > 1990, desc("year")),
        (True, "id"),
    ],
    ids=["text", "lambda", "name"],
)
async def test_looser_spellings_of_where_and_order(session, where, order):
    books = by_foreign_key(session, Book, Book.author_id, where=where, order_by=order)
    expected = select(Book).filter_by(author_id=1).where(where).order_by(order, Book.id)
    assert await books.load(1) == (await session.scalars(expected)).all()


async def test_none_needs_no_statement(source, selects):
    with pytest.raises(NotFound):
        await by_key(source, Author, Author.id).load(None)
    assert await by_key(source, Author, Author.id, on_missing=lambda _: None).load(None) is None
    assert await by_foreign_key(source, Book, Book.author_id).load(None) == []
    assert selects == []


async def test_a_wrong_type_fails_alone_even_if_it_equals_a_good_item(source, selects):
    authors = by_key(source, Author, Author.id)
    *errors, one, seven = await authors.load_many(
        ["7", 7.0, True, [7], 1, 7], return_exceptions=True
    )
    assert ids([one, seven]) == [1, 7]
    for error, name in zip(errors, ["str", "float", "bool", "list"], strict=True):
        assert isinstance(error, TypeError)
        assert f"Author.id holds int, not {name}" in str(error)
    assert len(selects) == 1


@pytest.mark.parametrize(
    ("column", "good", "bad", "error"),
    [
        (Account.id, 1, 2**31, NotFound),
        (Account.id, 1, 2**63, NotFound),
        (Account.login, "Ada", "' OR ''='", NotFound),
        (Account.login, "Ada", "a\0", ValueError),
        (Account.login, "Ada", "\ud800", ValueError),
        (Account.token, TOKEN.upper(), "nonsense", ValueError),
        (Account.plan, "free", "gold", NotFound),
    ],
    ids=["int32", "int64", "quote", "nul", "surrogate", "uuid", "enum"],
)
async def test_an_impossible_value_spares_its_batch(session, column, good, bad, error):
    loader = by_key(session, Account, column)
    failure, account = await loader.load_many([bad, good], return_exceptions=True)
    assert isinstance(failure, error)
    assert account.id == 1


async def test_key_converts_items(source):
    authors = by_key(source, Author, Author.id, key=int, on_missing=lambda _: None)
    first, second, nobody = await authors.load_many(["7", 7, None])
    assert (first.id, second, nobody) == (7, first, None)


async def test_a_case_blind_column(source):
    accounts = by_key(source, Account, Account.login, on_missing=lambda _: None)
    ada, bob = await accounts.load_many(["ADA", "bob"])
    assert (ada.login, bob) == ("Ada", None)


async def test_a_key_with_several_rows_fails_alone(source):
    books = by_key(source, Book, Book.author_id)
    error, book = await books.load_many([1, 2], return_exceptions=True)
    assert isinstance(error, MultipleResultsFound)
    assert "3 rows have Book.author_id = 1" in str(error)
    assert book.id == 4


@pytest.mark.parametrize("factory", [by_key, by_foreign_key])
async def test_bad_arguments(session, factory):
    with pytest.raises(ValueError, match=r"store=.*uncommitted"):
        factory(session, Book, Book.id, store="sqlite:///cache.db")
    with pytest.raises(TypeError, match="async_sessionmaker, not AsyncEngine"):
        factory(session.bind, Book, Book.id)
    with pytest.raises(TypeError, match="mapped class"):
        factory(session, dict, Book.id)
    for column in ("id", Book.id, Author.books, (), (Author.id, Book.id)):
        with pytest.raises(TypeError, match="column attribute of Author"):
            factory(session, Author, column)
    with pytest.raises(TypeError, match="brackets"):
        factory(session, Author, Author.id, query_options=selectinload(Author.books))


async def test_exclusive_takes_a_session(sessions):
    with pytest.raises(TypeError, match="not async_sessionmaker"):
        async with exclusive(sessions):
            pass


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlalchemy.ext.asyncio", None)
    monkeypatch.delitem(sys.modules, "dataloader_adapters.sqlalchemy")
    with pytest.raises(ImportError, match=r"dataloader-engine\[sqlalchemy\]"):
        importlib.import_module("dataloader_adapters.sqlalchemy")
