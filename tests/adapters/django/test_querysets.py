"""What a queryset or a relationship may be. Answers are compared with the one-parent query's."""

from datetime import datetime

import pytest
from django.db.models import (
    Avg,
    Count,
    F,
    FilteredRelation,
    Max,
    OuterRef,
    Q,
    Subquery,
    Sum,
    Window,
)
from django.db.models.functions import Length, RowNumber
from django.test.utils import CaptureQueriesContext

from dataloader import NotFound
from dataloader_adapters.django import (
    Page,
    aggregate,
    by_foreign_key,
    by_key,
    by_relationship,
    paged,
)
from tests.adapters.django.kit import load, pks
from tests.adapters.django.models import Album, Artist, Band, Contract, Label, Note, Sleeve, Tag

pytestmark = pytest.mark.usefixtures("rolled_back")
KEYS = [1, 2, 3, 4, 99]


def walk(make_loader, parent, size=2):
    """The parent's rows, a page at a time. They must be the same in either direction."""
    forward, backward, cursor = [], [], None
    while True:
        [page] = load(make_loader(), [Page(parent, first=size, after=cursor)])
        forward += page.rows
        if not page.has_next:
            break
        cursor = page.cursors[-1]
    cursor = None
    while True:
        [page] = load(make_loader(), [Page(parent, last=size, before=cursor)])
        backward[:0] = page.rows
        if not page.has_previous:
            break
        cursor = page.cursors[0]
    assert forward == backward
    return forward


QUERYSETS = {
    "a filter on the same join": lambda: Album.objects.filter(tags=2),
    "a related manager's": lambda: Tag.objects.get(pk=2).albums.all(),
    "an exclusion": lambda: Album.objects.exclude(tags=2),
    "distinct": lambda: Album.objects.filter(tags__in=[1, 2, 3]).distinct(),
    "annotated": lambda: Album.objects.annotate(n=Count("editions")).order_by("-n", "pk"),
    "filtered by an aggregate": lambda: (
        Album.objects.annotate(n=Count("editions")).filter(n__lt=2).order_by("title")
    ),
    "select_related": lambda: Album.objects.select_related("artist").order_by("artist__name", "pk"),
    "deferred": lambda: Album.objects.only("year"),
    "reversed": lambda: Album.objects.order_by("year", "pk").reverse(),
    "nulls first": lambda: Album.objects.order_by(F("year").desc(nulls_first=True), "pk"),
    "nulls last": lambda: Album.objects.order_by(F("year").asc(nulls_last=True), "pk"),
    "a function": lambda: Album.objects.order_by(Length("artist__name"), F("price") / 7, "pk"),
    "a transform": lambda: Album.objects.order_by("-released__year", "pk"),
    "a condition": lambda: Album.objects.annotate(new=Q(year__gt=1990)).order_by("new", "pk"),
    "an average": lambda: Album.objects.annotate(n=Avg("editions__number")).order_by("n", "pk"),
    "a subquery": lambda: Album.objects.order_by(
        Subquery(Sleeve.objects.filter(album=OuterRef("pk")).values("colour")), "pk"
    ),
    "a filtered relation": lambda: Album.objects.annotate(
        first=FilteredRelation("editions", condition=Q(editions__number=1))
    ).order_by("first__name", "pk"),
    "empty": lambda: Album.objects.none(),
}


@pytest.mark.parametrize("make", QUERYSETS.values(), ids=QUERYSETS)
def test_a_queryset_gives_each_parent_what_it_gives_that_parent_alone(make):
    order = [*(make().query.order_by or ["-title"]), "pk"]
    plain = [make().all().filter(tags=key).order_by(*order) for key in KEYS]
    expected = [pks(rows) for rows in plain]
    assert [*map(pks, load(by_relationship(Tag, "albums", make()), KEYS))] == expected
    assert [*map(pks, load(by_foreign_key(make(), "tags__id"), KEYS))] == expected
    assert [*map(pks, load(by_foreign_key(make(), "tags"), KEYS))] == expected
    pages = load(paged(Tag, "albums", make()), [Page(key, first=3) for key in KEYS])
    assert [pks(page.rows) for page in pages] == [keys[:3] for keys in expected]
    assert pks(walk(lambda: paged(Tag, "albums", make()), 1)) == expected[0]
    counts = load(aggregate(Tag, "albums", Count("pk"), make(), default=0), KEYS)
    assert counts == [*map(len, expected)]


