"""Waits that must end: on a `SharedSession` with the answer, on a plain one with an error."""

import asyncio
from contextvars import ContextVar

import pytest
from sqlalchemy import AsyncAdaptedQueuePool, func, select
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.ext.asyncio import async_scoped_session, async_sessionmaker, create_async_engine

from dataloader import DataLoader
from dataloader_adapters.sqlalchemy import SharedSession, by_key, by_relationship, exclusive
from tests.adapters.sql.models import Author, Book
from tests.adapters.sql.test_sharing import turns

COUNT = select(func.count(Book.id))


@pytest.fixture
async def shared(engine):
    async with async_sessionmaker(
        engine, class_=SharedSession, expire_on_commit=False
    )() as session:
        yield session


def a_derived_loader(session, authors):
    async def fetch(ids, emit):
        emit.many((author.id, author.id) for author in await authors.load_many(ids))

    may_edit = DataLoader(fetch)
    return lambda: may_edit.load(1)


def a_loader_with_its_own_block(session, authors):
    async def fetch(ids, emit):
        async with exclusive(session):
            emit(1, await session.scalar(select(1)))

    mine = DataLoader(fetch)
    return lambda: mine.load(1)


def an_older_task_with_a_block(session, authors):
    async def audit():
        async with exclusive(session):
            return await session.scalar(select(1))

    task = asyncio.create_task(audit())
    return lambda: task


def a_shielded_task(session, authors):
    async def ask():
        return (await authors.load(1)).id

    task = asyncio.create_task(ask())
    return lambda: asyncio.shield(task)


def a_stream_in_an_older_task(session, authors):
    async def ask():
        return sum([author.id async for _, author in authors.stream([1])])

    task = asyncio.create_task(ask())
    return lambda: task


every_pattern = pytest.mark.parametrize(
    "pattern",
    [
        a_derived_loader,
        a_loader_with_its_own_block,
        an_older_task_with_a_block,
        a_shielded_task,
        a_stream_in_an_older_task,
    ],
)


@every_pattern
async def test_no_block_deadlocks_a_shared_session(shared, pattern):
    async with by_key(shared, Author, Author.id) as authors:
        wait = pattern(shared, authors)
        async with shared.begin(), exclusive(shared):
            assert await wait() == 1


@every_pattern
async def test_a_plain_sessions_block_times_out_and_is_named(session, pattern):
    async with by_key(session, Author, Author.id) as authors:
        wait = pattern(session, authors)
        async with exclusive(session, timeout=0.01):
            with pytest.raises(RuntimeError, match=r"test_shared_session.py:\d+ \(in test_a_plain"):
                await wait()
        assert (await authors.load(1)).id == 1


async def test_loads_in_later_batches_wait_no_longer(session):
    async def ask(id):
        return await authors.load(id)

    async with by_key(session, Author, Author.id, max_batch_size=1) as authors:
        tasks = [asyncio.create_task(ask(id)) for id in range(1, 20)]
        async with exclusive(session, timeout=0.01):
            await asyncio.wait(tasks)
            assert authors.stats().batches < 5  # not a timeout for each in turn
        failures = await asyncio.gather(*tasks, return_exceptions=True)
    assert {type(failure) for failure in failures} == {RuntimeError}


@pytest.mark.parametrize(
    ("timeout", "error"), [(0, ValueError), (float("nan"), ValueError), ("5", TypeError)]
)
def test_a_bad_timeout(timeout, error):
    with pytest.raises(error, match="timeout must be"):
        exclusive(SharedSession(), timeout=timeout)


async def commit_the_transaction(session):
    await session.get_transaction().commit()


async def a_savepoint(session):
    async with session.begin_nested():
        pass


@pytest.mark.parametrize(
    "call",
    [
        lambda session: session.scalars(COUNT),
        lambda session: session.get(Book, 1),
        lambda session: session.run_sync(lambda sync: sync.scalar(COUNT)),
        lambda session: session.commit(),
        lambda session: session.rollback(),
        lambda session: session.close(),
        commit_the_transaction,
        a_savepoint,
    ],
    ids=["scalars", "get", "run_sync", "commit", "rollback", "close", "transaction", "savepoint"],
)
async def test_its_own_calls_wait_for_a_batch(shared, gate, selects, call):
    load = by_key(shared, Author, Author.id).load(1)
    await gate.reached.wait()
    own = asyncio.create_task(call(shared))
    await turns()
    assert (own.done(), len(selects)) == (False, 1)
    gate.opened.set()
    await asyncio.gather(load, own)


async def test_a_transaction_has_one_wrapper(shared):
    assert shared.get_transaction() is None
    await shared.scalar(COUNT)
    assert shared.get_transaction() is shared.get_transaction() is not None
    async with shared.begin_nested() as savepoint:
        assert shared.get_nested_transaction() is savepoint is not shared.get_transaction()


async def test_resolvers_write_and_load_at_once(shared):
    books = by_relationship(shared, Author.books)

    async def resolver(id):
        await books.load(id)
        await shared.execute(Book.__table__.insert().values(id=id, author_id=id, year=2020))
        await shared.commit()
        return [book.id for book in await books.load(id)]

    assert await asyncio.gather(*map(resolver, range(10, 30))) == [[id] for id in range(10, 30)]


async def test_a_call_that_is_cancelled_while_it_waits_leaves_the_session_free(shared, gate):
    load = by_key(shared, Author, Author.id).load(1)
    await gate.reached.wait()
    waiting = asyncio.create_task(shared.scalar(COUNT))
    await turns()
    waiting.cancel()
    gate.opened.set()
    assert ((await load).id, await shared.scalar(COUNT), gate.passed) == (1, 5, 2)


@pytest.mark.parametrize("scope", [asyncio.current_task, ContextVar("request", default=1).get])
async def test_a_scoped_session_is_the_builders(sessions, scope):
    scoped = async_scoped_session(sessions, scope)
    async with by_key(scoped, Book, Book.id) as books:
        async with exclusive(scoped):
            scoped.add(unsaved := Book(id=6, year=2020))
        assert await books.load(6) is unsaved
    await scoped.remove()
    assert scoped.registry.registry == {}


async def test_a_starved_pool_names_the_cure(engine, url):
    small = create_async_engine(
        url, poolclass=AsyncAdaptedQueuePool, pool_size=1, max_overflow=0, pool_timeout=0.01
    )
    async with small.connect(), by_key(async_sessionmaker(small), Book, Book.id) as books:
        with pytest.raises(PoolTimeout) as caught:
            await books.load(1)
    await small.dispose()
    assert "its own engine" in " ".join(caught.value.__notes__)
