"""Cases that every ORM's loaders must pass. Each answer is compared with a plain query's.

Subclass `Cases` as `Test...`, beside an `orm` fixture that gives a `catalog.Orm`.
"""

from dataclasses import replace
from decimal import Decimal

import pytest

from dataloader import NotFound
from dataloader_adapters._paging import Page, Slice
from tests.adapters.sql.catalog import Ask, album

KEYS = [3, 1, 2, 4, 5, 999]
ALBUMS = Ask("paged", "Artist", "albums")
LISTS = [
    ("Artist", "albums", None, None),
    ("Artist", "albums", ("year", "gt", 1990), ("-year", "title")),
    ("Artist", "pupils", None, None),
    ("Artist", "pupils", ("id", "gt", 2), ("name",)),
    ("Album", "tags", None, ("-name",)),
    ("Tag", "albums", None, None),
    ("Tag", "albums", ("id", "lt", 15), ("year",)),
    ("Album", "editions", None, ("name",)),
]
ORDERS = [
    ("year",),
    ("-year",),
    ("-id",),
    ("price", "-year"),
    ("-released", "title"),
    ("released", "-year", "-price"),
]


def keys(orm, rows):
    if isinstance(rows, Exception):
        raise rows
    return [orm.key(row) for row in rows]


def one_page(orm, ask, parent, **arguments):
    [found] = orm.load(ask, [Page(parent, **arguments)])
    if isinstance(found, Exception):
        raise found
    return found


def walk(orm, ask, parent, size, *, backward=False, between_pages=lambda: None):
    """The keys of all the parent's rows, fetched a page at a time."""
    seen, cursor = [], None
    for _ in range(50):
        if backward:
            page = one_page(orm, ask, parent, last=size, before=cursor)
            seen[:0] = keys(orm, page.rows)
            more, came_from = page.has_previous, page.has_next
        else:
            page = one_page(orm, ask, parent, first=size, after=cursor)
            seen += keys(orm, page.rows)
            more, came_from = page.has_next, page.has_previous
        assert came_from == (cursor is not None)
        if not more:
            return seen
        assert len(page.rows) == len(page.cursors) == size
        cursor = page.cursors[0 if backward else -1]
        between_pages()
    raise AssertionError(f"the walk does not end: {seen}")


