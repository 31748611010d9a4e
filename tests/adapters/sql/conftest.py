"""Each test runs on SQLite and on a PostgreSQL server that is started here."""

import asyncio
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from sqlalchemy import event, insert, text
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.util import await_only

from tests.adapters.sql.models import TOKEN, Account, Author, Base, Book
from tests.ports import reserved_port

EMPTY_POSTGRESQL = [
    "DROP SCHEMA public CASCADE",
    "CREATE SCHEMA public",
    "CREATE COLLATION nocase (provider=icu, locale='und-u-ks-level2', deterministic=false)",
]


@pytest.fixture(scope="session")
def postgresql_url():
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not installed:
        pytest.skip("PostgreSQL is not installed in /usr/lib/postgresql")
    user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
    port = reserved_port()
    with tempfile.TemporaryDirectory() as folder:  # that user cannot enter pytest's own
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [installed[-1].with_name(program), "-D", "data", *arguments]
            result = subprocess.run(command, cwd=folder, user=user, capture_output=True, text=True)
            assert result.returncode == 0, result.stdout + result.stderr

        run("initdb", "--auth=trust", "--username=test", "--no-sync", "-E", "UTF8", "--locale=C")
        run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F")
        try:
            yield f"postgresql+asyncpg://test@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite+aiosqlite:///{tmp_path / 'test.db'}"
    url = request.getfixturevalue("postgresql_url")
    return url.replace("asyncpg", "psycopg") if request.param == "psycopg" else url


@pytest.fixture
async def engine(url):
    """Authors 1 to 150, of whom 1 has books 1 to 3, and 2 has book 4. Book 5 has no author."""
    engine = create_async_engine(url)
    async with engine.begin() as connection:
        if engine.name == "postgresql":
            for statement in EMPTY_POSTGRESQL:
                await connection.execute(text(statement))
        await connection.run_sync(Base.metadata.create_all)
        books = [(1, 1, 2001), (2, 1, 1999), (3, 1, 2001), (4, 2, 1980), (5, None, 1970)]
        await connection.execute(
            insert(Author), [{"id": n, "name": f"a{n}"} for n in range(1, 151)]
        )
        await connection.execute(insert(Book).values(books))
        await connection.execute(insert(Account).values([(1, "Ada", TOKEN, "free", 1)]))
    yield engine
    await engine.dispose()


@pytest.fixture
def sessions(engine):
    return async_sessionmaker(engine)


@pytest.fixture
async def session(sessions):
    async with sessions() as session:
        yield session


@pytest.fixture(params=["session", "sessionmaker"])
def source(request, session, sessions):
    return session if request.param == "session" else sessions


@pytest.fixture
def selects(engine):
    sent = []

    @event.listens_for(engine.sync_engine, "before_cursor_execute")
    def record(connection, cursor, statement, *rest):
        if statement.startswith("SELECT"):
            sent.append(statement)

    return sent


class Gate:
    """Holds statements in the middle of their execution, until it is opened."""

    def __init__(self):
        self.reached = asyncio.Event()
        self.opened = asyncio.Event()
        self.passed = 0

    def hold(self, *arguments):
        self.reached.set()
        await_only(self.opened.wait())
        self.passed += 1


@pytest.fixture
def gate(engine):
    gate = Gate()
    event.listen(engine.sync_engine, "after_cursor_execute", gate.hold)
    yield gate
    gate.opened.set()  # or a failed test would hang in closing its session
