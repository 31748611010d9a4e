"""The data of the cases that every ORM runs, and the terms in which they ask for a loader.

| model | columns | relationships |
|---|---|---|
| Artist | id, name, mentor_id? | albums, mentor, pupils (those whose mentor it is) |
| Album | id, artist_id?, title, year?, price, released? | artist, tags, sleeve, editions |
| Tag | id, name | albums (many-to-many, through album_tag) |
| Sleeve | id, album_id (unique), colour | |
| Edition | album_id, number (together the primary key), name | |

A `?` marks a nullable column. `price` is NUMERIC(6, 2) and `released` has no time zone.
A list of albums is by descending title unless told otherwise; other lists are by primary key.
"""

import random
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Protocol

DEFAULT_ORDER = {"Album": ("-title",)}


@dataclass(frozen=True)
class Ask:
    """A loader, such as `Ask("paged", "Artist", "albums", order=("-year",))`."""

    function: str
    model: str
    attribute: str | tuple[str, ...]  # a relationship, or the columns of `by_key`
    where: tuple | None = None  # (column of the child, "gt" or "lt", value)
    order: tuple[str, ...] | None = None  # columns of the child, with "-" for descending
    total: tuple[str, str | None] | None = None  # ("count", None), ("sum", "price") or "max"
    options: dict = field(default_factory=dict)  # further keywords, passed as they are


class Orm(Protocol):
    """What the `orm` fixture gives: a database that holds `ROWS`, and one ORM's way to it."""

    statements: int  # how many SELECTs the last `load` sent

    def load(self, ask, items):
        """Build a new loader, and return its `load_many(items, return_exceptions=True)`."""

    def plain(self, ask, key):
        """The answer of an ordinary query for this one key, made without any loader.

        It is a list of rows, to-one or not, by `ask.order` and then primary key. For `ask.total`
        it is the aggregate's value.
        """

    def key(self, row):
        """The row's primary key: a tuple if it is composite."""

    def insert(self, table, rows):
        """Add rows, given as in `ROWS`. They must be gone by the next test."""


def album(id, artist_id, title, year=None, price="1.00", released=None):
    values = (id, artist_id, title, year, Decimal(price), released)
    return dict(zip(("id", "artist_id", "title", "year", "price", "released"), values, strict=True))


def _rows():
    """Few distinct values, so every order has ties. Artists 5 and 6 have no albums."""
    chance = random.Random(0)
    moments = [None, datetime(2020, 1, 1), datetime(2020, 1, 1, 0, 0, 0, 500), datetime(2021, 6, 1)]
    owners = [1] * 11 + [2] * 6 + [3] * 2 + [4, None]
    chance.shuffle(owners)
    albums = [
        album(
            id,
            owner,
            chance.choice(["a", "b", "c", "é"]),
            chance.choice([None, 1990, 2000, 2010]),
            chance.choice(["0.10", "1.23", "9.99"]),
            chance.choice(moments),
        )
        for id, owner in enumerate(owners, 1)
    ]
    mentors = {1: None, 2: 1, 3: 1, 4: 2, 5: 1, 6: None}
    return {  # parents first
        "artist": [{"id": id, "name": f"n{9 - id}", "mentor_id": mentors[id]} for id in mentors],
        "album": albums,
        "tag": [{"id": id, "name": f"t{id % 2}"} for id in range(1, 5)],
        "album_tag": [
            {"album_id": each["id"], "tag_id": tag}
            for each in albums
            for tag in chance.sample([1, 2, 3], chance.randint(0, 3))
        ],
        "sleeve": [{"id": 10 - id, "album_id": id, "colour": f"c{id}"} for id in (1, 2, 4)],
        "edition": [
            {"album_id": id, "number": number, "name": f"e{number % 2}"}
            for id, number in [(1, 3), (1, 1), (1, 2), (2, 1), (3, 2)]
        ],
    }


ROWS = _rows()