class Cases:
    def test_by_key(self, orm):
        two, unknown, none, one = orm.load(Ask("by_key", "Album", "id"), [2, 999, None, 1])
        assert (keys(orm, [two, one]), type(unknown), type(none)) == ([2, 1], NotFound, NotFound)
        assert orm.statements == 1

    def test_by_key_with_a_composite_key(self, orm):
        ask = Ask("by_key", "Edition", ("album_id", "number"))
        # (2, 2) and (3, 1) are made of parts that exist.
        *found, a, b, c = orm.load(ask, [(3, 2), (1, 1), (2, 1), (2, 2), (3, 1), (1, None)])
        assert keys(orm, found) == [(3, 2), (1, 1), (2, 1)]
        assert ({type(a), type(b), type(c)}, orm.statements) == ({NotFound}, 1)

    def test_a_composite_key_of_the_wrong_shape_fails_alone(self, orm):
        ask = Ask("by_key", "Edition", ("album_id", "number"))
        *errors, found = orm.load(ask, [1, (1,), (1, 1, 1), (1, "x"), (1, 1)])
        assert all(isinstance(error, (TypeError, ValueError)) for error in errors)
        assert orm.key(found) == (1, 1)

    @pytest.mark.parametrize(
        ("attribute", "items"),
        [
            ("artist_id", KEYS),
            (("artist_id", "title"), [(1, "a"), (1, "é"), (2, "b"), (2, "z"), (5, "a")]),
            ("price", [Decimal(each) for each in ("1.23", "1.234", "1e9", "0.1")]),
        ],
    )
    def test_by_foreign_key(self, orm, attribute, items):
        ask = Ask("by_foreign_key", "Album", attribute, ("id", "gt", 2), ("-year",))
        found = orm.load(ask, items)
        assert orm.statements == 1
        # Decimals that the column cannot hold: a plain query would round or refuse them.
        impossible = (Decimal("1.234"), Decimal("1e9"))
        expected = [[] if item in impossible else orm.plain(ask, item) for item in items]
        assert [keys(orm, rows) for rows in found] == [keys(orm, rows) for rows in expected]
        assert any(found)

    @pytest.mark.parametrize(("model", "attribute", "where", "order"), LISTS)
    def test_a_relationship_to_many(self, orm, model, attribute, where, order):
        ask = Ask("by_relationship", model, attribute, where, order)
        found = [keys(orm, rows) for rows in orm.load(ask, KEYS)]
        assert orm.statements == 1
        assert found == [keys(orm, orm.plain(ask, key)) for key in KEYS]
        assert any(found)

    @pytest.mark.parametrize(
        ("model", "attribute", "where"),
        [
            ("Album", "artist", None),
            ("Album", "sleeve", None),
            ("Artist", "mentor", None),
            ("Artist", "mentor", ("id", "gt", 1)),
        ],
    )
    def test_a_relationship_to_one(self, orm, model, attribute, where):
        ask, parents = Ask("by_relationship", model, attribute, where), [*range(1, 23)]
        found = [[] if row is None else keys(orm, [row]) for row in orm.load(ask, parents)]
        assert orm.statements == 1
        assert found == [keys(orm, orm.plain(ask, key)) for key in parents]
        assert any(found)

    def test_a_parent_with_a_composite_key(self, orm):
        ask = Ask("by_relationship", "Edition", "album")
        three, one, unknown = orm.load(ask, [(3, 2), (1, 1), (1, 9)])
        assert (keys(orm, [three, one]), unknown, orm.statements) == ([3, 1], None, 1)

    @pytest.mark.parametrize(
        ("model", "attribute", "where", "total"),
        [
            ("Artist", "albums", None, ("count", None)),
            ("Artist", "albums", ("year", "gt", 2000), ("sum", "price")),
            ("Artist", "albums", None, ("max", "released")),
            ("Artist", "pupils", ("id", "gt", 2), ("sum", "id")),
            ("Tag", "albums", ("year", "gt", 1990), ("count", None)),
            ("Album", "tags", None, ("max", "name")),
        ],
    )
    def test_aggregate(self, orm, model, attribute, where, total):
        ask = Ask("aggregate", model, attribute, where, total=total, options={"default": "none"})
        found = orm.load(ask, KEYS)
        assert orm.statements == 1
        rows = replace(ask, total=None)
        assert found == [orm.plain(ask, key) if orm.plain(rows, key) else "none" for key in KEYS]
        assert set(found) > {"none"}

    def test_an_aggregates_default_is_only_for_no_rows(self, orm):
        orm.insert("album", [album(100, 5, "a", year=None)])
        ask = Ask("aggregate", "Artist", "albums", total=("max", "year"), options={"default": 0})
        assert orm.load(ask, [5, 6, None]) == [None, 0, 0]
        assert orm.load(Ask("aggregate", "Artist", "albums", total=("count", None)), [6]) == [None]

    @pytest.mark.parametrize(("model", "attribute", "where", "order"), LISTS)
    def test_each_parent_gets_its_own_page(self, orm, model, attribute, where, order):
        ask = Ask("paged", model, attribute, where, order)
        everything = [keys(orm, orm.plain(ask, key)) for key in KEYS]
        firsts = orm.load(ask, [Page(key, first=2) for key in KEYS])
        assert orm.statements == 1
        lasts = orm.load(ask, [Page(key, last=2) for key in KEYS])
        for rows, first, last in zip(everything, firsts, lasts, strict=True):
            assert (keys(orm, first.rows), keys(orm, last.rows)) == (rows[:2], rows[-2:])
            assert (first.has_previous, first.has_next) == (False, len(rows) > 2)
            assert (last.has_previous, last.has_next) == (len(rows) > 2, False)
        assert walk(orm, ask, 1, 2) == everything[KEYS.index(1)]

    @pytest.mark.parametrize("backward", [False, True])
    @pytest.mark.parametrize("order", ORDERS, ids=",".join)
    def test_a_walk_gives_every_row_once(self, orm, order, backward):
        ask = replace(ALBUMS, order=order)
        assert walk(orm, ask, 1, 1, backward=backward) == keys(orm, orm.plain(ask, 1))

    def test_rows_inserted_during_a_walk_shift_nothing(self, orm):
        ask, new_ids = replace(ALBUMS, order=("title",)), iter(range(100, 200))
        before = keys(orm, orm.plain(ask, 1))

        def insert():
            orm.insert("album", [album(next(new_ids), 1, "0"), album(next(new_ids), 1, "ü")])

        seen = walk(orm, ask, 1, 5, between_pages=insert)
        ahead = [key for key in keys(orm, orm.plain(ask, 1)) if key >= 100 and key % 2]
        assert seen == before + ahead

    def test_a_page_between_two_cursors(self, orm):
        ask = replace(ALBUMS, order=("-year",))
        whole = one_page(orm, ask, 1)
        rows, ends = keys(orm, whole.rows), {"after": whole.cursors[1], "before": whole.cursors[8]}
        for size, expected in [
            ({}, rows[2:8]),
            ({"first": 2}, rows[2:4]),
            ({"last": 2}, rows[6:8]),
        ]:
            page = one_page(orm, ask, 1, **size, **ends)
            assert (keys(orm, page.rows), page.has_previous, page.has_next) == (
                expected,
                True,
                True,
            )

    def test_empty_pages(self, orm):
        pages = [Page(1, first=0), Page(1, last=0), Page(5), Page(999), Page(None)]
        assert orm.load(ALBUMS, pages) == [
            Slice([], [], has_next=True, has_previous=False),
            Slice([], [], has_next=False, has_previous=True),
            *[Slice([], [], has_next=False, has_previous=False)] * 3,
        ]

    def test_a_batch_holds_pages_with_the_same_arguments(self, orm):
        found = orm.load(ALBUMS, [Page(key, first=size) for key in (1, 2) for size in (1, 3)])
        assert ([len(page.rows) for page in found], orm.statements) == ([1, 3, 1, 3], 2)

    def test_max_page_size_is_the_default_size_and_the_largest(self, orm):
        ask = replace(ALBUMS, options={"max_page_size": 4})
        unsized, largest, over = orm.load(ask, [Page(1), Page(1, last=4), Page(1, first=5)])
        assert (len(unsized.rows), unsized.has_next, len(largest.rows)) == (4, True, 4)
        assert isinstance(over, ValueError)

    def test_a_bad_page_fails_alone(self, orm):
        cursor = one_page(orm, ALBUMS, 1).cursors[0]
        foreign = [
            one_page(orm, ask, 1).cursors[0]
            for ask in (replace(ALBUMS, order=("title",)), replace(ALBUMS, model="Tag"))
        ]
        bad = [Page(1, after=each) for each in (cursor[:-2], "", "nonsense", *foreign)]
        bad += [Page(1, first=-1), Page(1, last=-1), Page(1, first=1, last=1), Page(1, first=1001)]
        *errors, not_a_page, good = orm.load(ALBUMS, [*bad, 1, Page(1, first=1000, after=cursor)])
        assert [type(error) for error in errors] == [ValueError] * len(bad)
        assert (type(not_a_page), len(good.rows), orm.statements) == (TypeError, 10, 1)
