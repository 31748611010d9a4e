"""Loaders on a sessionmaker, with a store."""

from uuid import uuid4

import pytest
from sqlalchemy import update

from dataloader import NotFound, codec
from dataloader_adapters.sqlalchemy import by_foreign_key, by_key
from tests.adapters.sql.models import TOKEN, Account, Author, Book


class Columns:
    """A codec for one row."""

    def __init__(self, model):
        self.model = model

    def encode(self, row):
        return codec.encode({"id": row.id})

    def decode(self, data):
        return self.model(**codec.decode(data))


class AuthorCodec(Columns):
    def encode(self, author):
        return codec.encode({"id": author.id, "name": author.name})


class BooksCodec:
    def encode(self, books):
        return codec.encode([book.id for book in books])

    def decode(self, data):
        return [Book(id=book_id) for book_id in codec.decode(data)]


@pytest.fixture
def shared():
    return {"name": "rows", "store": f"memory://{uuid4()}", "ttl": 60, "store_timeout": 30}


@pytest.fixture
def authors(sessions, shared):
    return lambda: by_key(sessions, Author, Author.id, codec=AuthorCodec(Author), **shared)


async def test_rows_and_their_absence_are_shared(authors, selects):
    for _ in range(2):
        async with authors() as loader:
            author, absent = await loader.load_many([1, 999], return_exceptions=True)
        assert (type(author), author.name, type(absent)) == (Author, "a1", NotFound)
    assert len(selects) == 1
    assert loader.stats().store_hits == 2


async def test_invalidating_after_a_commit_reaches_another_loader(authors, sessions):
    async with authors() as reader, authors() as writer:
        assert (await reader.load(1)).name == "a1"
        async with sessions.begin() as session:
            await session.execute(update(Author).where(Author.id == 1).values(name="Ada"))
        await writer.invalidate([1])
        assert (await reader.load(1)).name == "Ada"


async def test_lists_are_shared(sessions, shared, selects):
    for _ in range(2):
        loader = by_foreign_key(sessions, Book, Book.author_id, codec=BooksCodec(), **shared)
        async with loader:
            lists = await loader.load_many([1, 3])
        assert [[book.id for book in books] for books in lists] == [[1, 2, 3], []]
    assert len(selects) == 1


async def test_spellings_of_one_value_share_an_entry(sessions, shared, selects):
    for item in (TOKEN, TOKEN.upper()):
        loader = by_key(sessions, Account, Account.token, codec=Columns(Account), **shared)
        async with loader:
            assert (await loader.load(item)).id == 1
    assert len(selects) == 1


async def test_an_item_of_the_wrong_type_fails_as_without_a_store(authors, sessions, caplog):
    async with authors() as stored, by_key(sessions, Author, Author.id) as plain:
        got, expected = [
            await loader.load_many([None, "x", 2**70], return_exceptions=True)
            for loader in (stored, plain)
        ]
        with pytest.raises(type(expected[1])):
            await stored.refresh(["x"])
    assert list(map(type, got)) == list(map(type, expected))
    assert caplog.messages == []


async def test_without_a_codec_rows_load_and_the_log_names_the_cure(sessions, shared, caplog):
    async with by_key(sessions, Author, Author.id, **shared) as loader:
        assert [author.name for author in await loader.load_many([1, 2])] == ["a1", "a2"]
    [line] = caplog.messages
    assert "Author" in line
    assert "codec=" in line


async def test_a_filtered_loader_with_its_own_name_shares_nothing(authors, sessions, shared):
    async with authors() as everyone:
        await everyone.load(1)
    options = {"where": Author.name != "a1", "codec": AuthorCodec(Author), **shared}
    del options["name"]
    with pytest.raises(ValueError, match="needs a name"):
        by_key(sessions, Author, Author.id, **options)
    async with by_key(sessions, Author, Author.id, name="others", **options) as others:
        with pytest.raises(NotFound):
            await others.load(1)
