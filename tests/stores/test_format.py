"""A file written in format 1 opens whole. Never write it again: a new format adds a new file."""

import math
import shutil
import sqlite3
import struct
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID
from zlib import crc32
from zoneinfo import ZoneInfo

import pytest

from dataloader import DataLoader, NotFound, stores
from dataloader.stores.formats import Notice, unpack_notice
from dataloader.stores.records import pack_record
from dataloader_adapters.sqlite._file import SCHEMA
from tests.commands import ROOT

FIXTURE = Path(__file__).with_name("format-1.db")

VALUES = {
    "none": None,
    "bool": True,
    "int": -7,
    "big int": -(2**80),
    "float": 1.5,
    "str": "naïve ☃",
    "bytes": b"\x00\xff",
    "list": [1, [2.0, "3"]],
    "dict": {1: "int", (2, 3): "tuple", "s": {}},
    "tuple": (1, ("a",)),
    "set": {1, 2},
    "frozenset": frozenset({3}),
    "decimal": Decimal("1.10"),
    "uuid": UUID(int=2**100),
    "date": date(2020, 2, 29),
    "naive datetime": datetime(2020, 2, 29, 1, 2, 3, 4),
    "utc datetime": datetime(2020, 2, 29, tzinfo=UTC),
    "zoned datetime": datetime(2020, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris")),
}
KEYS = [None, 1, "1", b"1", 1.5, 2**80, (1, "a"), frozenset({1, "b"}), Decimal("0.1")]
KEYS += [UUID(int=1), date(2020, 2, 29), datetime(2020, 2, 29, tzinfo=UTC)]

# By name and version. Each also has the marker that "absent" is missing.
CACHES = {
    ("values", None): VALUES,
    ("keys", None): {key: number for number, key in enumerate(KEYS)},
    ("users", 1): {7: "Ada"},
    ("users", "two"): {7: {"name": "Ada"}},
}


@pytest.fixture
def path(tmp_path):
    return shutil.copyfile(FIXTURE, tmp_path / "copy.db")


@pytest.mark.parametrize(("name", "version"), CACHES)
async def test_every_entry_is_served(name, version, path):
    async def fetch(items, emit):
        raise AssertionError(f"the store lacks {items}")

    options = {"ttl": math.inf, "missing_ttl": math.inf, "store_timeout": 30}
    url = f"sqlite:///{path}"
    async with DataLoader(fetch, name=name, version=version, store=url, **options) as loader:
        for key, value in CACHES[name, version].items():
            assert repr(await loader.load(key)) == repr(value)
        with pytest.raises(NotFound):
            await loader.load("absent")


async def test_it_holds_nothing_else(path):
    listed = {cache.name: cache.entries for cache in await stores.list_caches(f"sqlite:///{path}")}
    assert listed == {"keys": len(KEYS) + 1, "users": 4, "values": len(VALUES) + 1}


def test_its_notice_is_understood(path):
    with closing(sqlite3.connect(path)) as connection:
        [(data,)] = connection.execute("SELECT notice FROM notices WHERE length(notice)")
    notice = unpack_notice(data)
    assert (notice.name, notice.keys) == ("users", [b"\x08"])


def test_the_page_describes_what_is_written():
    body = b"\x01\x00" + struct.pack(">d", 2.5) + b"payload"
    assert pack_record(b"payload", 2.5) == body + struct.pack("<I", crc32(body))
    assert Notice(b"s", "n", None).pack() == b"\x94\x01\xc4\x01s\xa1n\xc0"
    assert SCHEMA.strip() in (ROOT / "docs" / "store-format.md").read_text(encoding="utf-8")
