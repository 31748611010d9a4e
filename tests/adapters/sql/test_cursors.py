from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from ipaddress import ip_address, ip_interface
from uuid import UUID

import pytest

from dataloader_adapters._paging import Page, Pager, page_arguments

PAGER = Pager("albums by title")


def anything(sort_key):
    return True


@pytest.mark.parametrize(
    "value",
    [
        *(None, True, 2**70, 0.1, Decimal("1.10"), "", "é\0", b"\xff", UUID(int=5), [1, None]),
        *(date(1, 1, 1), datetime(2020, 1, 2, 3, 4, 5, 6), datetime(2020, 1, 2, tzinfo=UTC)),
        *(time(1, 2, 3, 4), timedelta(-1, 2, 3), ip_address("::1"), ip_interface("192.0.2.1/24")),
    ],
    ids=repr,
)
def test_a_cursor_keeps_its_value(value):
    page = Page(1, after=PAGER.cursor((value, 7)))
    assert repr(PAGER.window(page, anything).after) == repr((value, 7))


def test_any_damage_is_noticed():
    cursor = PAGER.cursor(("title", 7))
    changed = [cursor[:at] + "é" + cursor[at + 1 :] for at in range(len(cursor))]
    changed += [cursor[:at] + chr(ord(c) ^ 1) + cursor[at + 1 :] for at, c in enumerate(cursor)]
    cut = [cursor[:at] for at in range(len(cursor))]
    for damaged in [*changed, *cut, cursor + "!", Pager("albums by year").cursor(("title", 7))]:
        with pytest.raises(ValueError, match="not a cursor of this list"):
            PAGER.window(Page(1, before=damaged), anything)


def test_a_cursor_whose_values_do_not_fit_is_refused():
    with pytest.raises(ValueError, match="not a cursor of this list"):
        PAGER.window(Page(1, after=PAGER.cursor((1,))), lambda sort_key: len(sort_key) == 2)


def test_a_bad_page_is_never_grouped_with_a_good_one():
    sizes = [1, True, 1.0, "1", [1], "True", None]
    assert len({page_arguments(Page(1, first=size)) for size in sizes}) == len(sizes)
