"""Values keep their types, and keys have the same bytes exactly if they are equal."""

import collections
import enum
import tracemalloc
from dataclasses import dataclass, field, make_dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePath
from uuid import UUID
from zoneinfo import ZoneInfo

import msgpack
import numpy as np
import pytest
from asyncpg.pgproto.pgproto import UUID as DriverUUID
from hypothesis import example, given, settings
from hypothesis import strategies as st

from dataloader.codec import decode, decode_key, encode, encode_key
from dataloader.codec.keys import NamesAClass, encode_plain_keys, may_equal_a_key, spellings
from dataloader.codec.values import decode_each

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)

ZONES = st.sampled_from([None, UTC, timezone(timedelta(hours=-3.5)), ZoneInfo("Europe/Berlin")])
SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**80), 2**80),
    st.floats(allow_nan=False),
    st.text(st.characters(), max_size=5),
    st.binary(max_size=5),
    st.decimals(allow_nan=False),
    st.uuids(),
    st.dates(),
    st.times(),
    st.timedeltas(),
    st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1), timezones=ZONES),
)
KEYS = st.recursive(
    SCALARS, lambda inner: st.tuples(inner, inner) | st.frozensets(inner, max_size=3), max_leaves=6
)
VALUES = st.recursive(
    KEYS | st.sets(SCALARS, max_size=3) | st.times(timezones=ZONES),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)

Pair = collections.namedtuple("Pair", "run tag")


class Colour(enum.IntEnum):
    RED = 1


class Size(enum.StrEnum):
    BIG = "big"


class Caseless(str):
    __hash__ = str.__hash__

    def __eq__(self, other):
        return self.lower() == other.lower()


class Suit(enum.Enum):
    HEARTS = 1
    SPADES = (2, [])


class Access(enum.Flag):
    READ = 1
    WRITE = 2


@dataclass(frozen=True)
class UserId:
    tenant: str
    id: object
    note: object = field(default=None, compare=False)


@dataclass(frozen=True)
class Email:
    text: str

    def __eq__(self, other):
        return self.text.lower() == other.text.lower()

    def __hash__(self):
        return hash(self.text.lower())


REPEATED = datetime(2026, 11, 1, 1, 30, tzinfo=ZoneInfo("America/New_York"))


def exactly(value):
    """A form in which `1`, `1.0` and `True` differ, at any depth."""
    if isinstance(value, dict):
        return "dict", [(exactly(key), exactly(each)) for key, each in value.items()]
    if isinstance(value, (set, frozenset)):
        return type(value).__name__, sorted(repr(exactly(each)) for each in value)
    if isinstance(value, (list, tuple)):
        return type(value).__name__, [exactly(each) for each in value]
    return repr(value)


@seeded
@given(VALUES)
def test_a_value_comes_back_with_its_types(value):
    assert exactly(decode(encode(value))) == exactly(value)


@pytest.mark.parametrize(
    "value",
    [Pair(1, 2), Colour.RED, collections.OrderedDict(), bytearray(), 1j, msgpack.ExtType(1, b"")],
    ids=lambda value: type(value).__name__,
)
def test_a_type_that_would_change_is_refused_by_name(value):
    with pytest.raises(TypeError, match=type(value).__name__):
        encode({"nested": [value]})


def test_a_drivers_uuid_comes_back_as_a_plain_one():
    assert exactly(decode(encode({"id": DriverUUID(str(UUID(int=7)))}))) == exactly(
        {"id": UUID(int=7)}
    )


def test_a_value_that_contains_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(ValueError, match="contains itself"):
        encode(loop)


@seeded
@given(KEYS)
@example((1, REPEATED))
def test_a_key_comes_back_equal_unless_it_has_an_ambiguous_time(key):
    again = decode_key(encode_key(key))
    assert encode_key(again) == encode_key(key)
    assert (again in {key}) == (len(spellings(key)[0]) == 1) == spellings(key)[1]


SAME_KEYS = [
    [1, 1.0, True, Decimal("1.00"), Colour.RED, np.int64(1), np.uint8(1), np.True_],
    [0, -0.0, False, Decimal("-0E+5000")],
    [1.5, Decimal("1.50"), np.float32(1.5), np.float64(1.5)],
    [Decimal("1.1"), Decimal("1.10")],
    [1.1],
    [100, Decimal("1e2"), Decimal("100.0")],
    [2**70, float(2**70), Decimal(2**70)],
    [float("inf"), Decimal("inf")],
    ["1"],
    [b"1"],
    ["big", Size.BIG, np.str_("big")],
    [(1, "a"), Pair(1.0, "a")],
    [frozenset([1, 9, "a"]), frozenset(["a", 9.0, True])],
    [datetime(2020, 1, 1, tzinfo=UTC), datetime(2020, 1, 1, 1, tzinfo=ZoneInfo("Europe/Berlin"))],
    [datetime(2020, 1, 1), datetime(2020, 1, 1, fold=1)],
    [date(2020, 1, 1)],
    [UUID(int=1), DriverUUID(str(UUID(int=1)))],
    [time(1), time(1, fold=1)],
    [timedelta(hours=24), timedelta(1)],
    [Suit.HEARTS],
    [Suit.SPADES],
    ["HEARTS"],
    [(Suit.HEARTS, 1), Pair(Suit.HEARTS, np.int32(1))],
    [Access(0)],
    [Access(3), Access.WRITE | Access.READ],
    [UserId("a", 1), UserId("a", 1.0, note=[])],
    [UserId("a", UserId("a", 1))],
    [("a", 1)],
    [None],
]


