"""One session, used by several loaders and by the application."""

import asyncio
import itertools

import pytest
from sqlalchemy import func, select

from dataloader import LoaderClosed, NotFound
from dataloader_adapters.sqlalchemy import by_foreign_key, by_key, exclusive
from tests.adapters.sql.models import Author, Book


async def turns():
    for _ in range(50):
        await asyncio.sleep(0)


async def count_books(session):
    async with exclusive(session):
        return await session.scalar(select(func.count(Book.id)))


@pytest.mark.parametrize("options", [{}, {"max_concurrency": 8}])
async def test_statements_take_turns(session, selects, gate, options):
    authors = by_key(session, Author, Author.id, **options).load_many(range(1, 151))
    books = by_foreign_key(session, Book, Book.author_id, **options).load(1)
    await gate.reached.wait()
    count = asyncio.create_task(count_books(session))
    await turns()
    assert len(selects) == 1
    gate.opened.set()
    assert (len(await authors), len(await books), await count, len(selects)) == (150, 3, 5, 5)


async def test_a_load_that_needs_the_lock_raises_inside_the_block(session):
    authors = by_key(session, Author, Author.id)

    async def in_a_task():
        return await authors.load(1)

    attempts = [
        lambda: authors.load(1),
        lambda: authors.load_or_value(1),
        lambda: authors.load_many(iter([1])),
        lambda: anext(authors.stream([1])),
        lambda: anext(authors.stream(itertools.count(1), ahead=4)),
        lambda: authors.refresh([1]),
        lambda: authors.watch([1]),
        lambda: asyncio.create_task(in_a_task()),
        lambda: asyncio.create_task(count_books(session)),
    ]
    async with exclusive(session):
        for attempt in attempts:
            with pytest.raises(RuntimeError, match=r"exclusive\(session\)"):
                await attempt()
        assert await count_books(session) == 5
        later = asyncio.create_task(in_a_task())
    assert (await later).id == 1


async def test_what_needs_no_statement_is_answered_while_an_outsider_waits(session):
    authors = by_key(session, Author, Author.id)
    one, _ = await authors.load_many([1, 999], return_exceptions=True)
    entered = asyncio.Event()

    async def outsider():
        await entered.wait()
        return await authors.load(2)

    waiting = asyncio.create_task(outsider())
    async with exclusive(session):
        entered.set()
        await turns()
        assert authors.load_or_value(1) is one
        answers = await authors.load_many([1, 999, None, "1"], return_exceptions=True)
        assert list(map(type, answers)) == [Author, NotFound, NotFound, TypeError]
        with pytest.raises(RuntimeError, match="loading 2"):
            authors.load(2)
        assert not waiting.done()
    assert (await waiting).id == 2


async def test_a_load_begun_before_the_block_can_be_awaited_in_it(session):
    begun = by_key(session, Author, Author.id).load(1)
    async with exclusive(session):
        assert (await begun).id == 1


@pytest.mark.parametrize("wrap", [lambda task: task, asyncio.gather], ids=["task", "gather"])
@pytest.mark.parametrize(("method", "argument"), [("load", 1), ("load_many", [1, 2])])
async def test_awaiting_an_older_tasks_load_raises(session, caplog, wrap, method, argument):
    authors = by_key(session, Author, Author.id)

    async def ask():
        return await getattr(authors, method)(argument)

    awaited, bystander = asyncio.create_task(ask()), asyncio.create_task(ask())
    async with exclusive(session):
        with pytest.raises(RuntimeError, match="waiting for this load"):
            await wrap(awaited)
    assert await bystander == await ask()
    assert caplog.records == []


async def test_another_session_is_not_held(session, sessions):
    async with sessions() as other, exclusive(other):
        assert (await by_key(session, Author, Author.id).load(1)).id == 1


async def test_closing_waits_for_the_statement(source, gate):
    authors = by_key(source, Author, Author.id)
    load = authors.load(1)
    await gate.reached.wait()
    closing = asyncio.create_task(authors.aclose())
    with pytest.raises(LoaderClosed):
        await load
    await turns()
    assert not closing.done()
    gate.opened.set()
    await closing
    assert gate.passed == 1


async def test_cancelled_closing_still_leaves_the_session_free(session, gate):
    authors = by_key(session, Author, Author.id)
    load = authors.load(1)
    await gate.reached.wait()
    load.cancel()
    closing = asyncio.create_task(authors.aclose())
    for _ in range(3):
        await turns()
        assert closing.cancel()
    gate.opened.set()
    with pytest.raises(asyncio.CancelledError):
        await closing
    assert gate.passed == 1
    assert await session.scalar(select(func.count(Book.id))) == 5


async def test_a_timeout_spares_the_statement_and_its_transaction(session, gate):
    gate.opened.set()
    session.add(Book(id=6, year=2020))
    await session.flush()
    gate.opened.clear()
    async with by_key(session, Author, Author.id, timeout=0.01) as authors:
        with pytest.raises(TimeoutError):
            await authors.load(1)
        count = asyncio.create_task(count_books(session))
        await turns()
        assert not count.done()
        gate.opened.set()
        assert await count == 6


async def test_a_batch_that_waits_for_the_lock_is_dropped_on_closing(session, selects):
    authors = by_key(session, Author, Author.id)
    entered = asyncio.Event()

    async def outsider():
        await entered.wait()
        await authors.load(1)

    waiting = asyncio.create_task(outsider())
    async with exclusive(session):
        entered.set()
        await turns()
        await authors.aclose()
    with pytest.raises(LoaderClosed):
        await waiting
    assert selects == []
