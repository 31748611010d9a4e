"""Over many column types: an item's answer does not depend on the rest of its batch."""

import enum
import random
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from ipaddress import ip_address
from uuid import UUID

import pytest
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql
from sqlalchemy.orm import DeclarativeBase, mapped_column, relationship

from dataloader import NotFound
from dataloader_adapters.sqlalchemy import (
    Page,
    aggregate,
    by_foreign_key,
    by_key,
    by_relationship,
    paged,
)

Plan = enum.Enum("Plan", "free paid")
ID, NOON = UUID(int=0xABC), datetime(2020, 1, 1, 12)
EAST = timezone(timedelta(hours=1))


class HexId(sa.TypeDecorator):
    impl, cache_ok = sa.CHAR(32), True

    def process_bind_param(self, value, dialect):
        return UUID(str(value)).hex

    def process_result_value(self, value, dialect):
        return UUID(value)


class Choice(sa.TypeDecorator):
    """Declares its base's Python type, as SQLAlchemy-Utils' `ChoiceType` does."""

    impl, cache_ok, python_type = sa.Integer, True, int

    def process_bind_param(self, value, dialect):
        return Plan(value).value

    def process_result_value(self, value, dialect):
        return Plan(value)


class Lowered(sa.TypeDecorator):
    impl, cache_ok = sa.String, True

    def process_bind_param(self, value, dialect):
        return value.lower()


class LoweredInSql(sa.TypeDecorator):
    impl, cache_ok = sa.String, True

    def bind_expression(self, parameter):
        return sa.func.lower(parameter)


def wrapped(base):
    return type("Wrapped", (sa.TypeDecorator,), {"impl": base, "cache_ok": True})()


TYPES = {
    "smallint": (sa.SmallInteger(), [1, 7]),
    "wrapped int": (wrapped(sa.Integer), [1, 7]),
    "bool": (sa.Boolean(), [True, False]),
    "numeric": (sa.Numeric(10, 2), [Decimal("1.23"), Decimal(7)]),
    "numeric as float": (sa.Numeric(10, 2, asdecimal=False), [1.23, 7.0]),
    "wrapped numeric": (wrapped(sa.Numeric(10, 2)), [Decimal("1.23"), Decimal(7)]),
    "double": (sa.Double(), [1.23, 7.0]),
    "real": (sa.REAL(), [0.1, 1.23, 7.0]),
    "varchar": (sa.String(3), ["kim", "Kim", ""]),
    "nocase": (sa.String(collation="nocase"), ["Kim", "lee"]),
    "char": (sa.CHAR(5), ["kim", "k"]),
    "one char": (sa.CHAR(), ["k", "l"]),
    "bytes": (sa.LargeBinary(), [b"kim", b"\0"]),
    "uuid": (sa.Uuid(), [ID, UUID(int=1)]),
    "uuid as text": (sa.Uuid(as_uuid=False), [str(ID)]),
    "enum": (sa.Enum(Plan, name="plan_class"), list(Plan)),
    "enum of text": (sa.Enum("lee", "kim", name="names"), ["kim", "lee"]),
    "date": (sa.Date(), [NOON.date(), date.min]),
    "naive": (sa.DateTime(), [NOON, NOON.replace(microsecond=5)]),
    "aware": (sa.DateTime(timezone=True), [NOON.replace(tzinfo=UTC)]),
    "time": (sa.Time(), [time(12), time(1, 2, 3, 4)]),
    "aware time": (sa.Time(timezone=True), [time(12, tzinfo=UTC)]),
    "interval": (sa.Interval(), [timedelta(1), timedelta(0, 5)]),
    "hex id": (HexId(), [ID, UUID(int=1)]),
    "choice": (Choice(), list(Plan)),
    "lowered": (Lowered(), ["kim", "lee"]),
    "lowered in sql": (LoweredInSql(), ["kim", "lee"]),
    "inet": (postgresql.INET(), [ip_address("192.0.2.1"), ip_address("::1")]),
    "macaddr": (postgresql.MACADDR(), ["00:00:5e:00:53:01"]),
}
STRANGERS = [
    *(None, True, 1, 7, 7.0, 2**40, 2**70, 10**400, 1.23, 1e300, float("inf"), float("nan")),
    *map(Decimal, ["1.23", "1.230", "1.234", "1e9", "1e999999", "1e-99999", "NaN"]),
    *("kim", "Kim", "KIM", "kim ", "kimberly", "k", "7", "\0", "\ud800", b"kim", (1,)),
    *(ID, str(ID), ID.hex.upper(), Plan.paid, "paid", NOON, NOON.date(), time(12), timedelta.max),
    *(NOON.replace(tzinfo=UTC), NOON.replace(hour=13, tzinfo=EAST), time(12, tzinfo=UTC)),
    *(datetime.min.replace(tzinfo=EAST), datetime.max),
]


async def table(session, sql_type, values):
    """A model whose rows 1, 2, ... hold the values. Row 1 is the parent of all."""

    class Base(DeclarativeBase):
        pass

    class Row(Base):
        __tablename__ = "typed"
        id = mapped_column(sa.Integer, primary_key=True)
        parent_id = mapped_column(sa.ForeignKey("typed.id"), default=1)
        value = mapped_column(sql_type)
        children = relationship("Row")

    await (await session.connection()).run_sync(Base.metadata.create_all)
    await session.execute(sa.insert(Row), [{"id": n, "value": v} for n, v in enumerate(values, 1)])
    return Row


async def answers(session, model, items):
    async with by_foreign_key(session, model, model.value) as loader:
        found = await loader.load_many(items, return_exceptions=True)
    return [type(rows) if isinstance(rows, Exception) else [r.id for r in rows] for rows in found]