def test_keys_share_bytes_exactly_if_they_are_equal():
    encodings = [{encode_key(key) for key in equal} for equal in SAME_KEYS]
    assert [len(each) for each in encodings] == [1] * len(SAME_KEYS)
    assert len(set().union(*encodings)) == len(SAME_KEYS)


@pytest.mark.parametrize(
    ("key", "error"),
    [
        (object(), TypeError),
        ([1], TypeError),
        (Caseless("a"), TypeError),
        (Email("a"), TypeError),
        (make_dataclass("Thawed", ["id"], unsafe_hash=True)(1), TypeError),
        (make_dataclass("Unique", ["id"], frozen=True, eq=False)(1), TypeError),
        (np.longdouble(1) / 3, TypeError),
        (time(1, tzinfo=UTC), ValueError),
        (float("nan"), ValueError),
        (Decimal("sNaN"), ValueError),
        (Decimal("1e999999999"), ValueError),
        (frozenset(range(257)), ValueError),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_cannot_be_a_key_is_refused(key, error):
    with pytest.raises(error):
        encode_key(key)


def test_a_dataclass_key_goes_by_its_name_and_those_of_its_fields():
    moved = make_dataclass("UserId", ["id", "tenant"], frozen=True, slots=True)
    other = make_dataclass("OrderId", ["tenant", "id"], frozen=True)
    assert encode_key(moved(1, "a")) == encode_key(UserId("a", 1)) != encode_key(other("a", 1))


@pytest.mark.parametrize("key", [Suit.HEARTS, (1, UserId("a", 1))])
def test_bytes_never_choose_a_class_to_build(key):
    assert spellings(key) == ([encode_key(key)], False)
    with pytest.raises(ValueError, match="enum member or a dataclass"):
        decode_key(encode_key(key))


def test_the_spellings_of_a_repeated_hour_are_those_of_every_equal_key():
    equal = [
        (REPEATED.replace(fold=a), 1, REPEATED.replace(fold=b)) for a in (0, 1) for b in (0, 1)
    ]
    for key in equal:
        found, comes_back = spellings(key)
        assert (found[0], comes_back) == (encode_key(key), False)
        assert sorted(found) == sorted(set(map(encode_key, equal)))
    assert spellings(REPEATED.replace(hour=3))[1]


@seeded
@given(st.lists(st.integers(-(2**65), 2**65)) | st.lists(st.text(st.characters())) | st.lists(KEYS))
def test_keys_encoded_together_are_as_those_encoded_alone(keys):
    assert encode_plain_keys(keys) in (None, [encode_key(key) for key in keys])


def test_an_item_that_cannot_be_encoded_is_known_to_equal_a_key_or_not():
    maybe = [Fraction(7), Caseless("a"), (1, Fraction(7)), UserId("a", 7 + 0j), Email("a")]
    never = [object(), PurePath("a"), float("nan"), (Fraction(7), object()), UserId("a", int)]
    assert [item for item in maybe + never if may_equal_a_key(item)] == maybe


@pytest.mark.parametrize(
    "part",
    [
        msgpack.ExtType(8, b"2020-01-01T00:00:00 0 " + b"a/" * 100_000 + b"a"),
        msgpack.ExtType(9, b"00:00:00 0 " + b"a/" * 100_000 + b"a"),
        msgpack.ExtType(5, b"1" * 200_000),
        msgpack.ExtType(4, b"1" * 200_000),
        [*[msgpack.ExtType(5, b"1e999")] * 20_000, float("nan")],
    ],
    ids=["datetime's zone", "time's zone", "decimal", "int", "short texts of long numbers"],
)
def test_a_huge_part_of_a_key_takes_little_memory(part):
    data = msgpack.packb(part)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="not a key"):
            decode_key(data)
        assert tracemalloc.get_traced_memory()[1] < 20 * len(data)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("depth", [40, 100_000])
def test_a_deep_key_is_refused(depth):
    with pytest.raises(ValueError, match="nested"):
        decode_key(b"\x91" * depth + b"\x01")


@pytest.mark.parametrize("decoder", [decode, decode_key])
def test_a_length_that_lies_reserves_no_memory(decoder):
    data = (b"\xdd" + (100_000).to_bytes(4)) * 500 + bytes(100_000)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="not a"):
            decoder(data)
        assert tracemalloc.get_traced_memory()[1] < 10 * len(data)
    finally:
        tracemalloc.stop()


@seeded
@given(VALUES, st.data())
def test_damaged_bytes_decode_or_raise_value_error(value, data):
    damaged = bytearray(encode(value))
    damaged[data.draw(st.integers(0, len(damaged) - 1))] = data.draw(st.integers(0, 255))
    for decoder in (decode, decode_key):
        try:
            decoder(bytes(damaged))
        except Exception as error:
            assert type(error) in (ValueError, NamesAClass)  # noqa: PT017


@seeded
@given(st.lists(VALUES, max_size=4))
@example([b"x" * 5_000, (1, 2)])
@example(list(range(3_000)))
def test_values_decode_together_as_they_do_alone(values):
    payloads = [encode(value) for value in values]
    assert repr(decode_each(payloads)) == repr([decode(payload) for payload in payloads])


@pytest.mark.parametrize(
    "payloads",
    [
        [b"\x91", b"\x01\x02"],  # a list that lacks its element, then two numbers
        [b"\x01\x02\x03", b"\x91", b"\x04"],
        [b"", b"\x01\x02"],
        [b"\x01", b"\x01\x02"],
        [b"\x01", b"\x92\x01"],
        [b"\x01", b"\xdd\x7f\xff\xff\xff"],
    ],
)
def test_what_one_payload_lacks_is_never_taken_from_the_next(payloads):
    with pytest.raises(ValueError, match="not an encoded value"):
        decode_each(payloads)