def test_a_row_that_a_join_repeats_is_one_row_by_key_and_in_pages():
    repeating = Album.objects.filter(tags__in=[1, 2, 3]).order_by("pk")
    once = pks(repeating.filter(artist=1).distinct())
    assert len(once) < repeating.filter(artist=1).count()
    assert pks(load(by_key(repeating), once)) == once
    assert pks(walk(lambda: paged(Artist, "albums", repeating), 1)) == once


def test_an_aggregate_of_an_alias_on_distinct_rows():
    albums = Album.objects.filter(tags__in=[1, 2, 3]).alias(next=F("year") + 1).distinct()
    expected = [albums.filter(artist=key).aggregate(m=Max("year") + 1)["m"] for key in KEYS]
    assert load(aggregate(Artist, "albums", Max("next"), albums), KEYS) == expected


def test_an_aggregate_of_an_aggregate():
    albums = Album.objects.annotate(n=Count("tags"))
    expected = [albums.filter(artist=key).aggregate(m=Max("n"))["m"] for key in KEYS]
    assert load(aggregate(Artist, "albums", Max("n"), albums), KEYS) == expected


def test_rows_come_as_the_queryset_makes_them(rolled_back):
    albums = Album.objects.select_related("artist").prefetch_related("tags")
    [page] = load(paged(Artist, "albums", albums), [Page(1)])
    with CaptureQueriesContext(rolled_back) as sent:
        assert {album.artist.name for album in page.rows} == {"n8"}
        assert any(album.tags.all() for album in page.rows)
    assert len(sent) == 0
    assert vars(page.rows[0]).keys() == vars(albums.first()).keys()


def test_rows_of_values():
    titles = Album.objects.values("title")
    expected = list(titles.filter(artist=2).order_by("-title", "pk"))
    assert load(by_foreign_key(titles, "artist"), [2]) == [expected]
    assert walk(lambda: paged(Artist, "albums", titles), 2) == expected
    assert load(by_key(titles), [1]) == [titles.get(pk=1)]
    total = Album.objects.filter(artist=2).aggregate(total=Sum("price"))["total"]
    assert load(aggregate(Artist, "albums", Sum("price"), titles), [2]) == [total]


def test_several_rows_for_a_key_fail_that_item_alone():
    several, one, none = load(by_key(Album, "artist"), [1, 4, 5])
    assert (type(several), type(none)) == (Album.MultipleObjectsReturned, NotFound)
    assert one == Album.objects.get(artist=4)


@pytest.fixture
def contracts():
    labels = [Label.objects.create(code=code, number=n) for n, code in enumerate("bAc", 1)]
    return [
        Contract.objects.create(label=labels[n % 3], payer=labels[n % 2], artist_id=1)
        for n in range(7)
    ]


def test_parents_with_a_key_that_ignores_case(contracts):
    codes, expected = ["a", "A", "B", "z"], [[2, 5], [2, 5], [1, 4, 7], []]
    expected = [[contracts[n - 1] for n in each] for each in expected]
    assert load(by_relationship(Label, "contract_set"), codes) == expected
    assert load(aggregate(Label, "contract", Count("pk"), default=0), codes) == [2, 2, 3, 0]
    pages = load(paged(Label, "contract_set"), [Page(code, first=2) for code in codes])
    assert [page.rows for page in pages] == [rows[:2] for rows in expected]


def test_a_foreign_key_to_another_field_is_asked_by_primary_key(contracts):
    assert load(by_relationship(Label, "paid"), ["b", "c"]) == [contracts[::2], []]
    assert load(by_foreign_key(Contract, "payer"), [1, 3]) == [contracts[::2], []]


