"""An item's answer is its own, whatever shares its batch and whatever its field's type."""

import inspect
import random
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pytest
from asgiref.sync import async_to_sync
from django.db.models import Count
from django.test import override_settings
from django.test.utils import CaptureQueriesContext

from dataloader import BlockingLoader, testing
from dataloader_adapters.django import (
    Page,
    aggregate,
    by_foreign_key,
    by_key,
    by_relationship,
    paged,
)
from dataloader_adapters.django._pages import Pages
from dataloader_adapters.django._relationships import Relationship
from tests.adapters.django.kit import load, pks
from tests.adapters.django.models import Album, Artist, Sample, Tag
from tests.adapters.django.test_querysets import walk

pytestmark = pytest.mark.usefixtures("rolled_back")
NOON = datetime(2020, 1, 1, 12)
# For each field: what is stored, other good items, and items that may fail.
FIELDS = {
    "blind": (["kim", "Kim", "bo"], ["KIM", "BO", "%s", "x" * 50], ["a\0", "\ud800", 7, b"bo"]),
    "padded": (["ab", "abc"], ["ab ", "ab    ", " ab"], ["a\0"]),
    "hexadecimal": (["ff", "1"], ["FF", "0ff", "2"], ["zz", 255, "f" * 30]),
    "single": ([0.1, 0.5], [1.0], ["x"]),
    "small": ([7, -1], [2**15, 2**31, 2**70], ["7", 7.0, True]),
    "decimal": (
        [Decimal("1.23"), Decimal(2)],
        [Decimal("1.234"), Decimal("1.230"), Decimal("1e9"), 2],
        [Decimal("NaN"), Decimal("sNaN"), Decimal("1e999999"), Decimal("0e-99999"), 1.23],
    ),
    "real": ([0.1, 2.0], [2, float("inf"), 0.1 + 1e-16], [float("nan"), 10**400, "2"]),
    "moment": ([NOON, NOON.replace(microsecond=5)], [datetime.min], [NOON.replace(tzinfo=UTC)]),
    "day": ([date(2020, 1, 1), date(2020, 1, 2)], [date.max], [NOON, "2020-01-01"]),
    "time": ([time(1), time(1, 0, 0, 5)], [time()], [time(1, tzinfo=UTC)]),
    "duration": ([timedelta(1), timedelta(-1, 5)], [timedelta()], [timedelta.max, 5]),
    "token": ([UUID(int=10), UUID(int=2)], [str(UUID(int=10)).upper()], ["nonsense", 10]),
    "address": (["10.0.0.1", "::1"], ["0::1", "10.0.0.2"], ["nonsense", 1]),
    "flag": ([True, False], [], [1, "true"]),
    "data": ([b"\0\xff", b"a"], [b""], ["a", [1]]),
}


def store(field):
    Sample.objects.bulk_create(Sample(**{field: value}) for value in [*FIELDS[field][0], None] * 2)


def outcome(found):
    return type(found) if isinstance(found, Exception) else pks(found)


@pytest.mark.parametrize("field", FIELDS)
def test_an_answer_does_not_depend_on_the_batch(field, rolled_back):
    store(field)
    stored, good, bad = FIELDS[field]
    items = [*stored, *good, *bad]
    alone = [outcome(*load(by_foreign_key(Sample, field), [item])) for item in items]
    plain = [pks(Sample.objects.filter(**{field: item}).order_by("pk")) for item in stored + good]
    assert alone[: len(plain)] == plain
    assert all(each == [] or isinstance(each, type) for each in alone[len(plain) :])
    chance = random.Random(field)
    for size in [len(items), *chance.choices(range(2, len(items)), k=5)]:
        chosen = chance.sample(range(len(items)), size)
        with CaptureQueriesContext(rolled_back) as sent:
            found = load(by_foreign_key(Sample, field), [items[n] for n in chosen])
        assert [*map(outcome, found)] == [alone[n] for n in chosen]
        assert len(sent) <= 1


@pytest.mark.parametrize("field", FIELDS)
def test_a_walk_in_the_order_of_any_field_gives_every_row_once(field):
    store(field)
    ordered = Sample.objects.order_by(field, "pk")
    assert walk(lambda: paged(Artist, "samples", ordered), 1, 1) == list(ordered)


def test_a_moment_is_found_in_any_time_zone():
    with override_settings(USE_TZ=True):
        moment = NOON.replace(tzinfo=UTC)
        row = Sample.objects.create(moment=moment)
        far = moment.astimezone(timezone(timedelta(hours=23)))
        assert load(by_key(Sample, "moment"), [far]) == [row]


