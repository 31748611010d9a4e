"""The user's own items or trace, checked once and then replayed from a temporary file."""

import marshal
import os
import re
import tempfile
import weakref
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ._item_files import BadLine, Row, read_rows
from ._times import Clock
from ._workload import Request, check_mix, coin

_ROWS_A_CHUNK = 256
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_EMPTY_FRACTION = re.compile(r"(?<=[0-9])[.,]00?$")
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
        self.duration = None
        self._items_per_request, self._seed, self._item_type = items_per_request, seed, item_type
        self._as_integers = False
        self._first_line = 0
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        self._chunk_sizes: list[int] = []
        path = Path(path).expanduser()
        try:
            with path.open(encoding="utf-8-sig", errors="surrogateescape") as text:
                rows = self._typed(self._timed(read_rows(text, path.suffix.lower(), column)))
                while chunk := list(islice(rows, _ROWS_A_CHUNK)):
                    self._chunk_sizes.append(self._spool.write(marshal.dumps(chunk)))
        except BadLine as error:
            raise ValueError(f"{path}, {error}") from None
        if not self._chunk_sizes:
            raise ValueError(f"{path} holds no items")
        if self.duration is not None and items_per_request != 1:
            raise ValueError("each row of a trace is one request: leave out items_per_request")

    def _timed(self, rows: Iterator[Row]) -> Iterator[tuple[float, Row]]:
        if (first := next(rows, None)) is None:
            return
        self._first_line = first.line
        clock = None if first.time is None else Clock(first.time, first.line)
        for row in chain([first], rows):
            if (row.time is None) != (clock is None):
                raise BadLine(row.line, f"only one of this and line {first.line} has a time")
            yield (
                0.0 if clock is None or row.time is None else clock.offset(row.time, row.line),
                row,
            )
        if clock is not None:
            clock.check_unit()
            self.duration = clock.latest

    def _typed(self, rows: Iterator[tuple[float, Row]]) -> Iterator[tuple[float, list[Any]]]:
        integer: Row | None = None
        other: Row | None = None
        only_numbers = True
        for time, row in rows:
            items = row.items
            if self._item_type is not None:
                items = [self._convert(item, row.line) for item in items]
            elif row.is_text:
                if _PLAIN_INTEGER.fullmatch(_whole(items[0])):
                    integer = integer or row
                else:
                    other = other or row
                    only_numbers = only_numbers and bool(_NUMBER_LIKE.fullmatch(items[0]))
                if integer and other:
                    raise BadLine(
                        other.line,
                        f"{other.items[0][:40]!r} is not a plain integer, as line {integer.line}"
                        " is: mend it, or give item_type=str, or column= if it is a header",
                    )
            yield time, items
        if other and only_numbers:
            raise BadLine(
                other.line,
                f"{other.items[0][:40]!r} may be a number or text: give item_type=int or str."
                " If it is several columns, start the file with a header such as time,item",
            )
        self._as_integers = integer is not None

    def _convert(self, item: Any, line: int) -> Any:
        if type(item) in (int, str) and self._item_type is not None:
            try:
                return int(_whole(str(item))) if self._item_type is int else str(item)
            except ValueError:
                pass
        wanted = "an integer" if self._item_type is int else "text"
        raise BadLine(line, f"{str(item)[:40]!r} is not {wanted}")

    def _rows(self) -> Iterator[tuple[float, list[Any]]]:
        position = 0
        for size in self._chunk_sizes:
            self._spool.seek(position)  # runs may share the file
            position += size
            for time, items in marshal.loads(self._spool.read(size)):
                yield time, [int(_whole(items[0]))] if self._as_integers else items

    def _first_items(self, count: int) -> list[Any]:
        return list(islice((item for _, items in self._rows() for item in items), count))

    def _trace(self) -> Iterator[Request]:
        invalidates = coin(self.invalidations, self._seed)
        return ((time, items, invalidates()) for time, items in self._rows())

    def _requests(self) -> Iterator[Request]:
        invalidates = coin(self.invalidations, self._seed)
        request: list[Any] = []
        rows = 0
        while True:
            for _, items in self._rows():
                request += items
                rows += 1
                if rows == self._items_per_request:
                    yield 0.0, request, invalidates()
                    request, rows = [], 0


def _whole(text: str) -> str:
    """pandas saves 101 as 101.0 if its column ever had a gap. 1.000 may be a thousand."""
    return _EMPTY_FRACTION.sub("", text)
