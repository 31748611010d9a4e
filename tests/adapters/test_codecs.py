"""`typed` and `array` give back what they were given, or refuse."""

import enum
import math
import sys
import uuid
from dataclasses import dataclass, field, make_dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from ipaddress import IPv4Address
from typing import Annotated, Any, NamedTuple, NotRequired, TypedDict
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from asyncpg.pgproto.pgproto import UUID as DriverUUID
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, HttpUrl, SecretStr, create_model

from dataloader import DataLoader, codec
from dataloader_adapters.codecs import array, typed


class Role(enum.Enum):
    ADMIN = "admin"


class Point(NamedTuple):
    x: int
    y: int


@dataclass
class User:
    id: int
    name: str
    email: str


@dataclass(eq=False, slots=True)
class Reading:
    value: float
    sensor: uuid.UUID


class Account(BaseModel):
    model_config = ConfigDict(strict=True)

    user: User = Field(alias="owner")
    role: Role
    limits: dict[Role, Decimal]
    seen: datetime
    idle: timedelta
    avatar: bytes
    home: HttpUrl
    address: IPv4Address
    place: Point
    tags: frozenset[str]
    anything: Any


class Line(TypedDict, total=False):
    amount: Decimal


class Order(TypedDict):
    id: int
    lines: list[Line] | None
    first: NotRequired[Line]


ADA = User(1, "Ada", "ada@example.com")
ACCOUNT = Account(
    owner=ADA,
    role=Role.ADMIN,
    limits={Role.ADMIN: Decimal("1.10")},
    seen=datetime(2026, 11, 1, 1, fold=1, tzinfo=ZoneInfo("America/New_York")),
    idle=timedelta(-1, 5),
    avatar=b"\xff\x00",
    home="https://example.com/",
    address=IPv4Address("192.0.2.1"),
    place=Point(1, 2),
    tags=frozenset("a"),
    anything={1: (uuid.UUID(int=1), math.inf)},
)


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (User, ADA),
        (list[User], [ADA, ADA]),
        (list[User], []),
        (User | None, None),
        (Account, ACCOUNT),
        (list[Order], [{"id": 1, "lines": [{"amount": Decimal(2)}, {}]}]),
        (Reading, Reading(math.nan, uuid.UUID(int=1))),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_value_comes_back_as_it_was(kind, value):
    assert repr(typed(kind).decode(typed(kind).encode(value))) == repr(value)


def test_a_drivers_uuid_is_taken():
    data = typed(Reading).encode(Reading(1.0, DriverUUID(str(uuid.UUID(int=7)))))
    assert typed(Reading).decode(data).sensor == uuid.UUID(int=7)


def test_fields_go_by_name():
    moved = make_dataclass("User", [("email", str), ("name", str)])
    assert typed(moved).decode(typed(User).encode(ADA)) == moved("ada@example.com", "Ada")


@pytest.mark.parametrize(
    "fields",
    [
        [("id", int), ("name", int)],
        [("id", int), ("age", int)],
        [("id", int), ("full_name", str, field(default=""))],
    ],
    ids=["retyped", "added", "renamed, with a default"],
)
def test_what_no_longer_fits_is_refused(fields):
    with pytest.raises(ValueError, match="User"):
        typed(list[make_dataclass("User", fields)]).decode(typed(list[User]).encode([ADA]))


def test_a_named_tuple_whose_fields_have_moved_is_refused():
    moved = NamedTuple("Point", [("y", int), ("x", int)])  # noqa: UP014
    with pytest.raises(ValueError, match="Point"):
        typed(list[moved]).decode(typed(list[Point]).encode([Point(1, 2)]))


@pytest.mark.parametrize(
    "declared",
    [
        (SecretStr, ...),
        (str, Field(default="", exclude=True)),
        (Annotated[str, AfterValidator(lambda text: f"hash of {text}")], ...),
    ],
    ids=["secret", "excluded", "changed by a validator"],
)
def test_what_would_come_back_changed_is_not_encoded(declared):
    model = create_model("Login", password=declared)
    with pytest.raises(TypeError, match="Login") as caught:
        typed(model).encode(model(password="hunter2"))
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, r"declare it as User \| None"),
        ("Ada", "not a User"),
        (vars(ADA), "is a dict, .* back as a User"),
        (make_dataclass("Admin", [], bases=(User,))(1, "a", "b"), "Admin, .* back as a User"),
    ],
)
def test_a_value_of_another_type_is_not_encoded(value, cause):
    with pytest.raises(TypeError, match=cause):
        typed(User).encode(value)


async def test_an_entry_that_no_longer_fits_is_fetched_again():
    url, wider = f"memory://{uuid.uuid4().hex}", make_dataclass("User", [("id", int), ("age", int)])
    for value, hits in [(ADA, 0), (ADA, 1), (wider(1, 36), 0), (wider(1, 36), 1)]:

        async def fetch(ids, emit, value=value):
            emit(1, value)

        options = {"name": "users", "store": url, "ttl": 60, "store_timeout": 10}
        async with DataLoader(fetch, codec=typed(type(value)), **options) as loader:
            assert (await loader.load(1), loader.stats().store_hits) == (value, hits)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic", None)
    monkeypatch.delitem(sys.modules, "dataloader_adapters.codecs._typed")
    with pytest.raises(ImportError, match=r"dataloader-engine\[pydantic\]"):
        typed(User)


@pytest.mark.parametrize(
    "value",
    [
        np.arange(6, dtype="float32").reshape(2, 3).T,
        np.arange(9, dtype=">i2")[::2],
        np.array(1.5),
        np.zeros((0, 3), bool),
        np.array(["é", "long"]),
        np.array(["2026-01-01", "NaT"], "datetime64[ms]"),
        np.ones(2, np.dtype([("id", "u1"), ("at", "f8", (2,))], align=True)),
    ],
    ids=lambda value: str(value.dtype),
)
def test_an_array_comes_back_as_it_was(value):
    again = array.decode(array.encode(value))
    np.testing.assert_array_equal(again, value, strict=True)
    assert again.flags.writeable


@pytest.mark.parametrize("value", [[1], np.array([None]), np.ma.array([1], mask=[True])], ids=repr)
def test_what_is_more_than_bytes_is_not_an_array_to_store(value):
    with pytest.raises(TypeError):
        array.encode(value)


@pytest.mark.parametrize("parts", [["|O", (1,), bytes(8)], ["<f8", (10**12,), bytes(8)], [1], 1])
def test_other_data_is_not_decoded_as_an_array(parts):
    with pytest.raises(ValueError, match="not an encoded array"):
        array.decode(codec.encode(parts))