@pytest.mark.parametrize("order", ["label", "-label", "label_id", "-payer__pk"])
def test_an_order_by_a_relationship_is_that_models_own(contracts, order):
    ordered = Contract.objects.order_by(order, "pk")
    assert walk(lambda: paged(Artist, "contract_set", ordered), 1) == list(ordered)


def test_a_symmetrical_relationship():
    Artist.objects.get(pk=1).friends.add(2, 3)
    assert [*map(pks, load(by_relationship(Artist, "friends"), [1, 2, 4]))] == [[2, 3], [1], []]


def test_a_generic_relation():
    note = Note.objects.create(about=Artist.objects.get(pk=1))
    Note.objects.create(about=Album.objects.get(pk=1))
    assert load(by_relationship(Artist, "notes"), [1, 2]) == [[note], []]


def test_an_inherited_relationship_has_rows_only_for_the_heir():
    Band(artist_ptr_id=2).save_base(raw=True)
    one, two = load(aggregate(Band, "albums", Count("pk"), default=0), [1, 2])
    assert (one, two) == (0, 6)
    assert pks(walk(lambda: paged(Artist, "pupils", Band.objects.all()), 1)) == [2]


def test_dates_that_another_program_wrote_are_walked_once(rolled_back):
    spellings = ["2020-01-01T00:00:00", "2020-01-01 00:00:00.000000", str(datetime(2020, 1, 1))]
    with rolled_back.cursor() as cursor:
        for id in range(1, 22):
            cursor.execute(
                "UPDATE django_album SET released = %s WHERE id = %s", [spellings[id % 3], id]
            )
    ordered = Album.objects.order_by("released", "pk")
    assert walk(lambda: paged(Artist, "albums", ordered), 1, 1) == list(ordered.filter(artist=1))


def test_a_batch_of_thousands_of_composite_keys():
    pairs = [(n, "a") for n in range(1500)]
    found = load(by_foreign_key(Album, ("artist", "title"), max_batch_size=1500), pairs)
    assert sum(map(len, found)) == Album.objects.filter(title="a", artist__isnull=False).count()


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: by_key([Album]), TypeError, "a queryset, a manager or a model"),
        (lambda: by_key(Album, Album.title), TypeError, "a name or a tuple"),
        (lambda: by_key(Album, key="id"), TypeError, "key must be callable"),
        (lambda: by_key(Album.objects.all()[:5]), ValueError, "use paged"),
        (lambda: by_key(Album.objects.distinct("title")), ValueError, "pk__in"),
        (lambda: by_key(Album.objects.union(Album.objects.all())), ValueError, "pk__in"),
        (lambda: by_key(Album.objects.values_list("title")), ValueError, "values_list"),
        (lambda: by_key(Album.objects.values("title").distinct()), ValueError, "tell apart"),
        (lambda: by_key(Album.objects.annotate(n=Window(RowNumber()))), ValueError, "Window"),
        (lambda: by_relationship(Album.objects, "tags"), TypeError, "a model class"),
        (lambda: by_relationship(Album, "title"), ValueError, "it has artist, editions, sleeve"),
        (lambda: by_relationship(Album, "tags", Sleeve), TypeError, "leads to Tag"),
        (lambda: by_relationship(Note, "author"), ValueError, "related_query_name"),
        (lambda: paged(Tag, "albums", Album.objects.order_by("?")), ValueError, "random"),
        (lambda: paged(Tag, "albums", Album.objects.extra(order_by=["id"])), ValueError, "extra"),
        (lambda: aggregate(Tag, "albums", F("year")), TypeError, "an aggregate such as"),
        (lambda: aggregate(Tag, "albums", "count"), TypeError, "an aggregate such as"),
    ],
)
def test_what_cannot_be_batched_is_refused_when_the_loader_is_built(build, error, message):
    with pytest.raises(error, match=message):
        build()