def every_type(test):
    cases = [
        (url, name)
        for name, (sql_type, _) in TYPES.items()
        for url in ("sqlite", "postgresql", "psycopg")
        if url != "sqlite" or "postgresql" not in type(sql_type).__module__
    ]
    return pytest.mark.parametrize(("url", "name"), cases, indirect=["url"])(test)


@every_type
async def test_an_answer_is_the_same_alone_and_in_any_batch(session, name):
    Row = await table(session, *TYPES[name])
    own = (await session.scalars(sa.select(Row.value).order_by(Row.id))).all()
    items = [*own, *STRANGERS]
    if name == "inet":  # with no Python type to tell them apart, 1 and True are one item
        items = list(dict.fromkeys(items))
    alone = [(await answers(session, Row, [item]))[0] for item in items]
    expected = [[n + 1] for n in range(len(own))]
    if (session.bind.driver, name) == ("psycopg", "real"):  # it reads a REAL as a nearby double
        expected = [
            (await session.scalars(sa.select(Row.id).filter_by(value=v))).all() for v in own
        ]
    assert alone[: len(own)] == expected
    chance = random.Random(name)
    for size in (len(items), len(items), 9, 3):
        picked = chance.sample(range(len(items)), size)
        assert await answers(session, Row, [items[n] for n in picked]) == [alone[n] for n in picked]

    # The cursors keep such values too.
    for order in (Row.value, Row.value.desc()):
        pages, seen, cursor = paged(session, Row.children, order_by=order), [], None
        for _ in own:
            page = await pages.load(Page(1, first=1, after=cursor))
            seen, cursor = seen + page.rows, page.cursors[0]
        assert seen == (await session.scalars(sa.select(Row).order_by(order))).all()
        assert not page.has_next


@pytest.mark.parametrize(
    ("name", "items", "expected"),
    [
        ("nocase", ["Kim", "kim", "KIM", "kin"], [[1], [1], [1], []]),
        ("one char", ["k", "kim"], [[1], []]),
        ("numeric", [Decimal("1.234"), Decimal("1e9"), Decimal("1.230"), 7], [[], [], [1], [2]]),
        ("wrapped int", [2**40, "7", 7], [[], TypeError, [2]]),
        ("hex id", [ID, str(ID).upper(), "not-an-id"], [[1], [1], ValueError]),
        ("lowered", ["KIM", "kim", 7], [[1], [1], TypeError]),
        ("lowered in sql", ["KIM", "kim"], [[1], [1]]),
    ],
)
async def test_the_right_answers_in_one_statement(session, selects, name, items, expected):
    Row = await table(session, *TYPES[name])
    selects.clear()
    assert (await answers(session, Row, items), len(selects)) == (expected, 1)


@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
@pytest.mark.parametrize(
    ("name", "items", "expected"),
    [
        ("char", ["kim", "kim  ", "kim "], [[1], [1], [1]]),
        ("naive", [NOON, NOON.replace(tzinfo=UTC)], [[1], ValueError]),
    ],
)
async def test_the_right_answers_on_postgresql(session, name, items, expected):
    assert await answers(session, await table(session, *TYPES[name]), items) == expected


@pytest.mark.parametrize("url", ["postgresql", "psycopg"], indirect=True)
async def test_a_value_that_only_the_server_refuses_spares_the_transaction(session):
    Row = await table(session, *TYPES["macaddr"])
    session.add(Row(id=2, value="00:00:5e:00:53:02"))
    bad, good = await answers(session, Row, ["nonsense", "00-00-5E-00-53-02"])
    assert (issubclass(bad, sa.exc.DBAPIError), good) == (True, [2])
    assert await session.scalar(sa.select(sa.func.count(Row.id))) == 2


async def test_a_parents_key_is_matched_by_the_database_too(session):
    class Base(DeclarativeBase):
        pass

    class User(Base):
        __tablename__ = "member"
        login = mapped_column(sa.String(collation="nocase"), primary_key=True)
        boss = mapped_column(sa.ForeignKey("member.login"))
        staff = relationship("User")

    await (await session.connection()).run_sync(Base.metadata.create_all)
    session.add(User(login="Kim", staff=[lee := User(login="lee"), sam := User(login="sam")]))
    spellings = ["Kim", "kim", "KIM"]
    assert await by_relationship(session, User.staff).load_many(spellings) == [[lee, sam]] * 3
    assert await aggregate(session, User.staff, sa.func.count()).load_many(spellings) == [2] * 3
    pages = await paged(session, User.staff).load_many([Page(s, last=1) for s in spellings])
    assert [page.rows for page in pages] == [[sam]] * 3
    with pytest.raises(NotFound):
        await by_key(session, User, (User.login, User.boss)).load(("Kim", "Kim"))
    assert await by_key(session, User, (User.login, User.boss)).load(("LEE", "kim")) is lee


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
async def test_padding_on_sqlite(session):
    Row = await table(session, sa.String(collation="RTRIM"), ["kim ", *map(str, range(3000))])
    for others in (0, 60, 400):  # SQLite plans each size differently
        loader = by_foreign_key(session, Row, Row.value, max_batch_size=500)
        found = await loader.load_many(["kim", "kim   ", *(f"x{n}" for n in range(others))])
        assert [len(rows) for rows in found] == [1, 1] + [0] * others


async def test_a_large_batch(session, selects):
    Row = await table(session, sa.String(), [str(n) for n in range(1500)])
    loader = by_key(session, Row, Row.value, max_batch_size=2000)
    selects.clear()
    rows = await loader.load_many([str(n) for n in range(1500)])
    assert ([row.id for row in rows], len(selects)) == (list(range(1, 1501)), 1)
