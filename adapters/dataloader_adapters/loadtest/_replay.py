"""The user's own items or trace, checked once and then replayed from a temporary file."""

import csv
import marshal
import os
import re
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, islice
from pathlib import Path
from typing import Any

from ._item_files import ItemFile
from ._times import Clock
from ._workload import Request, check_mix, coin

_ROWS_A_CHUNK = 256
# pandas saves 101 as 101.0 if its column ever had a gap. 1.000 may be a thousand.
_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,99})(?:[.,]00?)?")
# What a spreadsheet makes of an integer, or a code with leading zeros.
_NUMBER_LIKE = re.compile(r"[-+\u2212]?\d[\d,.' \xa0\u202f]*([Ee][-+]\d+)?")


class Replay:
    """Requests for the items in a file of lines, CSV or JSON Lines, in order, over and over.

    With a `time` column the file is a trace: a row is a request, and `run` follows its times
    unless it is given a rate. `column` names the column of items. `item_type` is `int` or `str`;
    without it, JSON keeps its types, and text is integers if all of it is.

    The whole file is checked here: a fault is a `ValueError` that names its line.
    """

    duration: float | None
    """The seconds from a trace's first request to its last; `None` for a file without times."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        column: str | None = None,
        item_type: type[int] | type[str] | None = None,
        items_per_request: int = 1,
        invalidations: float = 0.0,
        seed: int = 0,
    ) -> None:
        check_mix(items_per_request, invalidations)
        if item_type not in (None, int, str):
            raise ValueError("item_type must be int, str or None")
        self.invalidations = invalidations
        self._items_per_request, self._seed, self._item_type = items_per_request, seed, item_type
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        self._chunk_sizes: list[int] = []
        self._first_line, self._as_integers = 0, False
        path = Path(path).expanduser()
        with path.open(encoding="utf-8", errors="surrogateescape") as text:
            file = ItemFile(text, path.suffix.lower(), column)
            rows = self._checked(file)
            try:
                while chunk := list(islice(rows, _ROWS_A_CHUNK)):
                    self._chunk_sizes.append(self._spool.write(marshal.dumps(chunk)))
            except (ValueError, csv.Error) as error:
                kind = "not valid CSV: " if isinstance(error, csv.Error) else ""
                raise ValueError(f"{path}, line {file.line}: {kind}{error}") from None
        if not self._chunk_sizes:
            raise ValueError(f"{path} holds no items")
        if self.duration is not None and items_per_request != 1:
            raise ValueError("each row of a trace is one request: leave out items_per_request")

    def _checked(self, file: ItemFile) -> Iterator[tuple[float, list[Any]]]:
        clock, odd = None, None
        has_integers = has_words = False
        for time, items in file.rows():
            if not self._first_line:
                self._first_line, clock = file.line, None if time is None else Clock(time)
            if (time is None) != (clock is None):
                raise ValueError(f"only one of this and line {self._first_line} has a time")
            if not items or None in items:
                raise ValueError("the item is empty")
            if self._item_type is not None:
                items = [_convert(item, self._item_type) for item in items]
            elif not file.is_json and _INTEGER.fullmatch(items[0]):
                has_integers |= items[0].lstrip("-").isdigit()  # among words, 1.0 is a word
            elif not file.is_json:
                odd = odd or (file.line, items[0])
                has_words |= not _NUMBER_LIKE.fullmatch(items[0])
            yield 0.0 if clock is None or time is None else clock.offset(time), items
        if odd and (has_integers or not has_words):
            file.line, item = odd  # the fault is there, though only the whole file shows it
            doubt = "is not a plain integer" if has_integers else "may be a number or text"
            raise ValueError(
                f"{item[:40]!r} {doubt}: mend it, give item_type=int or str, or start the file with"
                " a header such as time,item. If it is the header, give column="
            )
        self._as_integers = not (odd or file.is_json or self._item_type)
        self.duration = None if clock is None else clock.end()

    def _rows(self) -> Iterator[tuple[float, list[Any]]]:
        position = 0
        for size in self._chunk_sizes:
            self._spool.seek(position)  # runs may share the file
            position += size
            for time, items in marshal.loads(self._spool.read(size)):
                yield time, [_integer(items[0])] if self._as_integers else items

    def _first_items(self, most: int) -> list[Any]:
        return list(islice((item for _, items in self._rows() for item in items), most))

    def _trace(self) -> Iterator[Request]:
        invalidates = coin(self.invalidations, self._seed)
        return ((time, items, invalidates()) for time, items in self._rows())

    def _requests(self) -> Iterator[Request]:
        invalidates = coin(self.invalidations, self._seed)
        rows = (items for _ in count() for _, items in self._rows())
        while True:
            request = [item for items in islice(rows, self._items_per_request) for item in items]
            yield 0.0, request, invalidates()


def _integer(text: str) -> int:
    return int(match[1] if (match := _INTEGER.fullmatch(text)) else text)


def _convert(item: Any, kind: type[int] | type[str]) -> int | str:
    if type(item) in (int, str):
        with suppress(ValueError):
            return _integer(str(item)) if kind is int else str(item)
    raise ValueError(f"{str(item)[:40]!r} is not {'an integer' if kind is int else 'text'}")
