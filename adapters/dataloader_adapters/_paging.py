"""Pages of a parent's children, as far as no ORM is concerned: arguments, cursors and the result.

A cursor holds its row's sort key, which is the values of the ordering expressions, ending with the
primary key. A page is thus a range of sort keys, and rows that come or go do not shift it.
"""

import reprlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import time, timedelta
from hashlib import blake2b
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_interface
from typing import Any, Generic, TypeAlias, TypeVar
from uuid import UUID

from dataloader import codec

Row = TypeVar("Row")
SortKey: TypeAlias = tuple[Any, ...]

MAX_PAGE_SIZE = 1000
_CHECKSUM_BYTES = 8


@dataclass(frozen=True, slots=True)
class Page:
    """Asks for the `first` or `last` so many of a parent's rows, `after` or `before` a cursor."""

    parent_key: Any
    _: KW_ONLY
    first: int | None = None
    after: str | None = None
    last: int | None = None
    before: str | None = None


@dataclass(frozen=True, slots=True)
class Slice(Generic[Row]):
    """A page's rows in their order, a cursor for each, and whether the parent has more."""

    rows: list[Row]
    cursors: list[str]
    has_next: bool
    has_previous: bool


@dataclass(frozen=True, slots=True)
class Window:
    """A page's checked arguments: `size` rows between two sort keys, from the start or the end."""

    size: int
    from_end: bool
    after: SortKey | None
    before: SortKey | None

    @property
    def limit(self) -> int:
        """How many rows to fetch for each parent. The extra one shows that there are more."""
        return self.size + 1


def page_arguments(page: object) -> Hashable:
    """What the pages of one batch share, for `group_by`, and with the parent's key for `key`.

    It never raises, so that a bad page fails alone, and it keeps `first=True` from `first=1`.
    """
    if not isinstance(page, Page):
        return None
    return tuple(
        each if each is None or type(each) in (int, str) else (repr(each),)
        for each in (page.first, page.after, page.last, page.before)
    )


class Pager:
    """Reads the pages and writes the slices of one relationship in one order.

    `ordering` is a text that names both, and is the same in every process. A cursor is valid only
    with the text that it was made for.
    """

    def __init__(self, ordering: str, max_page_size: int = MAX_PAGE_SIZE) -> None:
        if type(max_page_size) is not int:
            raise TypeError(f"max_page_size must be an int, not {reprlib.repr(max_page_size)}")
        if max_page_size < 1:
            raise ValueError(f"max_page_size must be at least 1, not {max_page_size}")
        self._max_page_size = max_page_size
        self._salt = blake2b(ordering.encode()).digest()

    def window(self, page: object, fits: Callable[[SortKey], bool]) -> Window:
        """Raises `ValueError` or `TypeError` for a bad page.

        Anyone can compute a checksum, so `fits` says whether a cursor's values can be sent to the
        database: there must be one for each ordering expression, of its type.
        """
        if not isinstance(page, Page):
            raise TypeError(f"a paged loader takes a Page(parent_key), not {reprlib.repr(page)}")
        first, last = self._size("first", page.first), self._size("last", page.last)
        if first is not None and last is not None:
            raise ValueError("a page takes first or last, not both")
        after = self._sort_key("after", page.after, fits)
        before = self._sort_key("before", page.before, fits)
        size = last if first is None else first
        if size is None:  # the rows beside the cursor, so that a walk misses none
            return Window(self._max_page_size, after is None and before is not None, after, before)
        return Window(size, last is not None, after, before)

    def slice(self, window: Window, found: Sequence[tuple[Row, SortKey]]) -> Slice[Row]:
        """`found` is up to `window.limit` rows with their sort keys, from the window's own end."""
        more, kept = len(found) > window.size, list(found[: window.size])
        if window.from_end:
            kept.reverse()
        return Slice(
            rows=[row for row, _ in kept],
            cursors=[self.cursor(sort_key) for _, sort_key in kept],
            has_next=window.before is not None or (more and not window.from_end),
            has_previous=window.after is not None or (more and window.from_end),
        )

    def cursor(self, sort_key: SortKey) -> str:
        return self._sealed(codec.encode([_encodable(value) for value in sort_key]))

    def _sealed(self, body: bytes) -> str:
        checksum = blake2b(body, digest_size=_CHECKSUM_BYTES, key=self._salt).digest()
        return urlsafe_b64encode(checksum + body).decode().rstrip("=")

    def _size(self, name: str, size: object) -> int | None:
        if size is None:
            return None
        if type(size) is not int:
            raise TypeError(f"{name} must be an int, not {reprlib.repr(size)}")
        if not 0 <= size <= self._max_page_size:
            raise ValueError(
                f"{name} must be from 0 to {self._max_page_size} (max_page_size), "
                f"not {reprlib.repr(size)}"
            )
        return size

    def _sort_key(
        self, name: str, cursor: object, fits: Callable[[SortKey], bool]
    ) -> SortKey | None:
        if cursor is None:
            return None
        if not isinstance(cursor, str):
            raise TypeError(f"{name} must be a cursor, which is a str, not {reprlib.repr(cursor)}")
        try:
            body = urlsafe_b64decode(cursor + "==")[_CHECKSUM_BYTES:]
            # The whole text is compared, as base64's decoder passes over stray characters.
            if self._sealed(body) == cursor:
                sort_key = tuple(map(_restored, codec.decode(body)))
                if fits(sort_key):
                    return sort_key
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
            pass
        raise ValueError(
            f"{name}={reprlib.repr(cursor)} is not a cursor of this list: it is damaged, or it "
            "belongs to another relationship or order"
        )


def _encodable(value: Any) -> Any:
    """The codec takes exact types only, and drivers return a few others. A tuple is a tag."""
    if isinstance(value, UUID):
        return UUID(int=value.int)
    if isinstance(value, memoryview):
        return bytes(value)
    if isinstance(value, time):
        return "time", value.isoformat()
    if isinstance(value, timedelta):
        return "timedelta", value.days, value.seconds, value.microseconds
    if isinstance(value, (IPv4Address, IPv6Address)):
        return "inet", str(value)
    if isinstance(value, list):
        return [_encodable(each) for each in value]
    return value


_TAGS: dict[str, Callable[..., Any]] = {
    "time": time.fromisoformat,
    "timedelta": timedelta,
    "inet": lambda text: ip_interface(text) if "/" in text else ip_address(text),
}


def _restored(value: Any) -> Any:
    if isinstance(value, tuple):
        return _TAGS[value[0]](*value[1:])
    return [_restored(each) for each in value] if isinstance(value, list) else value