@pytest.mark.parametrize(
    "sort_key",
    [("soon", "1", 1), (None, "1e999999", 1), (None, "1", "x"), (None, "1", 2**70), (1,), ()],
)
def test_a_made_up_cursor_leaves_the_transaction_usable(sort_key):
    ordered = Album.objects.order_by("released", "price")
    cursor = Pages(Relationship(Artist, "albums", ordered), 10).pager.cursor(sort_key)
    made_up, good = load(paged(Artist, "albums", ordered), [Page(1, after=cursor), Page(1)])
    assert isinstance(made_up, ValueError) or made_up.has_previous  # SQLite compares anything
    assert len(good.rows) == ordered.filter(artist=1).count()


LOADERS = {
    "by_key": (lambda **options: by_key(Artist, **options), lambda key: key),
    "by_foreign_key": (lambda **options: by_foreign_key(Album, "artist", **options), lambda k: k),
    "by_relationship": (
        lambda **options: by_relationship(Artist, "albums", **options),
        lambda k: k,
    ),
    "paged": (lambda **options: paged(Artist, "albums", **options), Page),
    "aggregate": (
        lambda **options: aggregate(Artist, "albums", Count("pk"), **options),
        lambda k: k,
    ),
}


@pytest.mark.parametrize(("build", "item"), LOADERS.values(), ids=LOADERS)
def test_a_change_refuses_what_a_load_refuses(build, item):
    @async_to_sync
    async def check():
        async with build() as loader:
            await loader.load(item(1))
            refusal = pytest.raises(TypeError, match=r"takes int, not str \(key=int converts\)")
            with refusal:
                await loader.load(item("1"))
            with refusal:
                loader.clear(item("1"))
            with refusal:
                loader.prime(item("1"), None)
            assert loader.stats().size == 1
            with refusal:
                await loader.invalidate(iter([item("1"), item(1)]))
            assert loader.stats().size == 0

    check()


@pytest.mark.parametrize(("build", "item"), LOADERS.values(), ids=LOADERS)
def test_with_no_event_loop_the_answers_and_refusals_are_the_same(build, item, rolled_back):
    with build() as loader, CaptureQueriesContext(rolled_back) as sent:
        one, bad, two = [loader.load(item(key)) for key in (1, "1", 2)]
        found = [one.result(), two.result()]
        with pytest.raises(TypeError, match="takes int"):
            bad.result()
    assert len(sent) == 1
    assert found == load(build(), [item(1), item(2)])


def test_a_blocking_loader_refuses_to_change_what_it_refuses_to_load():
    with BlockingLoader(by_key(Artist)) as artists:
        for change in artists.load, artists.clear, lambda item: artists.invalidate([item]):
            with pytest.raises(TypeError, match="takes int"):
                change("1")


@pytest.mark.parametrize(("build", "item"), LOADERS.values(), ids=LOADERS)
def test_key_converts_an_item(build, item):
    assert load(build(key=int), [item("1"), item(1)]) == load(build(), [item(1)]) * 2


@pytest.mark.parametrize(("build", "item"), LOADERS.values(), ids=LOADERS)
def test_a_loader_is_named_after_its_field_unless_told(build, item):
    assert build().name in ("Artist.pk", "Album.artist", "Artist.albums")
    assert build(name="mine").name == "mine"


def test_spellings_far_apart_in_a_large_batch_each_find_their_rows():
    store("blind")
    items = ["KIM", *map(str, range(200)), "bo", "kim"]
    first, *others, bo, last = load(by_foreign_key(Sample, "blind", max_batch_size=500), items)
    assert (len(first), first, len(bo), any(others)) == (4, last, 2, False)


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)  # only it has citext
def test_text_is_compared_as_the_real_type_of_its_column(rolled_back):
    with rolled_back.cursor() as cursor:
        cursor.execute("CREATE EXTENSION citext")
        cursor.execute(f"ALTER TABLE {Tag._meta.db_table} ALTER name TYPE citext")
    row = Tag.objects.create(pk=99, name="Kim")
    items = [*map(str, range(62)), "kim", "KIM", "kIm", "Kim"]  # across the end of a chunk
    with CaptureQueriesContext(rolled_back) as sent:
        found = load(by_foreign_key(Tag, "name", max_batch_size=500), items)
    assert found == [[]] * 62 + [[row]] * 4
    assert sent[0]["sql"].count("CASE") < 10  # the server's JIT would compile each one


@pytest.mark.parametrize(("build", "item"), LOADERS.values(), ids=LOADERS)
def test_a_recorded_call_names_the_line_that_loaded(build, item):
    with testing.record() as calls, build() as loader:
        _, line = loader.load(item(1)).result(), inspect.currentframe().f_lineno
    assert [(call.filename, call.lineno) for call in calls] == [(__file__, line)]
